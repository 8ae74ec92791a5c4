"""A home folder that several login nodes share, or that is on AFS or NFS."""

import fcntl
import os
import signal
import struct
import subprocess
from contextlib import contextmanager

import pytest

from gateway import Gateway
from gateway.store import agent_lock
from gateway.store.home import Home
from tests.support import places
from tests.support.waiting import eventually
from translators.errors import GridgateError

JOB = "executable = /bin/echo\narguments = ran\noutput = out\nqueue"


def patch(user, code):
    """Run `code` at the start of each of the user's Python processes."""
    user.env["PYTHONPATH"] = str(user.write(user.home.parent / "patches" / "sitecustomize.py", code).parent)


def test_the_agent_works_where_there_are_no_named_pipes(user):
    patch(
        user, "import os\ndef refuse(*_):\n    raise PermissionError(1, 'Operation not permitted')\nos.mkfifo = refuse"
    )
    first = user.submit("executable = /bin/sleep\narguments = 200\nqueue")
    user.await_job(first, JobStatus=2)
    user.wait(user.submit(JOB), seconds=30)
    assert user.read("out") == "ran\n" and (user.home / "agent.wake").is_file()


@pytest.mark.parametrize("error", ["OSError(5, 'Input/output error', 'somewhere')", "KeyError('somewhere')"])
def test_an_agent_that_keeps_failing_shows_until_it_works(user, error):
    broken = user.write("broken")
    code = f"def eventfd(*a, real=os.eventfd):\n    if os.path.exists({str(broken)!r}):\n        raise {error}"
    patch(user, f"import os\n{code}\n    return real(*a)\nos.eventfd = eventfd")
    job = user.submit(JOB)
    for verb in (["q"], ["why", job], ["agent", "status"]):
        said = eventually(lambda verb=verb: "keeps failing" in (text := user.run(*verb).stdout) and text, pause=0.3)
        assert "somewhere" in said
    broken.unlink()
    user.wait(job)
    user.await_idle()
    assert "not running" in user.run("agent", "status").stdout
    (user.home / "agent.log").unlink()


@contextmanager
def foreign_lock(home):
    """The kernel gives such a lock's holder as -1, as NFS does for another host's."""
    with open(agent_lock.lock_file(home), "a") as lock:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        yield


@pytest.mark.parametrize("pid", [-1, -7, 0])
def test_no_pid_below_1_is_signalled(user, monkeypatch, pid):
    signalled = []
    monkeypatch.setattr(os, "kill", lambda *arguments: signalled.append(arguments))
    monkeypatch.setattr(agent_lock, "_holder", lambda home: pid)
    gate = Gateway(user.home)
    for act in (gate.stop_agent, gate.start_agent, lambda: agent_lock.no_agent(Home.find(user.home)).__enter__()):
        with pytest.raises(GridgateError, match=r"another host.*--take-over"):
            act()
    assert (signalled, gate.agent().pid, gate.agent().stopped) == ([], None, False)


def test_a_take_over_replaces_another_host_s_lock(user):
    with foreign_lock(Home.find(user.home)):
        job = user.submit(JOB)
        assert "--take-over" in user.run("q").stdout and "--take-over" in user.run("why", job).stdout
        user.run("agent", "start", "--take-over")
        user.wait(job)
    assert user.read("out") == "ran\n"


def test_an_agent_leaves_once_its_lock_is_replaced(user):
    user.submit("executable = /bin/sleep\narguments = 200\nqueue")
    pid = eventually(lambda: user.agent_pid)
    agent_lock.lock_file(Home.find(user.home)).unlink()
    eventually(lambda: "taken over" in user.log)
    user.run("q")
    assert user.agent_pid not in (None, pid)


def test_without_ssh_a_command_says_which_node_to_use(user):
    (user.home / "host").write_text("node7\n")
    user.script("bin/ssh", "echo 'Permission denied (hostbased).' >&2; exit 255")
    user.env["PATH"] = f"{user.folder}/bin:{user.env['PATH']}"
    said = user.run("q", status=1).stderr
    assert "in use on the host node7. Run gridgate there" in said and "Permission denied" in said
    assert "#SBATCH" in user.run("translate", user.write("job.sub", JOB), "--to", "slurm").stdout
    assert not list(user.home.glob("forwarded*"))


class OtherNodeUser(places.LoginNodeUser):
    """On a host with a name of its own, from which the login node is reached under its name."""

    is_away = False

    def command(self, *words):
        command = super().command(*words)
        rename = ["unshare", "--uts", "sh", "-c", 'hostname other && exec "$@"', "-"]
        return [*rename, *command] if self.is_away else command


@pytest.fixture
def roaming(sites, scratch, login_node_program):
    user = places.connect(OtherNodeUser(scratch, login_node_program, sites.run("id", "-u").stdout.strip()), sites)
    config = scratch / "keys" / "ssh_config"
    config.write_text(config.read_text().replace("Host login", "Host *"))
    user.script("bin/ssh", f'exec /usr/bin/ssh -F {config} "$@"')
    user.env["PATH"] = f"{user.folder}/bin:{user.env['PATH']}"
    user.await_job(user.submit("executable = /bin/sleep\narguments = 200\nqueue"), JobStatus=2)
    user.is_away = True
    yield user
    user.is_away = False
    user.run("rm", "-all", status=None)
    user.run("wait")
    user.run("agent", "stop")


@pytest.mark.sites
def test_commands_on_another_node_run_on_the_agent_s(roaming):
    user, here = roaming, os.uname().nodename
    user.env["SECRET"] = 'it\'s $a "secret"'
    user.script("run.sh", 'echo "$SECRET"; hostname')
    user.wait(user.submit("executable = run.sh\ngetenv = SECRET\noutput = out\nuniverse = local\nqueue"))
    assert user.read("out") == f"{user.env['SECRET']}\n{here}\n"
    assert "1 job(s) submitted" in user.run("submit", input="executable = /bin/true\nhold = true\nqueue").stdout
    assert user.run("q", "-af", "ClusterId", "-constraint", 'Cmd == "/bin/true"').stdout == "3\n"
    assert "99" in user.run("why", "99", status=1).stderr
    for words in (["q"], ["submit", "job.sub"], ["submit", "-file", "job.sub"]):
        loop = ["sh", "-c", '"$@" >/dev/null; cat', "-", *user.command(*words)]
        done = subprocess.run(loop, input="unread", cwd=user.folder, env=user.env, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("unread", "")
    waiting = ["pgrep", "-f", f"cli.forwarded {user.home}"]
    with user.start("wait", 1, stdin=subprocess.DEVNULL, start_new_session=True) as interrupted:
        eventually(lambda: subprocess.run(waiting, capture_output=True).stdout)
        os.killpg(interrupted.pid, signal.SIGTERM)
    eventually(lambda: not subprocess.run(waiting, capture_output=True).stdout, timeout=20)
    user.env["INVOCATION_ID"] = "of a systemd unit"
    assert "in use on the host" in user.run("agent", "stop", status=1).stderr
    assert (user.home / "host").read_text().strip() == here and not list(user.home.glob("forwarded*"))
