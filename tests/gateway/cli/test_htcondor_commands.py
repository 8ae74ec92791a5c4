"""Commands that the gateway carries out itself, tried in the built-in pool."""

import json
import time

import pytest

from tests.support import fake_site
from tests.support.jobs import hold_of, send, settled, stdout_of
from tests.support.waiting import eventually

IN_TURN = 'mkdir "{0}/lock" || echo clash >>"{0}/clashes"; sleep 0.3; rmdir "{0}/lock"'


@pytest.mark.parametrize(
    ("commands", "in_place"),
    [
        ("", True),
        ("should_transfer_files = IF_NEEDED\ntransfer_input_files = data", True),
        ("transfer_input_files = data", False),
        ("when_to_transfer_output = ON_EXIT", False),
        ('should_transfer_files = IF_NEEDED\ntransfer_output_remaps = "a = b"', False),
    ],
)
def test_where_a_job_runs(user, commands, in_place):
    user.write("data")
    assert (stdout_of(user, send(user, "local", "pwd", commands)) == f"{user.folder}\n") is in_place


def test_a_job_in_place_is_the_original_program_also_where_an_equal_one_was_copied_before(user):
    for folder in "ab":
        user.script(f"{folder}/run.sh", 'echo "$0"')
        user.submit("executable = run.sh\noutput = out\nhold = true\nqueue", cwd=folder)
    user.run("release", 1, 2)
    user.wait(1, 2)
    assert user.read("b/out") == f"{user.folder}/b/run.sh\n"


def test_a_deferred_job_waits_for_its_time_and_why_says_so(user):
    due = int(time.time()) + 4
    cluster = send(user, "local", "date +%s", f"deferral_time = {due}")
    assert "for its time" in user.run("why", cluster).stdout
    assert due <= int(stdout_of(user, cluster)) <= due + 10


def test_leave_in_queue_keeps_a_completed_job_until_rm_or_an_edit(user):
    user.write("job.sub", "executable = /bin/true\nleave_in_queue = JobStatus == 4 && Seen =!= true\nqueue 2")
    user.run("submit", "job.sub", "--wait")
    assert user.run("q", "-af", "JobStatus", "ExitCode").stdout == "4 0\n4 0\n"
    user.await_idle()
    user.run("qedit", "1.0", "Seen", "true")
    user.run("rm", "1.1")
    assert user.run("q", "-af", "ProcId").stdout == ""
    assert user.run("history", "-af", "ProcId", "JobStatus").stdout == "1 3\n0 4\n"


def test_leave_in_queue_ends_with_time(user):
    send(user, "local", "true", "leave_in_queue = time() - CompletionDate < 2")
    eventually(lambda: user.run("history", "-af", "JobStatus").stdout == "4\n")


def test_concurrency_limits_count_across_clusters(user):
    user.configure('[pool]\ncpus = 4\n[concurrency_limits]\n"db.*" = 2\n')
    clusters = [send(user, "local", IN_TURN.format(user.folder), "concurrency_limits = DB.main:2", 2) for _ in range(2)]
    never = send(user, "local", "true", "concurrency_limits = db.main:3")
    assert [ad["ExitCode"] for cluster in clusters for ad in settled(user, cluster)] == [0] * 4
    assert not (user.folder / "clashes").exists()
    assert "needs 3 of the limit `db.main`" in " ".join(user.run("why", never).stdout.split())


def test_singleton_scripts_run_in_turn(user):
    user.write("job.sh", f"#!/bin/sh\n#SBATCH -J once -d singleton -a 1-2\n{IN_TURN.format(user.folder)}\n")
    for _ in range(2):
        user.run("submit", "job.sh", "--strict")
    user.wait(1, 2)
    assert [ad["ExitCode"] for ad in user.jobs().values()] == [0] * 4 and not (user.folder / "clashes").exists()


def test_a_noop_job_completes_without_running(user):
    (ad,) = settled(user, send(user, "local", "touch ran", "noop_job = true\nnoop_job_exit_code = 3"))
    assert (ad["ExitCode"], ad["NumJobStarts"], user.events("log.1")) == (3, 0, [0, 5])
    assert not (user.folder / "ran").exists()


@pytest.mark.parametrize(("way", "code"), [("input", 32), ("output", 33)])
def test_files_over_the_job_s_own_limit_hold_it(user, way, code):
    user.write("data", bytes(3 << 20))
    cluster = send(user, "local", "cp data made", f"transfer_input_files = data\nmax_transfer_{way}_mb = 2")
    assert hold_of(user, cluster)[0] == code and not (user.folder / "made").exists()


