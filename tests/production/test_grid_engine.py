"""What is particular to Grid Engine. `tests/contract` and `tests/reliability` run there too."""

import pytest

from tests.support import places
from tests.support.jobs import hold_of, send, settled, stdout_of
from tests.support.sweeps import Sweep
from tests.support.waiting import eventually

long = pytest.mark.long
TELLING = (
    'echo "$PWD|$JOB_NAME|$SGE_TASK_ID $SGE_TASK_FIRST $SGE_TASK_LAST $SGE_TASK_STEPSIZE|$NSLOTS|$A|$*"; echo no >&2\n'
)


@pytest.fixture
def user(grid_user, sites):
    places.add(grid_user, sites, "sge")
    return grid_user


def id_there(user, job):
    return eventually(lambda: user.job(job).get("GridJobId")).split()[-1].partition("/")[0]


def test_the_old_spelling_and_an_added_site_over_ssh(user, sites):
    config = places.ssh_config(user, sites.env["SSH_CONFIG"], "ssh_config")
    user.run("sites", "add", "hpc", "sge", "griduser@login", f"ssh_config={config}", f"workdir={places.workdir(user)}")
    assert stdout_of(user, send(user, "hpc", "echo $QUEUE", "batch_queue = short.q")) == "short.q\n"


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({"parallel_environment": "threads"}, 1, "keeps a job on one node: smp."),
        ({"memory_resource": "ram"}, 1, "`memory_resource` to one of: h_vmem."),
        ({"memory_per_slot": False}, 1, "`memory_per_slot = true`"),
        ({"queue": "nowhere.q"}, 1, "one of: all.q, short.q."),
        ({"project": "nobodys"}, 1, "FAILED  options"),
    ],
)
def test_check_finds_what_the_site_calls_things(user, sites, settings, status, words):
    places.add(user, sites, "sge", **settings)
    assert words in " ".join(user.run("sites", "check", "sge", status=status).stdout.split("\n    "))


def test_status_and_the_broker_know_the_queues(user):
    shown = user.run("status", "-pool", "sge", "-af", "Name", "Cpus").stdout
    assert "all.q" in shown and "short.q" in shown
    user.configure('[[routes]]\nwhen = "true"\nsites = ["sge"]\n' + user.read(user.home / "config.toml"))
    user.script("run.sh", "echo $NSLOTS")
    user.wait(user.submit("executable = run.sh\noutput = out\nrequest_cpus = 3\nqueue"))
    assert user.read("out") == "3\n"


@pytest.mark.parametrize(
    ("commands", "words"),
    [
        ("batch_runtime = 400000", "Ask for less time, memory or CPUs"),
        ("request_cpus = 8\nrequest_memory = 32GB", "Ask for less time, memory or CPUs"),
        ("batch_queue = nowhere.q", "Pick another batch_queue"),
        ("request_gpus = 1", "`gpu_resource`"),
        ("batch_project = nobodys", "batch_project"),
    ],
)
def test_a_request_that_can_t_be_met_is_held_and_does_not_wait_for_ever(user, commands, words):
    cluster = send(user, "sge", "true", commands)
    assert words in hold_of(user, cluster)[1] and words in " ".join(user.run("why", cluster).stdout.split())


def test_a_measured_resource_is_no_reason_to_refuse(user, sites):
    places.add(user, sites, "sge", memory_resource="mem_free")
    assert stdout_of(user, send(user, "sge", "echo ran", "request_memory = 100")) == "ran\n"


def test_limits_and_deletions_are_told_as_holds(user, sites):
    hogs = "for n in 1 2 3 4; do perl -e 'vec($x, 70e6, 8) = 1; sleep 100' & done; wait"
    late = send(user, "sge", "echo so far; sleep 100", "batch_runtime = 3")
    large = send(user, "sge", hogs, "request_memory = 200\nbatch_runtime = 200")
    deleted = send(user, "sge", "sleep 100")
    user.await_job(deleted, JobStatus=2)
    sites.run("qdel", id_there(user, deleted), user="root")
    assert hold_of(user, late)[0] == 47 and user.read(f"out.{late}.0") == "so far\n"
    assert hold_of(user, large)[0] == 34
    assert "cancelled at the site" in hold_of(user, deleted)[1]


def test_a_job_that_is_stuck_there_is_held_here_and_one_that_only_waits_is_not(user, sites):
    held, broken, later = (send(user, "sge", "echo ran", f"batch_extra_submit_args = -a 2037010{n}0000") for n in "123")
    after = send(user, "sge", "true", f"batch_extra_submit_args = -hold_jid {id_there(user, later)}")
    id_there(user, after)
    sites.run("qhold", id_there(user, held), user="root")
    sites.run("qalter", "-a", "200101010000", "-o", "/nowhere/log", id_there(user, broken), user="root")
    assert "holds the job (hqw)" in hold_of(user, held)[1] and "(Eqw): can't open" in hold_of(user, broken)[1]
    assert [user.job(cluster)["JobStatus"] for cluster in (later, after)] == [1, 1]
    user.run("rm", later, after, held)
    user.run("qedit", broken, "BatchExtraSubmitArgs", '""')
    user.run("release", broken)
    assert stdout_of(user, broken) == "ran\n"
    eventually(lambda: not places.leftovers(user, sites, "sge"), pause=1)


