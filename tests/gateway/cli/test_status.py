import json
import subprocess

import pytest

from tests.support.user import User


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Job 1.0 runs, and the three of cluster 2 can't."""
    config = """
        [pool]
        cpus = 4
        memory = "4GB"
        start = "TARGET.ClusterId != 2"
        attributes = { HasMatlab = true }
        [sites.closed]
        resource = "slurmrest http://127.0.0.1:1"
        token_file = "/nonexistent/token"
        workdir = "/nonexistent/work"
    """
    user = User(tmp_path_factory.mktemp("status"), config)
    user.submit("executable = /bin/sleep\narguments = 250\nrequest_cpus = 3\nrequest_memory = 1GB\nqueue")
    user.submit("executable = /bin/true\nrequest_memory = 100\nrequirements = TARGET.HasMatlab\nqueue 3")
    user.await_job(1, JobStatus=2)
    yield user
    user.close()


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ("status -af SlotType State Cpus Memory", "Partitionable Unclaimed 1 3072\nDynamic Claimed 3 1024\n"),
        ("status -available -af TotalSlotCpus HasMatlab", "4 true\n"),
        ("status -claimed -pool local -af JobId Activity", "1.0 Busy\n"),
        ("status -constraint Cpus>3", ""),
        ("status no-such-machine", ""),
        ("q -pool local -run -af:j ServerTime>=QDate", "1.0 true\n"),
        ("q -pool 127.0.0.1 -af ProcId", ""),
        ("q 2.0 -format %s Requirements", "TARGET.HasMatlab"),
        ("q 2 -limit 1 -jsonl -attributes ProcId", '{"ProcId": 0}\n'),
        ("config-val num_cpus MEMORY START", "4\n4096\nTARGET.ClusterId != 2\n"),
        ("config-val -v sites.closed.workdir", "sites.closed.workdir = /nonexistent/work\n"),
        ("config-val -dump matlab", "pool.attributes.HasMatlab = true\n"),
    ],
)
def test_answers(busy, words, output):
    assert busy.run(*words.split()).stdout == output


def test_the_slot_table(busy):
    rows = [line.split() for line in busy.run("status").stdout.splitlines() if line]
    assert rows[0] == ["Name", "OpSys", "Arch", "State", "Activity", "LoadAv", "Mem", "ActvtyTime"]
    assert [(row[0].partition("@")[0], row[3], row[6]) for row in rows[1:3]] == [
        ("slot1", "Unclaimed", "3072"),
        ("slot1_1", "Claimed", "1024"),
    ]
    assert rows[-1][:5] == ["Total", "2", "0", "1", "1"]
    assert [line.split() for line in busy.run("status", "-total").stdout.splitlines() if line] == rows[3:]


def test_like_jobs_are_analysed_once_and_start_is_a_step(busy):
    text = busy.run("q", "-better-analyze", 2).stdout
    assert [line.split(None, 2)[1:] for line in text.splitlines() if line.startswith("[")] == [
        ["1", "TARGET.HasMatlab"],
        ["1", "TARGET.Cpus >= RequestCpus"],
        ["1", "TARGET.Memory >= RequestMemory"],
        ["0", "START: TARGET.ClusterId != 2"],
    ]
    assert "1 reject your job because of their own requirements" in text
    assert "The same goes for 2 more of cluster 2." in text
    assert "1.000:  Job is running." in busy.run("q", "-analyze", 1).stdout


@pytest.mark.parametrize("form", ["-long", "-json"])
def test_jobads_reads_back_what_q_printed(busy, form):
    busy.write("ads", busy.run("q", form).stdout)
    words = ["2", "-const", "ProcId > 0", "-af:r", "ProcId", "Requirements", "Cmd"]
    assert busy.run("q", "-jobads", "ads", *words).stdout == busy.run("q", *words).stdout != ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("status -pool nosuch", "the sites are: local, closed"),
        ("q -better-analyze -pool nosuch", "the sites are: local, closed"),
        ("q -analyze -pool closed", "/nonexistent/token"),
        ("q -better-analze", "did you mean -better-analyze?"),
        ("q -hold -run", "incompatible"),
        ("q --watch -json", "can't go with"),
        ("config-val NUM_CPUS nope", "Not defined: NOPE"),
    ],
)
def test_mistakes_exit_with_1(busy, words, message):
    assert message in busy.run(*words.split(), status=1).stderr


def test_libexec_has_chirp(busy):
    folder = busy.run("config-val", "libexec").stdout.strip()
    assert (busy.folder / folder / "condor_chirp").is_file()


def test_watch_redraws_until_the_jobs_have_left_and_history_goes_on_from_a_mark(user):
    user.submit("executable = /bin/true\nhold = true\nqueue 2")
    with user.start("q", "--watch", stdout=subprocess.PIPE) as watch:
        assert "2 held" in next(line for line in watch.stdout if line.startswith("Total"))
        user.run("rm", "1.0")
        user.run("release", "1.1")
        assert "Total for query: 0 jobs" in watch.stdout.read()
    assert watch.returncode == 0
    for words in ("-since 1.0", "-since JobStatus==3", "-completedsince 1", "-scanlimit 1"):
        assert user.run("history", *words.split(), "-af", "ProcId").stdout == "1\n"


@pytest.mark.sites
@pytest.mark.parametrize("site", ["arc", "slurm", "rest", "condor"])
def test_a_real_site_s_capacity_and_why_a_job_does_not_fit_it(grid_user, site):
    machines = json.loads(grid_user.run("status", "-pool", site, "-json").stdout)
    table = grid_user.run("status", "-pool", site).stdout
    assert machines and all(machine["Name"] in table for machine in machines)
    grid_user.submit("executable = /bin/true\nhold = true\nrequest_cpus = 5000\nqueue")
    analysis = grid_user.run("q", "-better-analyze", 1, "-pool", site).stdout
    assert "0  TARGET.Cpus >= RequestCpus" in analysis
    assert f"the most CPUs here is {max(machine['Cpus'] for machine in machines)}" in analysis


def test_a_slot_shows_what_its_job_claimed_and_not_a_later_edit(user):
    job = user.submit("executable = /bin/sleep\narguments = 250\nrequest_cpus = 3\nrequest_memory = 1GB\nqueue")
    user.await_job(job, JobStatus=2)
    user.run("qedit", job, "RequestCpus=2", "RequestMemory=2048", "RequestGPUs=1")
    assert user.run("status", "-claimed", "-af", "Cpus", "Memory", "GPUs").stdout == "3 1024 0\n"
