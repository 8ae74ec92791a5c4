"""In a pack, each job is still a job of its own. `test_contract.py` runs packed too."""

import pytest

from tests.support import places
from tests.support.jobs import send, settled
from tests.support.sweeps import Sweep
from tests.support.waiting import eventually

pytestmark = [pytest.mark.sites, pytest.mark.timeout(600)]


def at_ssh_and(*others):
    return pytest.mark.parametrize("place", ["ssh", *(pytest.param(place, marks=pytest.mark.long) for place in others)])


@pytest.fixture
def user(grid_user):
    return grid_user


def one_pack(user, place, lanes=2, **settings):
    """So that the site gets all of a small sweep in one job."""
    places.change(user, place, pack_cpus=lanes, max_jobs=1, **settings)


@at_ssh_and("rest", "arc", "condor")
def test_one_that_crashes_hangs_or_eats_memory_harms_no_other(user, place):
    one_pack(user, place, 3)
    script = """case $1 in
        0) kill -SEGV $$ ;;
        1) sleep 200 ;;
        2) perl -e 'vec($x, 150e6, 8) = 1; sleep 100' ;;
        3) trap '' TERM; kill 0 ;;
    esac"""
    sweep = Sweep(user, place, 8, script=script, commands="request_memory = 100\nallowed_execute_duration = 8")
    ads = sweep.finish(but=(0, 1, 2, 3))
    assert (ads[0]["ExitSignal"], ads[1]["HoldReasonCode"], ads[2]["HoldReasonCode"]) == (11, 47, 34)
    assert len({ad["GridgatePack"] for ad in ads}) == 1 and sweep.runs == dict.fromkeys(range(8), 1)


@pytest.mark.long
def test_at_a_pool_a_pack_has_the_hard_limits_that_its_jobs_ask_for(user):
    one_pack(user, "condor")
    ads = Sweep(user, "condor", 4, script='[ "$(ulimit -c)" = 8 ] || exit 1', commands="core_size = 4096").finish()
    assert {(ad["ExitCode"], "GridgatePack" in ad) for ad in ads} == {(0, True)}


@at_ssh_and("rest", "arc")
def test_hold_and_rm_of_one_leave_the_rest_running(user, place):
    one_pack(user, place, 3)
    sweep = Sweep(user, place, 6, stay="*")
    sweep.await_start(0, 1, 2)
    pack = eventually(lambda: (ad := user.job(sweep.job(0))).get("GridJobStatus") and ad["GridgatePack"][-8:])
    assert all(pack in user.run(*words).stdout for words in (["q"], ["q", "-grid"], ["why", sweep.job(5)]))
    user.run("rm", sweep.job(5), sweep.job(0))
    user.run("hold", sweep.job(1))
    sweep.await_start(3, 4)  # in the lanes that those have left
    sweep.let_go()
    user.run("release", sweep.job(1))
    user.wait(sweep.cluster)
    ads = sweep.finish(but=(0, 5))
    assert (ads[0]["JobStatus"], ads[5]["JobStatus"]) == (3, 3)
    assert sweep.runs == {0: 1, 1: 2, 2: 1, 3: 1, 4: 1}


@pytest.mark.long
def test_at_a_pool_a_removal_reaches_a_pack_that_is_still_queued(user, sites):
    one_pack(user, "condor")
    sweep = Sweep(user, "condor", 4, commands="+Go = false\nrequirements = MY.Go")
    remote_id = eventually(lambda: (ad := user.job(sweep.job(1))).get("GridJobStatus") and ad["GridJobId"]).split()[-1]
    user.run("rm", sweep.job(1))
    eventually(lambda: "undefined" not in sites.run("condor_q", remote_id, "-af", "GridgateStopped").stdout)
    sites.run("condor_qedit", remote_id, "Go", "true")
    assert sweep.finish(but=[1])[1]["JobStatus"] == 3 and sweep.runs == {0: 1, 2: 1, 3: 1}


def test_results_come_home_as_each_ends_and_tail_shows_a_running_one(user):
    one_pack(user, "ssh")
    sweep = Sweep(
        user, "ssh", 4, script="[ $1 != 1 ] || { echo so far >&2; sleep 200; }", commands="error = err.$(Process)"
    )
    user.wait(sweep.job(0), sweep.job(3))
    eventually(lambda: user.run("tail", "-no-stdout", "-stderr", sweep.job(1)).stdout == "so far\n")
    assert "can't be suspended in its pack" in user.run("suspend", sweep.job(1), status=1).stderr


@pytest.mark.parametrize(
    ("place", "blow"),
    [
        ("ssh", "scancel {id}"),
        pytest.param("ssh", "scancel --full --signal=KILL {id}", marks=pytest.mark.long),
        pytest.param("condor", "condor_vacate_job {id}", marks=pytest.mark.long),
    ],
)
def test_when_a_pack_is_ended_the_finished_keep_their_results_and_the_unstarted_count_no_start(
    user, sites, place, blow
):
    one_pack(user, place)
    sweep = Sweep(user, place, 8, stay="2|3")
    sweep.await_start(2, 3)
    remote_id = eventually(lambda: user.job(sweep.job(2)).get("GridJobId")).split()[-1].partition("/")[0]
    sites.run(*blow.format(id=remote_id).split(), user="root")
    eventually(lambda: sweep.runs[2] == 2 or user.job(sweep.job(2))["JobStatus"] == 5, 300, pause=1)
    sweep.let_go()
    settled(user, sweep.cluster)
    user.run("release", sweep.cluster, status=None)
    ads = sweep.finish()
    assert sweep.runs == {proc: 2 if proc in (2, 3) else 1 for proc in range(8)}
    assert {ads[proc]["NumJobStarts"] for proc in (0, 1, 4, 5, 6, 7)} == {1}


def test_a_pack_starts_no_job_after_its_runtime(user):
    one_pack(user, "ssh", pack_runtime=1)
    sweep = Sweep(user, "ssh", 6, script="sleep 2")
    ads = sweep.finish()
    assert len({ad.get("GridgatePack") for ad in ads}) == 3 and {ad["NumJobStarts"] for ad in ads} == {1}
    assert sweep.runs == dict.fromkeys(range(6), 1)


def test_the_nodes_of_a_dag_share_packs(user):
    one_pack(user, "ssh")
    user.script("job.sh", "echo $1")
    user.write("job.sub", "executable = job.sh\narguments = $(JOB)\noutput = $(JOB).out\nqueue")
    user.write("work.dag", "".join(f"JOB n{number} job.sub\n" for number in range(6)))
    user.run("submit-dag", "work.dag", "--site", "ssh", "--pack", "--wait")
    assert [user.read(f"n{number}.out") for number in range(6)] == [f"n{number}\n" for number in range(6)]
    assert sum("GridgatePack" in ad for ad in user.jobs().values()) >= 5


def test_a_sweep_of_short_jobs_gets_one_hint(user):
    cluster = send(user, "slurm", "[ $1 -lt 6 ] || sleep 200", count=70)
    eventually(lambda: "With `submit --pack`" in user.run("q").stdout, pause=1)
    assert "--pack" not in user.run("q").stdout
    user.run("rm", cluster)
