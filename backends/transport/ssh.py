"""A shell on a login node, through the system's OpenSSH and one shared connection."""

import fcntl
import hashlib
import math
import os
import re
import shlex
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from backends.base import CheckStep, CredentialError, TransientError
from backends.credentials.files import make_private_folder
from backends.transport.sessions import Sessions
from backends.transport.shell import BOOTSTRAP, CutShortError, Reply, Stream, exchange, for_printf, last_lines

IDLE_SECONDS = 300
LOGIN_SECONDS = 60
SESSION_SECONDS = 30  # how long a command waits for the server to allow another session
SOCKETS = "/tmp"  # short, local, and the same whatever a process's variables say

_ALWAYS = (
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "RequestTTY=no",
)
_UNATTENDED = ("BatchMode=yes", "StrictHostKeyChecking=yes", "LogLevel=ERROR")
# Denied a session, ssh would log in anew, and a site counts each such failure.
_SHARING = ("ControlMaster=no", "ProxyCommand=false", *_UNATTENDED)
_FILE_OPTIONS = ("identityfile", "certificatefile", "userknownhostsfile")
_UNSAFE_IN_A_WORD = re.compile(rb"[^\w /=.,:-]")
_STEPS = {"reach": "answers", "trust": "has a known host key", "login": "lets us in"}


class LoginError(TransientError):
    def __init__(self, step: CheckStep) -> None:
        super().__init__(f"{step.detail}. {step.cure}")
        self.step = step


class RefusedLoginError(LoginError, CredentialError):
    pass


