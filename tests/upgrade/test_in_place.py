"""An installer replaces the files of a gridgate whose agent runs."""

import pytest

from tests.support.tally import Tally
from tests.support.waiting import eventually
from tests.upgrade.installs import TODAY, add_plugin_site


@pytest.fixture
def tally(user):
    user.write("closed")
    return Tally(user, None, "local")


@pytest.mark.packaging
def test_pip_upgrades_the_release_under_its_running_agent(tally, install, release_source):
    user = tally.user
    user.command = install.pip_install(release_source).command
    tally.submit(6)
    eventually(lambda: len(tally.runs) == 4)
    install.pip_install(TODAY)
    assert not (install.packages / "gateway" / "submission.py").exists()
    (user.folder / "closed").unlink()
    user.await_idle()
    tally.assert_each_ran_once(held=user.jobs())


def test_today_s_agent_restarts_by_itself_with_the_new_files(tally, install):
    user = tally.user
    user.command = install.copy_in(TODAY).command
    tally.submit(6)
    eventually(lambda: len(tally.runs) == 4)
    install.uninstall()
    (user.folder / "closed").unlink()
    eventually(lambda: "files have changed" in user.log)
    install.copy_in(TODAY)
    eventually(lambda: user.events("log").count(5) == 6)
    tally.assert_each_ran_once()


def test_only_a_job_that_was_held_for_want_of_the_old_agent_s_files_is_released(user, install, release, release_source):
    user.command = install.copy_in(release_source).command
    add_plugin_site(user, "hpc")
    user.submit("grid_resource = site hpc\nexecutable = /bin/sleep\narguments = 200\nqueue")
    user.submit("grid_resource = site hpc\nexecutable = /missing\ntransfer_executable = false\nqueue")
    own_fault = user.await_job(2, JobStatus=5)
    install.copy_in(TODAY)
    user.command = release.command  # another install stands for a job whose turn comes just now
    user.submit("grid_resource = site hpc\ncontainer_image = docker://a\nexecutable = /bin/true\nlog = log\nqueue")
    assert "translators/universes" in user.await_job(3, 30, JobStatus=5)["HoldReason"]
    user.command = install.command
    assert user.job(2) == own_fault
    eventually(lambda: user.events("log")[:4] == [0, 12, 13, 27])
    user.write(user.home / "agent.log")  # it has the old agent's traceback
