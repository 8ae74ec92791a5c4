"""The agent against the real ARC CE."""

import shutil
from pathlib import Path

import htcondor2
import pytest

from tests.support.jobs import send, stdout_of
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.sites
@pytest.mark.timeout(600)
def test_the_povray_example_survives_a_killed_agent_and_htcondor_reads_its_log(grid_user, sites):
    user = grid_user
    shutil.copytree(EXAMPLES / "povray", user.folder, dirs_exist_ok=True)
    assert user.run("submit", "povray.sub", "-append", "environment = PAUSE=10").stderr == ""
    # A busy CE can be slower to say RUNNING than the job is to end, so look at what the job has printed there.
    session = eventually(lambda: user.job(1).get("GridJobId"), 120).split()[-1]
    printed = ["test", "-s", f"/var/spool/arc/sessiondir/{session}/.gridgate/stdout"]
    eventually(lambda: not sites.run(*printed, check=False).returncode or user.job(1)["JobStatus"] == 4, 200, 0.3)
    user.kill_agent()
    user.run("agent", "start")
    assert sites.run("condor_wait", "-wait", 200, user.folder / "render.log", timeout=220).stdout == "All jobs done.\n"
    assert user.read("pov.1.out") == "POV-Ray 3.6 renders scene.pov\n"
    assert user.read("scene.ppm").startswith("P3")
    events = [each for each in htcondor2.JobEventLog(str(user.folder / "render.log")).events(0) if int(each.type) != 6]
    assert [int(event.type) for event in events] == [0, 27, 1, 5]
    assert (events[1]["GridResource"], events[3]["ReturnValue"]) == ("arc localhost:8443", 0)
    audit = user.run("audit", "1.0").stdout
    assert "CN=Test User" in audit
    assert '(runtimeenvironment="APPS/GRAPH/POVRAY-3.6")' in audit


@pytest.mark.sites
def test_a_refusal_holds_the_job_with_the_site_s_words(grid_user):
    job = "universe = grid\ngrid_resource = arc localhost:8443\nexecutable = /bin/true\n"
    grid_user.submit(job + "batch_queue = nosuch\nqueue\nbatch_queue = main\nrequest_memory = 900GB\nqueue")
    wrong_queue, too_big = (grid_user.await_job(job, JobStatus=5, HoldReasonCode=2) for job in ("1.0", "1.1"))
    assert "nosuch" in wrong_queue["HoldReason"]
    assert "Requested node configuration is not available" in too_big["HoldReason"]


@pytest.mark.sites
@pytest.mark.disruptive
def test_while_the_ce_is_down_jobs_wait_and_q_says_so(grid_user, sites):
    with sites.stopped("arc"):
        grid_user.submit("universe = grid\ngrid_resource = site arc\nexecutable = /bin/true\nlog = log\nqueue")
        eventually(lambda: "Jobs wait for arc, which is unreachable" in grid_user.run("q").stdout)
        assert grid_user.job(1)["JobStatus"] == 1
    grid_user.wait(1)
    assert grid_user.job(1)["ExitCode"] == 0
    assert [code for code in grid_user.events("log") if code != 27] == [0, 26, 25, 1, 5]


def test_htcondor_s_reader_takes_every_kind_of_event_that_a_local_job_logs(user):
    user.script("run.sh", "case $1 in wait) sleep 300;; signal) kill -9 $$;; *) exit 3;; esac")
    user.submit("executable = run.sh\narguments = $(Item)\nlog = log\nmax_retries = 1\nqueue in (wait, signal, fail)")
    user.await_job("1.0", JobStatus=2)
    user.wait("1.1", "1.2")
    for verb in ("hold", "release", "rm"):
        user.run(verb, "1.0")
    user.wait(1)
    events = list(htcondor2.JobEventLog(str(user.folder / "log")).events(0))
    assert [int(event.type) for event in events if int(event.type) != 6] == user.events("log")
    by_kind = {(event.proc, int(event.type)): event for event in events}
    assert by_kind[0, 12]["HoldReasonCode"] == 1
    assert by_kind[1, 5]["TerminatedBySignal"] == 9
    assert by_kind[2, 4]["TerminatedAndRequeued"]
    assert by_kind[2, 5]["ReturnValue"] == 3


@pytest.mark.sites
@pytest.mark.disruptive
def test_jobs_outlast_a_short_absence_of_the_session_folders(grid_user, sites):
    user, folder = grid_user, "/var/spool/arc/sessiondir"
    cluster = send(
        user, "arc", f"echo >>{user.folder}/ran; until [ -e {user.folder}/go ]; do sleep 0.5; done; echo whole"
    )
    user.await_job(cluster, JobStatus=2)
    sites.run("mv", folder, f"{folder}.away", user="root")
    try:
        eventually(lambda: "does not find the job just now" in user.job(cluster).get("GridJobStatus", ""), pause=0.3)
    finally:
        sites.run("mv", "-T", f"{folder}.away", folder, user="root")
    user.write("go")
    assert (stdout_of(user, cluster), user.read("ran")) == ("whole\n", "\n")


@pytest.mark.sites
@pytest.mark.disruptive
def test_a_named_proxy_is_whole_where_the_ce_gives_every_job_one(grid_user, sites):
    sites.run("arcctl", "rte", "default", "ENV/PROXY", user="root")
    try:
        named = f"x509userproxy = {grid_user.env['X509_USER_PROXY']}"
        cluster = send(grid_user, "arc", 'grep -c "BEGIN.*PRIVATE KEY" "$X509_USER_PROXY"', named)
        assert stdout_of(grid_user, cluster) == "1\n" and not (grid_user.folder / "user.proxy").exists()
    finally:
        sites.run("arcctl", "rte", "undefault", "ENV/PROXY", user="root")