class SshShell:
    """Uses a connection that a person opened where there is one. Else it opens its own, and only that it closes.

    A login that only a person can mend is not tried again until one does something, or `refusal_seconds` have passed.
    """

    def __init__(
        self,
        site_name: str,
        host: str,
        port: str = "",
        config: str = "",
        agent_socket: str = "",
        *,
        refusal_seconds: float = math.inf,
    ) -> None:
        self._host = host
        self._ssh = ["ssh", *(["-F", config] if config else []), *(["-p", port] if port else [])]
        self._login_command = f"`gridgate sites login {shlex.quote(site_name)}`"
        self._environ = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}  # BatchMode does not reach a jump host
        if agent_socket:
            self._environ["SSH_AUTH_SOCK"] = agent_socket
        self._folder = f"{SOCKETS}/gridgate-ssh-{os.geteuid()}"
        self._persons = f"{self._folder}/{hashlib.sha256(repr((host, port, config)).encode()).hexdigest()[:20]}"
        self._own = f"{self._persons}.auto"
        self._refusal = Path(f"{self._persons}.refused")
        self._refusal_seconds = refusal_seconds
        self._live = ""  # the socket that was last in use
        self._opened = False
        self._opening = threading.Lock()
        self._sessions = Sessions()

    def run(self, script: str, send: Stream | None = None, receive: Stream | None = None) -> Reply:
        deadline, pause = None, 0.05
        while True:
            command = [*self._command(self._connect(), *_SHARING), f"/bin/sh -c '{BOOTSTRAP}'"]
            with self._sessions.one():
                try:
                    return exchange(command, script, send, receive, env=self._environ)
                except CutShortError as error:
                    if "Session open refused by peer" not in str(error):
                        raise CutShortError(
                            f"the SSH connection to {self._host} dropped ({error}). "
                            f"If logging in needs a password or a code, run {self._login_command}."
                        ) from None
                    self._sessions.refused()
            deadline = deadline or time.monotonic() + SESSION_SECONDS
            if time.monotonic() > deadline:
                raise TransientError(f"{self._host} allows no more sessions on the SSH connection. End one of yours.")
            time.sleep(pause)
            pause = min(pause * 2, 5)

    def attend(self, script: str, terminal: bool, *, stdin: bool = True) -> int:
        """Run with the user's own streams. The script is spelt so that any login shell passes it on unchanged."""
        options = (*_SHARING, f"RequestTTY={'force' if terminal else 'no'}")
        ssh = self._command(self._connect(), *options)
        spelt = for_printf(os.fsencode(script), _UNSAFE_IN_A_WORD).decode()
        command = [*ssh, f"""/bin/sh -c 'eval "$(printf %b "$0")"' '{spelt}'"""]
        return subprocess.call(command, env=self._environ, stdin=None if stdin else subprocess.DEVNULL)

    def interactive_login(self) -> int:
        self._make_folder()
        if _is_listening(self._options().get("controlpath", [""])[0]):
            return 0
        command = self._command(self._persons, "ControlMaster=auto", "ControlPersist=yes", "StrictHostKeyChecking=ask")
        try:
            status = subprocess.run([*command, "true"], stdout=subprocess.DEVNULL).returncode
        except OSError as error:
            raise self._no_client(error) from None
        if not status:  # not before, or the agent would try while the user types
            self._refusal.unlink(missing_ok=True)
        return status

    def check(self) -> Iterator[CheckStep]:
        failed = None
        try:
            self._connect(again=True)
        except LoginError as error:
            failed = error.step
        for name, detail in _STEPS.items():
            if failed and failed.name == name:
                yield failed
                return
            yield CheckStep(name, True, f"{self._host} {detail}")

    def close(self) -> None:
        if self._opened:
            self._opened = False
            # `stop` lets the sessions of other processes finish.
            with suppress(OSError, subprocess.TimeoutExpired):
                command = [*self._ssh, "-S", self._own, "-O", "stop", "--", self._host]
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)

    def _command(self, control: str, *options: str) -> list[str]:
        return [
            *self._ssh,
            "-S",
            control.replace("%", "%%"),
            *(f"-o{option}" for option in (*options, *_ALWAYS)),
            "--",
            self._host,
        ]

    def _connect(self, *, again: bool = False) -> str:
        """The socket of a live connection. With `again`, an earlier refusal does not count."""
        with self._opening:
            self._make_folder()
            live = next(filter(_is_listening, (self._persons, self._live, self._own)), "")
            self._live = live or self._in_turn(again)
            return self._live

    def _in_turn(self, again: bool) -> str:
        """A command and the agent may both want to log in, and the second must learn of the first's refusal."""
        with ExitStack() as stack:
            with suppress(OSError):  # a full /tmp must not keep us out
                fcntl.flock(stack.enter_context(open(f"{self._persons}.lock", "a")), fcntl.LOCK_EX)
            return self._own if _is_listening(self._own) else self._find_or_open(again)

    def _find_or_open(self, again: bool) -> str:
        options = self._options()
        if _is_listening(users := options.get("controlpath", [""])[0]):
            return users
        circumstances = _circumstances(options, self._environ.get("SSH_AUTH_SOCK", ""))
        if not again and (said := self._earlier_refusal(circumstances)):
            raise self._diagnose(said)
        said = self._log_in()
        with suppress(OSError):
            self._refusal.unlink(missing_ok=True)
            if said and self._diagnose(said).step.name != "reach":
                self._refusal.write_text(f"{circumstances}\n{said}")
        if said:
            raise self._diagnose(said)
        self._opened = True
        return self._own

    def _earlier_refusal(self, circumstances: str) -> str:
        """What ssh said then. It is kept in a file, so that a new agent does not try again either."""
        with suppress(OSError):
            then, _, said = self._refusal.read_text().partition("\n")
            if then == circumstances and time.time() - self._refusal.stat().st_mtime < self._refusal_seconds:
                return said
        return ""

    def _log_in(self) -> str:
        """Open our own connection. Returns what ssh said if that failed."""
        command = self._command(self._own, "ControlMaster=auto", f"ControlPersist={IDLE_SECONDS}", *_UNATTENDED)
        try:
            with tempfile.TemporaryFile() as errors:  # a pipe would be held open by the connection
                done = subprocess.run(
                    [*command, "true"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    env=self._environ,
                    start_new_session=True,
                    timeout=LOGIN_SECONDS,
                )
                errors.seek(0)
                return (errors.read().decode(errors="replace") or "ssh failed") if done.returncode == 255 else ""
        except subprocess.TimeoutExpired:
            return f"no answer for {LOGIN_SECONDS} s"
        except OSError as error:
            raise self._no_client(error) from None

    def _options(self) -> dict[str, list[str]]:
        """The user's own SSH settings for the host. Asking contacts nobody."""
        options: dict[str, list[str]] = {}
        with suppress(OSError, subprocess.TimeoutExpired):
            command = [*self._ssh, "-G", "--", self._host]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=self._environ, timeout=10)
            for line in os.fsdecode(done.stdout).splitlines():
                name, _, value = line.partition(" ")
                options.setdefault(name, []).append(value)
        return options

    def _make_folder(self) -> None:
        try:
            is_private = make_private_folder(self._folder)
        except OSError as error:
            detail = f"can't make {self._folder}: {error.strerror}"
            raise LoginError(CheckStep("reach", False, detail, f"Make room in {SOCKETS}.")) from None
        if not is_private:
            raise LoginError(
                CheckStep("reach", False, f"{self._folder} is not a private folder of yours", "Remove it.")
            )

    def _no_client(self, error: OSError) -> LoginError:
        return LoginError(CheckStep("reach", False, f"can't run ssh: {error.strerror}", "Install the OpenSSH client."))

    def _diagnose(self, said: str) -> LoginError:
        detail = f"no SSH connection to {self._host}: {last_lines(said, 2).rstrip('.')}"
        if "IDENTIFICATION HAS CHANGED" in said:
            cure = "Ask the site whether its host key changed. If so, remove the old one with `ssh-keygen -R HOST`."
            return LoginError(CheckStep("trust", False, detail, cure))
        if "Host key verification failed" in said:
            cure = f"The host key is unknown: run {self._login_command} and compare it with the site's fingerprint."
            return LoginError(CheckStep("trust", False, detail, cure))
        if "Permission denied (" in said or "authentication failures" in said:
            cure = (
                f"Check the user name and key, and run {self._login_command}, which also asks for a password or a "
                "code. Until then no login is tried."
            )
            return RefusedLoginError(CheckStep("login", False, detail, cure))
        cure = (
            "Check the host name, the port, `ssh_config` and the network. "
            f"If logging in needs a password or a code, run {self._login_command}."
        )
        return LoginError(CheckStep("reach", False, detail, cure))


def _is_listening(path: str) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(5)
        return bool(path) and probe.connect_ex(path) == 0
    return False


def _circumstances(options: Mapping[str, list[str]], agent_socket: str) -> str:
    """A digest that changes when the user changes their SSH settings, keys or known hosts."""
    stamps = []
    for value in (value for name in _FILE_OPTIONS for value in options.get(name, ())):
        for path in {value, *value.split()}:
            with suppress(OSError):
                stamps.append(os.stat(os.path.expanduser(path)).st_mtime_ns)
    return hashlib.sha256(ascii((options, sorted(stamps), agent_socket)).encode()).hexdigest()
