import os
import pty
import select
import signal
import subprocess
import time

import pytest

from gateway import Gateway
from tests.support.waiting import eventually

# It goes on until the test makes the file `go` in the user's folder. Its short-lived children
# must never be taken for the job's own process.
TALKER = """
    env -0 >env.bin
    echo note >note.txt
    echo complaint >&2
    printf 'first \\377\\n'
    until [ -e "$1" ]; do sleep 0.02; done
    echo second
"""
JOB = """
    executable = talk.sh
    arguments = {folder}/go
    environment = "ODD='it''s a $x ""b""'"
    transfer_output_files = note.txt
    output = {place}.out
    error = {place}.err
    {extra}
    queue
"""
FIRST = "first \udcff\n"
SESSION = "executable = run.sh\ntransfer_input_files = data\nenvironment = WORD=hello\noutput = kept\nqueue 3"


def talking(user, place="local", extra=""):
    user.script("talk.sh", TALKER)
    text = JOB.replace("{folder}", str(user.folder)).replace("{place}", place).replace("{extra}", extra)
    return user.submit(text, "--site", place)


def check_tail(user, job):
    eventually(lambda: user.run("tail", "-auto-retry", job, status=None).stdout == FIRST, pause=0.3)
    assert user.run("tail", job, "-maxbytes", 3).stdout == FIRST[-3:]
    assert user.run("tail", job, "-no-stdout", "-stderr", "note.txt").stdout == "complaint\nnote\n"
    assert "has no absent so far" in user.run("tail", job, "absent", status=1).stderr
    assert Gateway(user.home).tail(f"{job}.0", stderr=True, max_bytes=5) == b"aint\n"


def check_shell(user, job):
    def variables(text):
        return {entry for entry in text.split("\0") if entry.partition("=")[0] not in ("_", "OLDPWD", "SHLVL")}

    own, _, seen = user.run("ssh-to-job", job, "cat env.bin; echo =====; env -0").stdout.partition("=====\n")
    assert variables(seen) == variables(own)
    assert 'ODD=it\'s a $x "b"' in variables(seen)
    assert user.run("ssh-to-job", job, input="cat note.txt; exit 7", status=7).stdout == "note\n"
    assert "on a terminal" in on_terminal(user, ["ssh-to-job", job], "test -t 0 && echo on a term''inal; exit\n")


def follow_to_the_end(user, jobs):
    followers = [user.start("tail", "-f", job, stdout=subprocess.PIPE, errors="surrogateescape") for job in jobs]
    for follower in followers:
        assert follower.stdout.readline() == FIRST
    user.write("go")
    for job, follower in zip(jobs, followers, strict=True):
        assert (follower.communicate(timeout=120)[0], follower.returncode) == ("second\n", 0)
        assert Gateway(user.home).tail(job) == b"first \xff\nsecond\n"
        assert user.job(job)["NumJobStarts"] == 1


def check_session(user, place):
    user.script("run.sh", "echo $WORD $(cat data)")
    user.write("data", place)
    user.write("kept", "from a real run")
    user.write("job.sub", SESSION)
    done = user.run("submit", "-interactive", "job.sub", "--site", place, input="./run.sh >result; exit 5", status=5)
    assert "1 job(s) submitted" in done.stdout
    assert (user.read("result"), user.read("kept")) == (f"hello {place}\n", "from a real run")


