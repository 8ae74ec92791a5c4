"""A shell on a login node, through the system's OpenSSH and one shared connection."""

import hashlib
import os
import re
import shlex
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress

from backends.base import CheckStep, CredentialError, TransientError
from backends.credentials.files import make_private_folder
from backends.transport.shell import BOOTSTRAP, CutShortError, Reply, Stream, exchange, for_printf, last_lines

MAX_SESSIONS = 4  # sshd allows 10 on one connection, and a person may want some
IDLE_SECONDS = 300
LOGIN_SECONDS = 60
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
_UNATTENDED = ("BatchMode=yes", "StrictHostKeyChecking=yes")
_UNSAFE_IN_A_WORD = re.compile(rb"[^\w /=.,:-]")
_STEPS = {"reach": "answers", "trust": "has a known host key", "login": "lets us in"}


class LoginError(TransientError):
    def __init__(self, step: CheckStep) -> None:
        super().__init__(f"{step.detail}. {step.cure}")
        self.step = step


class RefusedLoginError(LoginError, CredentialError):
    pass


class SshShell:
    """Uses the connection that a person opened where there is one. Else it opens its own, and only that it closes."""

    def __init__(self, site_name: str, host: str, port: str = "", config: str = "", agent_socket: str = "") -> None:
        self._host = host
        self._ssh = ["ssh", *(["-F", config] if config else []), *(["-p", port] if port else [])]
        self._login_command = f"`gridgate sites login {shlex.quote(site_name)}`"
        self._environ = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}  # BatchMode does not reach a jump host
        if agent_socket:
            self._environ["SSH_AUTH_SOCK"] = agent_socket
        self._folder = f"{SOCKETS}/gridgate-ssh-{os.geteuid()}"
        self._persons = f"{self._folder}/{hashlib.sha256(repr((host, port, config)).encode()).hexdigest()[:20]}"
        self._own = f"{self._persons}.auto"
        self._opened = False
        self._opening = threading.Lock()
        self._sessions = threading.Semaphore(MAX_SESSIONS)

    def run(self, script: str, send: Stream | None = None, receive: Stream | None = None) -> Reply:
        control = self._connect()
        command = [*self._command(control, "ControlMaster=no", *_UNATTENDED), f"/bin/sh -c '{BOOTSTRAP}'"]
        try:
            with self._sessions:
                return exchange(command, script, send, receive, env=self._environ)
        except CutShortError as error:
            raise CutShortError(
                f"the SSH connection to {self._host} dropped ({error}). "
                f"If logging in needs a password or a code, run {self._login_command}."
            ) from None

    def attend(self, script: str, terminal: bool) -> int:
        """Run with the user's own streams. The script is spelt so that any login shell passes it on unchanged."""
        options = ("ControlMaster=no", *_UNATTENDED, "LogLevel=ERROR", f"RequestTTY={'force' if terminal else 'no'}")
        ssh = self._command(self._connect(), *options)
        spelt = for_printf(os.fsencode(script), _UNSAFE_IN_A_WORD).decode()
        return subprocess.call([*ssh, f"""/bin/sh -c 'eval "$(printf %b "$0")"' '{spelt}'"""], env=self._environ)

    def interactive_login(self) -> int:
        self._make_folder()
        command = self._command(self._persons, "ControlMaster=auto", "ControlPersist=yes", "StrictHostKeyChecking=ask")
        try:
            return subprocess.run([*command, "true"], stdout=subprocess.DEVNULL).returncode
        except OSError as error:
            raise self._no_client(error) from None

    def check(self) -> Iterator[CheckStep]:
        failed = None
        try:
            self._connect()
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
        return [*self._ssh, "-S", control, *(f"-o{option}" for option in (*options, *_ALWAYS)), "--", self._host]

    def _connect(self) -> str:
        """The socket of a live connection."""
        with self._opening:
            self._make_folder()
            if control := next(filter(_is_listening, (self._persons, self._own)), None):
                return control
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
                    if done.returncode == 255:
                        raise self._diagnose(errors.read().decode(errors="replace"))
            except subprocess.TimeoutExpired:
                raise self._diagnose(f"no answer for {LOGIN_SECONDS} s") from None
            except OSError as error:
                raise self._no_client(error) from None
            self._opened = True
            return self._own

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
            cure = f"Check the user name and key, or run {self._login_command} to give a password or a code."
            return RefusedLoginError(CheckStep("login", False, detail, cure))
        cure = (
            "Check the host name, the port, `ssh_config` and the network. "
            f"If logging in needs a password or a code, run {self._login_command}."
        )
        return LoginError(CheckStep("reach", False, detail, cure))


def _is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(5)
        return probe.connect_ex(path) == 0