def test_each_job_has_its_own_note_and_global_id(user):
    user.submit("executable = /bin/true\nlog = log\nhold = true\nsubmit_event_notes = $(Item)\nqueue in (one, two)")
    assert [block.split()[-1] for block in user.read("log").split("\n...\n")[:2]] == ["one", "two"]
    assert [ad["GlobalJobId"].split("#")[1] for ad in user.jobs().values()] == ["1.0", "1.1"]


def test_each_run_keeps_its_own_figures(user):
    script = "if [ -e once ]; then sleep 2; else touch once; perl -e 'vec($x, 60e6, 8) = 1'; exit 3; fi"
    settled(user, send(user, "local", script, "max_retries = 1"))
    first, second = json.loads(user.run("history", "-epochs", "-forwards", "-json").stdout)
    assert (first["ExitCode"], second["ExitCode"], second["GridgateSite"]) == (3, 0, "local")
    assert first["MemoryUsage"] > 57 > second["MemoryUsage"] and second["RemoteWallClockTime"] >= 2


@pytest.mark.parametrize(("first_line", "status"), [("#!/bin/sh", 1), ("#!/usr/bin/env python3", 0)])
def test_a_script_with_crlf_is_refused_only_if_it_could_not_start(user, first_line, status):
    user.write("run", f"{first_line}\r\n".encode(), 0o755)
    user.write("job.sub", "hold = true\nexecutable = run\nqueue")
    assert "job.sub:2: " in (said := user.run("submit", "job.sub", status=status).stderr) and "CRLF" in said
    user.run("submit", "job.sub", "--strict", status=1)


def test_a_job_whose_proxy_is_missing_runs_with_a_warning(user):
    user.script("run.sh", 'echo "${X509_USER_PROXY-none}"')
    user.write("job.sub", "executable = run.sh\noutput = out\nx509userproxy = gone\nqueue")
    assert "gone does not exist" in user.run("submit", "job.sub", "--wait").stderr and user.read("out") == "none\n"


def test_an_xrsl_job_s_script_needs_no_first_line(user):
    user.write("run", "echo ran\n")
    user.write("job.txt", '&(executable="run")(stdout="out")')
    user.run("submit", "job.txt", "--wait")
    assert user.read("out") == "ran\n"


def test_a_script_requeues_itself_and_is_warned_of_its_time_limit(user):
    script = """#!/bin/sh
#SBATCH -o out --open-mode=append -t 1 --signal=B:USR1@59
echo "run ${SLURM_RESTART_COUNT:-0} of $(scontrol show job $SLURM_JOB_ID | sed -n 's/^ *Command=//p')"
trap 'scontrol requeue $SLURM_JOB_ID' USR1
[ -n "$SLURM_RESTART_COUNT" ] || { sleep 100 & wait; }
"""
    path = user.write("job", script)
    user.run("submit", "job", "--wait", "--strict")
    assert user.read("out") == f"run 0 of {path}\nrun 1 of {path}\n"


def test_a_template_of_the_config_is_used(user):
    user.configure('[templates]\nGreet = """\nexecutable = /bin/echo\narguments = $(1) $(2:world)\n"""')
    user.wait(user.submit("use template : greet(hello)\noutput = out\nqueue"))
    assert user.read("out") == "hello world\n"


@pytest.mark.parametrize(
    ("text", "target", "kept"),
    [
        ("#!/bin/sh\n#SBATCH -o run.%j.out\ntrue", "submit", "output = run.$(Cluster).out"),
        ("#!/bin/sh\n#SBATCH -a 4 -o %A_%a\ntrue", "condor", "output = $(Cluster)_4"),
        ("executable = /bin/true\noutput = $(Cluster).$(Process)\nqueue", "slurm", "--output=%j.0"),
        ("executable = /bin/echo\narguments = a$(JobId)\nqueue", "slurm", 'a"$SLURM_JOB_ID".0'),
        ("executable = /bin/true\n+Seed = $(Cluster) + 1\nqueue", "submit", "+Seed = $(Cluster) + 1"),
        ("executable = /bin/true\no = d/$(Cluster).x\noutput = $Fn(o)\nqueue", "submit", "output = $(Cluster)\n"),
    ],
)
def test_a_translation_keeps_the_job_s_id_a_macro(user, text, target, kept):
    user.write("job", text)
    assert kept in user.run("translate", "job", "--to", target).stdout