def test_like_jobs_go_as_one_array_and_each_is_its_own(user):
    gate = user.write("gate")
    cluster = send(
        user, "sge", f"while [ -e {gate} ]; do sleep 0.5; done; echo $1 $SGE_TASK_ID", "request_memory = 100", 4
    )
    user.await_job(f"{cluster}.2", JobStatus=2)
    assert len({id_there(user, f"{cluster}.{proc}").partition("_")[0] for proc in range(4)}) == 1
    user.run("rm", f"{cluster}.1")
    user.run("suspend", f"{cluster}.2")
    user.run("continue", f"{cluster}.2")
    user.wait(f"{cluster}.1")
    gate.unlink()
    assert [ad["JobStatus"] for ad in settled(user, cluster)] == [4, 3, 4, 4]
    assert user.read(f"out.{cluster}.3") == "3 undefined\n"


@pytest.mark.parametrize(
    ("place", "count"), [("sge", 40), *(pytest.param(place, 1000, marks=long) for place in places.GRID_ENGINE)]
)
def test_a_packed_sweep(user, sites, place, count):
    places.add(user, sites, place)
    sweep = Sweep(user, place, count, commands="request_memory = 100")
    packs = {ad.get("GridgatePack") for ad in sweep.finish()}
    assert sweep.runs == dict.fromkeys(range(count), 1) and len(packs) <= count / 2


@pytest.mark.parametrize(
    "header",
    [
        "-cwd -S /bin/sh -N tide -t 2-6:2 -v A=1 -pe smp 2 -l h_vmem=100M",
        pytest.param("-S /bin/sh -wd {folder}/sub -j y -o $JOB_NAME.log", marks=long),
    ],
)
@pytest.mark.parametrize("place", ["local", "sge", pytest.param("slurm", marks=long)])
def test_a_script_does_as_under_qsub(user, sites, place, header):
    def results(folder):
        files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "job.sh")
        named = {(path.name.partition(".")[0], path.suffix.strip("0123456789"), path.read_text()) for path in files}
        return {tuple(part.replace(str(folder), "") for part in each) for each in named if each[2]}

    user.configure('[pool]\ncpus = 4\nmemory = "4GB"\n' + user.read(user.home / "config.toml"))
    for name in ("theirs", "ours"):
        user.write(f"{name}/job.sh", f"#!/bin/sh\n{TELLING}#$ {header.format(folder=user.folder / name)}\n")
        (user.folder / name / "sub").mkdir()
        for folder in (name, f"{name}/sub"):
            (user.folder / folder).chmod(0o777)
    sites.run("qsub", "-sync", "y", "job.sh", "two words", cwd=user.folder / "theirs")
    places.change(user, "sge", shared_paths=[str(user.folder)])
    places.change(user, "slurm", shared_paths=[str(user.folder)])
    user.run("submit", "--site", place, "--wait", "job.sh", "two words", cwd="ours")
    assert results(user.folder / "ours") == results(user.folder / "theirs") != set()


def test_a_translated_script_runs_under_qsub(user, sites):
    user.script("run.sh", 'printf "%s|" "$@" "$A" "$NSLOTS" "$(ulimit -v)"')
    commands = (
        "arguments = \"'a b' '$HOME\n#$ -h'\"".replace("\n", " ") + "\nenvironment = \"A='x,y z'\"\nrequest_cpus = 2"
    )
    user.write("job.sub", f"executable = run.sh\noutput = a:b,c\n{commands}\nrequest_memory = 200\nqueue")
    script = user.run("translate", "job.sub", "--to", "sge").stdout
    sites.run("qsub", "-sync", "y", input=script, cwd=user.folder)
    assert user.read("a:b,c") == f"a b|$HOME #$ -h|x,y z|2|{200 * 1024}|"


@pytest.mark.parametrize("mode", [0o644, pytest.param(0o666, marks=long)])
def test_a_script_appends_to_its_log_even_if_the_node_can_t_write_there(user, sites, mode):
    places.add(user, sites, "sge-ssh")
    user.write("log", "old\n", mode)
    user.write("job.sge", "#$ -cwd -j y -o log\necho new\n")
    user.run("submit", "job.sge", "--site", "sge-ssh", "--wait")
    assert user.read("log") == "old\nnew\n"
