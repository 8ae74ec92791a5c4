import os
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
ECHO = "executable = /bin/echo\noutput = out\n"


def test_the_two_queue_counter(user):
    shutil.copytree(EXAMPLES / "counter", user.folder, dirs_exist_ok=True)
    done = user.run("submit", "counter.sub", "--wait")
    assert "2 job(s) submitted to cluster 1." in done.stdout
    assert "2 done" in done.stderr
    assert (user.read("first.out") + user.read("second.out")).split() == [str(n) for n in range(1, 60)]
    assert sorted(user.events("counter.log")) == [0, 0, 1, 1, 5, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("executable = /bin/echo\nnonsense here\nqueue", "job.sub:2:"),
        ("executable = nope\nqueue", "job.sub:1: can't read"),
        (ECHO + "queue\ntransfer_input_files = nope\nqueue", "job.sub:4: can't read"),
        (ECHO + "log = no/such/log\nqueue", "job.sub:3: can't write the log"),
        (ECHO + "universe = grid\ngrid_resource = site nope\nqueue", "job.sub:4: there is no site `nope`"),
        (ECHO + "universe = grid\ngrid_resource = arc localhost:1\nx509userproxy = nope\nqueue", "nope"),
        (ECHO + "transfer_input_files = gsiftp://example.org/x\nqueue", "job.sub:3: gsiftp URLs"),
        ("executable = /bin/echo\noutput = $(Item)\nqueue in (a, b, c, ., d)", "is a folder"),
        ("executable = /bin/echo\noutput = ../$(Item)\nqueue in (a, b, c, home, d)", "is a folder"),
        (ECHO + "request_memory = 1 - ProcId\nqueue 3", "must be a number that is not negative"),
        (ECHO + "error = ~/err\nqueue", "job.sub:3: /"),
        ("executable = python3 run.py\nqueue", "put the rest in `arguments`"),
        ('executable = "run.sh"\nqueue', "without quotes"),
    ],
    ids=[
        "syntax",
        "executable",
        "later input",
        "log",
        "site",
        "proxy",
        "scheme",
        "later output",
        "later output beside others",
        "later request",
        "tilde",
        "two words",
        "quoted",
    ],
)
def test_bad_input_is_refused_and_nothing_is_queued(user, text, message):
    user.write("job.sub", text)
    assert message in user.run("submit", "job.sub", status=1).stderr
    assert user.jobs() == {}
    assert not [*user.home.glob("spool/[0-9]*"), *user.home.glob("spool/*/*")]
    assert user.submit(ECHO + "hold = true\nqueue") == 1


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("executable = /bin/false", "Job 1.0 exited with code 1"),
        ("executable = /bin/true\ntransfer_output_files = nope", "Job 1.0 is held"),
    ],
)
def test_wait_fails_with_the_job(user, commands, message):
    user.write("job.sub", f"{commands}\nqueue")
    assert message in user.run("submit", "job.sub", "--wait", status=1).stderr


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_editing_the_executable_does_not_change_a_queued_job(user, transfer):
    user.script("run.sh", "echo before")
    user.submit(f"executable = run.sh\noutput = out\nshould_transfer_files = {transfer}\nhold = true\nqueue")
    user.script("run.sh", "echo afterwards")
    user.run("release", 1)
    user.wait(1)
    assert user.read("out") == "before\n"


def test_without_transfer_a_job_runs_in_its_initialdir(user):
    user.write("sub/unlisted", "seen")
    user.script("run.sh", "pwd; cat unlisted")
    user.submit("executable = run.sh\ninitialdir = sub\noutput = out\nshould_transfer_files = NO\nqueue", "--wait")
    assert user.read("sub/out") == f"{user.folder}/sub\nseen"


def test_getenv_takes_the_submitter_s_variables_but_no_credential(user):
    user.env |= {"COLOUR": "blue", "BEARER_TOKEN": "hush-hush"}
    user.submit("executable = /usr/bin/env\noutput = out.$(Process)\nqueue\ngetenv = true\nqueue", "--wait")
    assert "COLOUR" not in user.read("out.0")
    assert "COLOUR=blue" in user.read("out.1")
    assert "blue" not in user.run("audit", "1.1").stdout
    assert not any(b"hush-hush" in path.read_bytes() for path in user.home.rglob("*") if path.is_file())