@pytest.mark.parametrize(("line", "target"), [("output = $(Cluster)", "xrsl"), ("output = $INT(Cluster)", "submit")])
def test_an_id_that_a_translation_has_to_fix_is_warned_of(user, line, target):
    user.write("job", f"executable = /bin/true\n{line}\nqueue")
    done = user.run("translate", "job", "--to", target)
    assert ('"1"' in done.stdout or "output = 1\n" in done.stdout) and " 1" in done.stderr


def test_a_folder_s_audit_shows_warnings(user):
    user.write("a/job.sub", "executable = x\nrequests_cpus = 2\nqueue")
    assert "job.sub:2: requests_cpus" in user.run("audit", "a", "--to", "slurm").stdout.partition("WARNINGS")[2]


def test_an_attribute_that_a_route_or_the_job_s_policy_reads_is_no_loss(user):
    site = '[sites.hpc]\nresource = "batch slurm localhost"\n'
    user.configure(f'{site}[[routes]]\nwhen = \'Flavour == "long"\'\nsites = ["hpc"]\n')
    job = 'executable = /bin/true\nhold = true\n+Flavour = "long"\n+Limit = 5\nperiodic_remove = NumHolds > Limit\n'
    user.write("job.sub", f"{job}queue")
    assert user.run("submit", "job.sub", "--strict").stderr == ""
    user.run("audit", "job.sub", "--strict")
    assert user.run("q", "-grid").stdout.split()[-2:] == ["auto", "-"]
    user.write("job.sub", f'{job}+MaxRuntime = 7200\n+ProjectName = "x"\nqueue')
    said = user.run("submit", "job.sub").stderr
    assert "batch_runtime" in said and "batch_project" in said


def test_an_audit_counts_all_jobs_of_a_file_that_mixes_sites(user):
    user.configure('[sites.a]\nresource = "batch slurm localhost"\n[sites.b]\nresource = "arc localhost:1"\n')
    rows = "site a\nsite b\nauto a b\nsite a"
    user.write("job.sub", f"executable = /bin/true\nqueue grid_resource from (\n{rows}\n)")
    assert "job.sub: 4 jobs" in user.run("audit", "job.sub").stdout
    assert "a, b" in user.run("status", "-pool", "localhost", status=1).stderr


def test_a_site_that_passed_its_check_is_not_untried(user):
    fake_site.install(user, "fake")
    assert "untried" in user.run("sites", "list").stdout
    for site in ("local", "fake"):
        user.run("sites", "check", site)
    assert "untried" not in user.run("sites", "list").stdout


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("concurrency_limits = lic:2", "needs 2 of the limit `lic`, which has only 1"),
        ("concurrency_limits = lic:x", "`lic:x` has no count"),
        ("deferral_time = tomorrow", "`tomorrow` is no time"),
        ("deferral_time = 60", "write time() + 60"),
        ("deferral_window = -5", "it is negative"),
        ('transfer_output_remaps = "b -> res/b"', "is not one remap"),
        ('transfer_output_remaps = "b=res/b,c=res/c"', "is not one remap"),
        ("queue from table(csv) rows", "add header=0"),
        ("executable = marked.sh", "byte order mark"),
        ('transfer_output_remaps = "a = b; c = https://localhost/c?x=1,y=2;"', ""),
        ("deferral_time = time() + 60\nconcurrency_limits = lic\nqueue from table(sep=,) rows", ""),
    ],
)
def test_a_slip_that_would_pass_in_silence_gets_a_warning(user, line, said):
    user.configure("[concurrency_limits]\nlic = 1\n")
    user.write("rows", "name,size\na,1\n")
    user.write("marked.sh", "\ufeff#!/bin/sh\n", 0o755)
    user.write("job.sub", f"executable = /bin/true\n{line}\nqueue\n")
    warnings = user.run("submit", "job.sub", "-dry-run", "-").stderr
    assert said in warnings and "job.sub:2" in warnings if said else not warnings


def test_each_run_keeps_the_request_that_it_started_with(user):
    request = "request_memory = 100 * (NumJobCompletions + 1)\nmax_retries = 1"
    user.wait(user.submit(f"executable = /bin/false\n{request}\nqueue"))
    assert user.run("history", "-epochs", "-af", "RequestMemory").stdout.split() == ["200", "100"]