def on_terminal(user, words, typed):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", *user.command(*words)]
    with subprocess.Popen(command, env=user.env | {"TERM": "dumb"}, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        shown = b""
        while run.poll() is None or select.select([ours], [], [], 0)[0]:
            if select.select([ours], [], [], 0.1)[0]:
                shown += os.read(ours, 4096)
            if typed and shown.endswith((b"$ ", b"# ")):
                typed = typed[os.write(ours, typed.encode()) :]
    os.close(ours)
    os.close(theirs)
    return shown.decode()


@pytest.mark.parametrize("extra", ["", "universe = local", "checkpoint_exit_code = 85"])
def test_a_local_job_is_read_and_entered(user, extra):
    job = talking(user, extra=extra)
    check_tail(user, job)
    check_shell(user, job)
    follow_to_the_end(user, [job])
    assert user.run("tail", job, "-no-stdout", "note.txt").stdout == "note\n"
    assert "has left the queue" in user.run("ssh-to-job", job, status=1).stderr


def test_a_parallel_job_is_seen_at_node_0(user):
    job = user.submit("universe = parallel\nmachine_count = 2\nshell = echo $(Node); sleep 99\noutput = $(Node)\nqueue")
    eventually(lambda: user.run("tail", "-auto-retry", job).stdout == "0\n")
    assert user.run("ssh-to-job", job, "echo $_CONDOR_PROCNO").stdout == "0\n"


def test_what_cannot_be_shown_is_explained(user):
    user.write("out", "from another job")
    waiting = user.submit("shell = true\noutput = out\nrequest_cpus = 99\nqueue")
    held = user.submit("shell = true\noutput = out\nhold = true\nqueue")
    for words, reason in [
        (["tail", waiting], "not running yet"),
        (["ssh-to-job", waiting], "not running yet"),
        (["tail", "-f", held], "is held"),
        (["ssh-to-job", "-auto-retry", held], "is held"),
        (["tail", held, "-no-stdout", "-stderr"], "keeps no stderr"),
        (["tail", held, "-no-stdout", "../x"], "outside the job's folder"),
        (["tail", held, "-no-stdout"], "add -stderr"),
        (["tail", held, "-maxbytes", 2**40], "ask for fewer"),
        (["tail", 99], "there is no job 99.0"),
        (["tail", "x"], "not a job id"),
        (["ssh-to-job"], "name a job"),
    ]:
        done = user.run(*words, status=1)
        assert reason in done.stderr
        assert not done.stdout


@pytest.mark.parametrize(
    ("resource", "worth_waiting"),
    [
        ("arc https://127.0.0.1:1/arex", False),
        ("condor schedd 127.0.0.1:1", False),
        ("slurmrest http://127.0.0.1:1", False),
        ("batch slurm", True),
    ],
)
def test_waiting_for_a_shell_is_advised_only_where_one_can_come(user, resource, worth_waiting):
    user.run("agent", "stop")
    job = user.submit(f"universe = grid\ngrid_resource = {resource}\nexecutable = /bin/true\nqueue", "-disable")
    refusal = user.run("ssh-to-job", job, status=1).stderr
    assert ("-auto-retry" in refusal, "no shell" in refusal) == (worth_waiting, not worth_waiting)


def test_an_interactive_job_is_a_shell_among_the_inputs(user):
    check_session(user, "local")
    assert user.run("submit", "-i", "-terse", input="ls; echo empty").stdout.endswith(".0\nempty\n")
    assert [ad["JobStatus"] for ad in user.jobs().values()] == [4, 4]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interactive_job_that_is_given_up_is_removed(user, number):
    def as_at_a_terminal():
        signal.signal(number, signal.SIG_DFL)  # a test run in the background inherits it as ignored

    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    client = user.start("submit", "-i", "request_cpus=99", preexec_fn=as_at_a_terminal, **pipes)
    eventually(lambda: "Waiting" in client.stderr.readline())
    client.send_signal(number)
    client.communicate()
    assert user.job(1)["JobStatus"] == 3


@pytest.mark.sites
def test_jobs_at_sites_are_read_and_entered(grid_user):
    user = grid_user
    jobs = {place: talking(user, place) for place in ("slurm", "ssh", "rest", "arc")}
    for place, job in jobs.items():
        check_tail(user, job)
        if place in ("slurm", "ssh"):
            check_shell(user, job)
        else:
            assert "`gridgate tail`" in user.run("ssh-to-job", job, status=1).stderr
    assert "private key" in user.run("tail", jobs["arc"], "./user.proxy", status=1).stderr
    follow_to_the_end(user, jobs.values())


@pytest.mark.sites
def test_a_pool_shows_a_job_s_streams_and_names_what_does_the_rest(grid_user):
    user = grid_user
    job = talking(user, "condor")
    eventually(lambda: user.run("tail", "-auto-retry", job, status=None).stdout == FIRST, 120, pause=0.3)
    assert user.run("tail", job, "-maxbytes", 3).stdout == FIRST[-3:]
    assert user.run("tail", job, "-no-stdout", "-stderr").stdout == "complaint\n"
    for words in (("tail", job, "-no-stdout", "note.txt"), ("ssh-to-job", job)):
        assert "condor_ssh_to_job -pool" in user.run(*words, status=1).stderr
    follow_to_the_end(user, [job])


@pytest.mark.sites
def test_a_session_that_cannot_be_entered_is_not_waited_for(grid_user, sites):
    user = grid_user
    for tool in ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "sacct"):
        user.script(f"bin/{tool}", f'exec {sites.env["SLURM_SHIMS"]}/{tool} "$@"')
    user.script("bin/srun", "echo no steps here >&2; exit 1")
    user.env["PATH"] = f"{user.folder}/bin:{user.env['PATH']}"
    said = user.run("submit", "-i", "--site", "slurm", status=1).stderr
    assert "no steps here" in said
    assert "could not be started" in said
    assert user.job(1)["JobStatus"] == 3


@pytest.mark.sites
def test_interactive_jobs_at_sites(grid_user):
    for place in ("slurm", "ssh"):
        check_session(grid_user, place)
    for place in ("rest", "arc", "condor"):
        assert "--site local" in grid_user.run("submit", "-i", "--site", place, status=1).stderr
    assert [ad["JobStatus"] for ad in grid_user.jobs().values()] == [4, 4]


@pytest.mark.sites
def test_tail_asks_a_pool_about_a_job_that_was_idle_at_the_last_poll(grid_user):
    user = grid_user
    start = "+remote_Requirements = time() > {}"
    lines = f"shell = echo begun; sleep 300\noutput = out\n{start.format(int(time.time()) + 8)}\nqueue"
    job = user.submit(f"{lines}\n{start.format(2**32)}\nqueue", "--site", "condor")
    eventually(lambda: all("queue of condor" in user.run("why", f"{job}.{proc}").stdout for proc in (0, 1)), 60)
    user.run("agent", "stop")
    try:
        eventually(lambda: user.run("tail", f"{job}.0", status=None).stdout == "begun\n", 120, pause=0.5)
        assert "not running yet at the last poll of condor" in user.run("tail", f"{job}.1", status=1).stderr
    finally:
        user.run("agent", "start")
