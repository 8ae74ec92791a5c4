"""A login node that wants a one-time code, and allows two sessions on a connection. Its log is shared, so in turn."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import places
from tests.support.jobs import send, settled, stdout_of
from tests.support.user import GRIDGATE
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("mfa")


@pytest.fixture
def user(grid_user, sites):
    places.add(grid_user, sites, "mfa")
    return grid_user


@pytest.fixture
def logins(sites):
    """How many logins have been tried since the test began."""

    def count():
        return sites.run("cat", "/var/log/sshd-mfa.log", user="root").stdout.count("Partial publickey")

    before = count()
    return lambda: count() - before


@contextmanager
def own_connection(user, sites):
    """The user logs in as they always do, with a ControlPath in their SSH config. Gives that `ssh` command."""
    config = user.home.parent / "keys" / "mfa_config"
    config.write_text(
        f"{config.read_text()}  ControlMaster auto\n  ControlPersist 120\n  ControlPath {config.parent}/%r\n"
    )
    ssh, askpass = ["ssh", "-F", config], {"SSH_ASKPASS": sites.env["MFA_NEXT_CODE"], "SSH_ASKPASS_REQUIRE": "force"}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run([*ssh, "mfa", "true"], env=user.env | askpass, check=True, **quiet)
    try:
        yield [*ssh, "mfa"]
    finally:
        subprocess.run([*ssh, "-O", "exit", "mfa"], **quiet)


def test_after_a_refusal_nobody_tries_again_until_the_user_logs_in(user, sites, logins):
    cluster = send(user, "mfa", "echo in")
    for _ in range(2):
        eventually(lambda: "gridgate sites login mfa" in user.run("why", cluster).stdout)
        user.run("status", "-pool", "mfa", status=1)
        user.kill_agent()
    assert logins() == 1
    slowly = user.script("type-slowly", f"{GRIDGATE} q >&2; sleep 5; {sites.env['MFA_NEXT_CODE']}")
    user.env |= {"SSH_ASKPASS": str(slowly), "SSH_ASKPASS_REQUIRE": "force"}
    user.run("sites", "login", "mfa")
    assert (stdout_of(user, cluster), logins()) == ("in\n", 2)


def test_the_user_s_own_connection_is_used_while_they_take_one_of_its_two_sessions(user, sites, logins):
    with own_connection(user, sites) as ssh, subprocess.Popen([*ssh, "cat"], stdin=subprocess.PIPE):
        assert "FAILED" not in user.run("sites", "check", "mfa").stdout
        user.write("data", bytes(3_000_000))
        clusters = [send(user, "mfa", "cp data made.$1", "transfer_input_files = data", count=5) for _ in range(6)]
        assert [ad["JobStatus"] for cluster in clusters for ad in settled(user, cluster)] == [4] * 30
        user.await_idle()
        assert subprocess.run([*ssh, "true"], stdin=subprocess.DEVNULL).returncode == 0
    assert logins() == 1 and "WARNING" not in user.log
    assert Path(user.folder, "made.4").stat().st_size == 3_000_000
