import json

import pytest

from gateway.store.home import user_name
from tests.support.user import User
from tests.support.waiting import eventually

HELD = "executable = /bin/true\nhold = true\nqueue 2"


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("edit"))
    user.submit(HELD)
    user.submit(HELD)
    user.write("edits.txt", 'Long = "a b"\n')
    user.write("edits.json", '[{"Json": "/Expr(ProcId + 1)/"}]')
    yield user
    user.close()


def column(user, name):
    return user.run("q", "-af", name).stdout.replace("undefined", "_").split("\n")[:-1]


@pytest.mark.parametrize(
    ("words", "name", "values"),
    [
        (["1.1", "2", "A", "-5"], "A", ["_", "-5", "-5", "-5"]),
        (["1", "B=ProcId==1", "C = 2"], "B", ["false", "true", "_", "_"]),
        (["1", "D", "=", '"x=y"'], "D", ["x=y", "x=y", "_", "_"]),
        ([user_name(), "E", "1"], "E", ["1"] * 4),
        (["-constraint", "ProcId == 1", "F", "F == 1 || true"], "F =!= 7", ["true"] * 4),
        (["-jobids", "1.0,2.1", "-owner", user_name(), "-const", "ProcId == 1", "G=1"], "G", ["_", "_", "_", "1"]),
        (["2", "RequestMemory", "2GB"], "RequestMemory", ["1", "1", "2048", "2048"]),
        (["2.0", "-edits", "edits.txt"], "Long", ["_", "_", "a b", "_"]),
        (["2", "-edits", "edits.json"], "Json", ["_", "_", "1", "2"]),
        (["1", "-dry-run", "H", "1"], "H", ["_"] * 4),
    ],
)
def test_the_forms_of_qedit(queue, words, name, values):
    assert "Set attribute" in queue.run("qedit", *words).stdout
    assert column(queue, name) == values


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("qedit", "name the jobs first"),
        ("qedit Z=1", "name the jobs first"),
        ("qedit 1", "give an attribute"),
        ("qedit 1 Z", "a value must follow Z"),
        ("qedit 9 Z 1", "no such job"),
        ("qedit 1 Z 1 Cmd /bin/ls", "Text goes in"),
        ("qedit 1 Z 1 Owner 1", "can't be edited"),
        ("qedit 1 -dry Z 1 Owner 1", "can't be edited"),
        ("qedit 1 Z 1 RequestCpus -1", "must be a number"),
        ("qedit 1 Z 1 request_memory 5", "the job's attribute is RequestMemory"),
        ("qedit 1 -edits job.sub", "job.sub:1:"),
        ("qedit 1 Z 1 JobPrio high", "must be a whole number"),
        ("prio 1", "give one new priority"),
        ("prio -p x 1", "give one new priority"),
        ("prio +1", "name a job"),
        ("vacate-job 1.0", "Job 1.0 not running to be vacated"),
        ("checkpoint 1", "job 1.0 not of the standard universe"),
        ("rm -all 1.0", "-all means every job"),
    ],
)
def test_a_mistake_changes_nothing(queue, words, message):
    assert message in queue.run(*words.split(), status=1).stderr
    assert column(queue, "Z") == ["_"] * 4


def test_text_without_its_quotes_draws_a_warning(queue):
    assert """write '"out.txt"'""" in queue.run("qedit", "1.0", "TransferOutput", "out.txt").stderr
    assert queue.run("qedit", "1.0", "Twin", "ProcId").stderr == ""


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("RequestDisk", "lots", "asks for nothing"),
        ("Requirements", '"Memory > 5"', "never true"),
        ("PeriodicRelease", '"true"', "never true"),
        ("Requirements", "HasJava", ""),
    ],
)
def test_a_value_that_can_have_no_effect_draws_a_warning(queue, name, value, warning):
    said = queue.run("qedit", "1.0", name, value).stderr
    assert warning in said if warning else not said


def test_prio(queue):
    for words in ("-p -5 -a", "+7 2", "-1 1.1 2.1", "+1 99"):
        queue.run("prio", *words.split())
    assert column(queue, "JobPrio") == ["-5", "-6", "2", "1"]


def test_a_vacated_job_starts_again(user):
    user.script("job.sh", "[ -e began ] && exit; touch began; exec sleep 200")
    user.submit("executable = job.sh\nshould_transfer_files = NO\nlog = job.log\nqueue")
    user.await_job(1, JobStatus=2)
    eventually((user.folder / "began").exists)
    assert "until it starts again" in user.run("qedit", 1, "RequestMemory", 500).stderr
    vacated = user.run("vacate-job", "-fast", "1.0")
    assert vacated.stdout == "Job 1.0 vacated\n" and "-fast has no effect" in vacated.stderr
    user.wait(1)
    assert user.events("job.log") == [0, 1, 4, 1, 5]


