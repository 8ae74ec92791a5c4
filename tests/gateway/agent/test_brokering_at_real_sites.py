"""The broker over an ARC CE, Slurm over SSH and a remote pool."""

from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support.forwarder import Forwarder
from tests.support.waiting import eventually

pytestmark = [pytest.mark.sites, pytest.mark.timeout(900)]

THREE = "grid_resource = auto arc ssh condor"
SSH_FIRST = 'grid_resource = auto ssh condor\nrank = SiteName == "ssh"'


def submit(user, lines, count=1, body=""):
    """Each run appends its job's id to `runs`."""
    if not (user.folder / "runs").exists():
        user.write("runs", mode=0o666)
    user.script("run.sh", f'echo "$1" >>{user.folder}/runs\n{body}')
    common = "executable = run.sh\narguments = $(Cluster).$(Process)\nrequest_memory = 64"
    return user.submit(f"{common}\n{lines}\nqueue {count}")


def places_after_one_run_each(user):
    user.run("wait", "-wait", 800, timeout=850)
    jobs = user.jobs()
    assert {(ad["JobStatus"], ad["ExitCode"]) for ad in jobs.values()} == {(4, 0)}
    assert sorted(user.read("runs").split()) == sorted(jobs)
    return {job: ad["GridgateSite"] for job, ad in jobs.items()}


@pytest.mark.long
def test_300_jobs_spread_over_three_kinds_of_site(grid_user):
    submit(grid_user, THREE, 300)
    shares = Counter(places_after_one_run_each(grid_user).values())
    assert shares.total() == 300 and min(shares[site] for site in ("arc", "ssh", "condor")) >= 10


def test_a_job_goes_where_its_needs_are_met_or_is_told_why_none_will_do(grid_user, sites):
    user, anywhere = grid_user, "grid_resource = auto local arc ssh condor"
    gpu = submit(user, f"{anywhere}\nrequest_gpus = 1\noutput = gpu.out", body='echo "$SLURMD_NODENAME"')
    rte = submit(user, f"{anywhere}\narc_rte = APPS/GRAPH/POVRAY-3.6")
    huge = submit(user, f"{anywhere}\nrequest_memory = 900GB")
    for subject in ("job.sub", huge):
        answer = user.run("why", subject).stdout
        rows = dict(line.split(None, 1) for line in answer.splitlines() if line.startswith("  "))
        assert list(rows) == ["local", "arc", "ssh", "condor"] and all("921600 MiB" in row for row in rows.values())
        assert "16384" in rows["arc"] and "It can't start as it is." in answer
    assert f"Next: gridgate qedit {huge}.0 RequestMemory" in answer
    eventually(lambda: f"No site can take job {huge}.0" in user.run("q").stdout, pause=0.5)
    fixed = submit(user, "grid_resource = site condor\nrequest_memory = 900GB")
    eventually(lambda: "waits in the queue of condor, which says: idle" in user.run("why", fixed).stdout, pause=0.5)
    assert f"Next: gridgate qedit {fixed}.0 RequestMemory 16384" in user.run("why", fixed).stdout
    for cluster in (huge, fixed):
        user.run("qedit", cluster, "RequestMemory", 64)

    places = places_after_one_run_each(user)
    assert (places[f"{gpu}.0"], places[f"{rte}.0"]) == ("ssh", "arc")
    nodes = dict(line.split() for line in sites.run("sinfo", "-hN", "-o", "%N %G").stdout.splitlines())
    assert nodes[user.read("gpu.out").strip()].startswith("gpu")
    answer = user.run("why", gpu).stdout
    assert "`request_gpus` would be dropped" in answer


@pytest.fixture(params=["forwarder", pytest.param("site", marks=pytest.mark.disruptive)])
def ssh_outage(request, grid_user, sites):
    """A context in which the site `ssh` can't be reached."""
    if request.param == "site":
        yield lambda: sites.stopped("ssh")
        return
    forwarder = Forwarder(2222)
    config = grid_user.home.parent / "keys" / "ssh_config"
    config.write_text(
        config.read_text().replace("Port 2222", f"Port {forwarder.port}\n  HostKeyAlias [127.0.0.1]:2222")
    )

    @contextmanager
    def outage():
        forwarder.stop()
        try:
            yield
        finally:
            forwarder.start()

    yield outage
    grid_user.close()
    forwarder.stop()


def test_with_a_site_stopped_before_or_during_the_run_every_job_finishes_once(grid_user, ssh_outage):
    user, gate = grid_user, grid_user.folder / "go"
    with ssh_outage():
        before = submit(user, SSH_FIRST, 4)
        user.wait(before)
        assert "unreachable" in user.run("why", before).stdout
    # The gateway notices by itself that the site is back.
    during = submit(user, "grid_resource = auto ssh", 3, f"while [ ! -e {gate} ]; do sleep 0.5; done")
    user.await_job(f"{during}.2", JobStatus=2)
    with ssh_outage():
        gate.touch()
        submit(user, SSH_FIRST, 6)  # before the gateway knows
        eventually(lambda: "Jobs wait for ssh" in user.run("q").stdout, pause=0.5)
        late = submit(user, SSH_FIRST, 2)
        user.wait(late)
    places = places_after_one_run_each(user)
    assert {site for job, site in places.items() if int(float(job)) in (before, late)} == {"condor"}
    assert places[f"{during}.0"] == "ssh"


def test_a_job_that_a_real_site_refuses_moves_on(grid_user):
    config = (grid_user.home / "config.toml").read_text()
    grid_user.configure(config.replace("[sites.ssh]", '[sites.ssh]\nextra_args = "--reservation=nosuch"'))
    cluster = submit(grid_user, SSH_FIRST, 2)
    assert set(places_after_one_run_each(grid_user).values()) == {"condor"}
    assert "reservation" in grid_user.run("why", cluster).stdout.partition("It left ssh: ")[2]


@pytest.mark.parametrize(
    "lines", ["should_transfer_files = NO", "gpus_minimum_capability = 7.5", "requirements = OpSysMajorVer == 9"]
)
def test_a_file_that_runs_at_a_site_runs_through_a_route_to_it(grid_user, lines):
    config = (grid_user.home / "config.toml").read_text()
    grid_user.configure(f'{config}\n[[routes]]\nsites = ["ssh"]\n')
    grid_user.write("job.sub", f"executable = /bin/echo\narguments = ran\noutput = out.$(Cluster)\n{lines}\nqueue")
    named, routed = (grid_user.run("submit", "job.sub", *flags) for flags in (["--site", "ssh"], []))
    assert named.stderr == routed.stderr
    grid_user.wait(1, 2)
    assert [grid_user.read(f"out.{cluster}") for cluster in (1, 2)] == ["ran\n"] * 2