def test_the_command_line_adds_to_a_file(user):
    user.write("job.sub", "executable = /bin/echo\narguments = $(a) $(Item)\nhold = true\n")
    user.run("submit", "a=x", "job.sub", "-append", "priority = 4", "-batch-name", "mine", "-queue", "in", "(p,q)")
    assert user.run("q", "-af", "Args", "JobPrio", "JobBatchName").stdout == "x p 4 mine\nx q 4 mine\n"
    assert "1" in user.run("submit", "job.sub", "-maxjobs", 1, "-queue", 2, status=1).stderr


def test_a_dry_run_queues_nothing(user):
    user.write("job.sub", "executable = nope\noutput = o.$(Cluster).$(Process)\nqueue 2")
    user.run("submit", "job.sub", "-dry-run", "-", status=1)
    first, second, _ = user.run("submit", "job.sub", "-disable", "-dry-run:cluster=7", "-").stdout.split("\n\n")
    assert 'Out = "o.7.0"' in first
    assert second == 'Out = "o.7.1"\nProcId = 1'
    assert user.jobs() == {}


def test_a_dropped_command_warns_once_and_strict_refuses(user):
    user.write("job.sub", ECHO + "hold = true\nwant_io_proxy = true\nqueue 3\nqueue")
    assert user.run("submit", "job.sub").stderr.count("job.sub:4: `want_io_proxy` is dropped") == 1
    user.write("typo.sub", ECHO + "requests_cpus = 2\nqueue")
    assert user.run("submit", "typo.sub", "-dry-run", "-").stderr.count("typo.sub:3:") == 1
    assert "want_io_proxy" in user.run("submit", "job.sub", "--strict", status=1).stderr
    assert len(user.jobs()) == 4


def test_xrsl_and_sbatch_files_run_in_the_built_in_pool(user):
    user.write("job.xrsl", '&(executable="/bin/echo")(arguments="a b")(stdout="x.out")')
    user.script("job.sbatch", "#SBATCH --array=3,5 -o s_%a.out\necho task $SLURM_ARRAY_TASK_ID ${SLURM_JOB_ID:+id}\n")
    user.run("submit", "job.xrsl", "--wait")
    user.run("submit", "job.sbatch", "--wait")
    assert [user.read(name) for name in ("x.out", "s_3.out", "s_5.out")] == ["a b\n", "task 3 id\n", "task 5 id\n"]


def test_tables_survive_a_terminal_that_is_not_utf_8(user):
    user.submit(ECHO + "arguments = café\nhold = true\nqueue")
    user.env["PYTHONIOENCODING"] = "ascii"
    assert "echo caf\\xe9" in user.run("q", "-nobatch").stdout


def test_jobs_are_queued_with_a_warning_when_the_agent_cannot_start(user):
    (user.home / "agent.log").mkdir()
    user.write("job.sub", ECHO + "queue")
    assert "WARNING: the change is stored" in user.run("submit", "job.sub").stderr
    (user.home / "agent.log").rmdir()
    user.wait(1)


def test_a_folder_whose_name_is_not_utf_8(user):
    folder = os.fsdecode(b"caf\xe9")
    user.submit(ECHO + "arguments = hi\nlog = log\nqueue", "--wait", cwd=folder)
    assert user.read(f"{folder}/out") == "hi\n"
    assert user.run("history", "-af", "Iwd").stdout.endswith(f"{folder}\n")


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ("universe = pvm", "universe = parallel"),
        ("universe = vm\nvm_type = kvm", "container"),
        ("universe = globus\nglobusscheduler = host/jobmanager", "gt2 is retired"),
    ],
)
def test_a_universe_that_cannot_run_says_what_to_use(user, lines, advice):
    user.write("job.sub", f"{ECHO}{lines}\nqueue")
    assert advice in user.run("submit", "job.sub", status=1).stderr


def test_a_refusal_comes_with_the_warnings_that_may_explain_it(user):
    user.write("job.sub", "executable = $ENV(NOWHERE)/run.sh\nqueue")
    warning, error = user.run("submit", "job.sub", status=1).stderr.strip().splitlines()
    assert "NOWHERE" in warning and "UNDEFINED/run.sh" in error