@pytest.mark.sites
def test_an_edit_changes_what_is_sent_to_a_site(grid_user):
    """Job 1 waits in Slurm's queue, job 2 is held by its refusal, and job 3 was submitted on hold for the CE."""
    user = grid_user
    user.script("job.sh", 'echo "$1 ${SLURM_MEM_PER_NODE-}"')
    common = "executable = job.sh\narguments = old\noutput = $(Cluster).out\n{}\nqueue"
    user.submit(common.format("request_memory = 100\nbatch_extra_submit_args = --begin=now+1hour"), "--site", "slurm")
    user.submit(common.format("request_memory = 900GB"), "--site", "slurm")
    user.submit(common.format("hold = true"), "--site", "arc")
    eventually(lambda: "PENDING" in user.job(1).get("GridJobStatus", ""), 120, pause=0.5)
    user.await_job(2, JobStatus=5)
    assert "RequestMemory is 921600, but the most memory here is" in user.run("q", "-better", 2).stdout
    user.run("qedit", 1, 2, 3, "RequestMemory", 123, "Arguments", '"new"', "BatchExtraSubmitArgs", '""')
    user.run("release", 2, 3)
    user.wait()
    assert [user.read(f"{job}.out").split()[:2] for job in (1, 2)] == [["new", "123"]] * 2
    assert user.read("3.out").startswith("new")
    for job, words in ((1, "--mem=123M"), (2, "--mem=123M"), (3, "123")):
        last = json.loads(user.run("audit", f"{job}.0", "--format", "json").stdout)["jobs"][-1]
        assert words in json.dumps(last)


def test_a_job_stays_editable_when_something_else_is_wrong_with_it(user):
    user.write("in.dat")
    cluster = user.submit("executable = /bin/true\ntransfer_input_files = in.dat\nhold = true\nqueue")
    (user.folder / "in.dat").unlink()
    assert "can't read" in user.run("qedit", cluster, "TransferInput", '"other.dat"', status=1).stderr
    user.run("qedit", cluster, "RequestMemory", 10)
    user.configure("not TOML")
    user.run("qedit", cluster, "RequestMemory", 20)
    assert (user.job(cluster)["RequestMemory"], user.job(cluster)["TransferInput"]) == (20, "in.dat")


def test_retry_refuses_a_job_that_would_only_fail_again(user):
    user.write("in.dat")
    cluster = user.submit("executable = /bin/false\ntransfer_input_files = in.dat\nqueue")
    user.wait(cluster)
    (user.folder / "in.dat").unlink()
    done = user.run("retry", cluster, status=1)
    assert "can't read" in done.stdout + done.stderr
    user.write("in.dat")
    user.run("retry", cluster)
    user.await_job(cluster, NumJobStarts=2)


@pytest.mark.parametrize(
    ("command", "attribute", "value"),
    [
        ("should_transfer_files", "ShouldTransferFiles", "maybe"),
        ("when_to_transfer_output", "WhenToTransferOutput", "soon"),
        ("kill_sig", "KillSig", "SIGFOO"),
        ("remove_kill_sig", "RemoveKillSig", "SIGFOO"),
        ("container_image", "ContainerImage", "missing.sif"),
    ],
)
def test_a_value_that_the_submit_file_s_reader_refuses_is_refused(user, command, attribute, value):
    job = "grid_resource = batch slurm login\nexecutable = /bin/true\nhold = true"
    user.submit(f"{job}\nqueue")
    user.write("bad.sub", f"{job}\n{command} = {value}\nqueue")
    assert value in user.run("submit", "bad.sub", status=1).stderr
    assert value in user.run("qedit", "1", attribute, f'"{value}"', status=1).stderr


def test_an_edit_that_the_site_drops_draws_a_warning_or_a_strict_refusal(user):
    user.submit("grid_resource = batch slurm login\nexecutable = /bin/true\nhold = true\nqueue")
    assert "arc_rte" in user.run("qedit", "1", "ArcRte", '"APPS/A"', "--strict", status=1).stderr
    assert "ArcRte" not in user.job(1)
    assert "arc_rte" in user.run("qedit", "1", "ArcRte", '"APPS/A"').stderr


@pytest.mark.parametrize("verb", ["hold", "release", "rm"])
def test_a_change_that_the_user_log_misses_gives_a_warning(user, verb):
    user.run("agent", "stop")
    log = user.write("logs/log")
    user.submit("executable = /bin/true\nhold = true\nlog = logs/log\nqueue")
    log.unlink()
    log.parent.rmdir()
    assert f"can't write the user log {log}" in user.run(verb, 1).stderr
