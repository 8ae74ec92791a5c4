"""A short pass at each site. `make test-production` runs the whole contract suite there."""

import pytest

from tests.support import places
from tests.support.jobs import hold_of, send, stdout_of


@pytest.mark.parametrize(
    "place",
    [
        pytest.param(
            place,
            marks=[pytest.mark.xdist_group(place), *[pytest.mark.long] * ("shared" in place or place == "sge-ssh")],
        )
        for place in places.PRODUCTION
    ],
)
def test_files_go_there_and_come_home(grid_user, sites, place):
    user = grid_user
    places.add(user, sites, place)
    if place == "mfa":
        places.log_in(user, sites, place)
    assert "FAILED" not in user.run("sites", "check", place).stdout
    user.write("data/in", "sent\n")
    user.write("log", "mine\n")
    commands = "transfer_input_files = data, log\nrequest_cpus = 2\nrequest_memory = 2200"
    script = 'cat data/in log; echo "$OMP_NUM_THREADS ${SLURM_CPUS_ON_NODE:-2} ${SLURM_MEM_PER_NODE:-2200}" >made'
    cluster = send(user, place, script, commands + '\n+Route = "Slurm"' * (place == "ce-slurm"))
    assert (stdout_of(user, cluster), user.read("made")) == ("sent\nmine\n", "2 2 2200\n")
    made = {path.name for path in user.folder.iterdir()} - {"data", "log", "job.sub", "run0.sh", "log.1", "out.1.0"}
    assert made == {"made"}


@pytest.mark.long
@pytest.mark.xdist_group("arc-condor")
def test_htcondor_behind_arc_tells_of_a_time_out(grid_user, sites):
    places.add(grid_user, sites, "arc-condor")
    assert hold_of(grid_user, send(grid_user, "arc-condor", "sleep 200", "batch_runtime = 5"))[0] == 47
