"""What a login shell sets for a batch system's commands, and a bare shell lacks."""

import re
import shlex
import threading
from collections.abc import Collection

from backends.transport.shell import Reply, Shell

NOT_FOUND = 127  # a shell's exit status for a missing program

_LIBRARIES = "LD_LIBRARY_PATH"
# Through a file, since whatever the profile leaves running would keep a pipe open.
_READ = """
export GRIDGATE_FILE="$(mktemp)"
timeout -k 1 30 bash -lc 'env -0 >|"$GRIDGATE_FILE"' </dev/null >/dev/null 2>&1
cat "$GRIDGATE_FILE"; rm -f "$GRIDGATE_FILE"
"""


class LoginProfile:
    """It is read once, and again only when a command fails for want of it."""

    def __init__(self, shell: Shell, config_variables: Collection[str], unconfigured: str, *, at_once: bool) -> None:
        """`unconfigured` is a pattern for what the commands say without their variables."""
        self._shell = shell
        self._names = config_variables
        self._unconfigured = unconfigured
        self._variables: dict[str, str] | None = None if at_once else {}
        self._needs_libraries = False  # jobs inherit them, so they are set only if need be
        self._reading = threading.Lock()

    def lines(self, program: str) -> str:
        """Shell lines after which the program is found and configured as in a login."""
        with self._reading:
            variables = self._variables = self._read() if self._variables is None else self._variables
        names = [*self._names, *[_LIBRARIES] * self._needs_libraries]
        lines = [f"export {name}={shlex.quote(variables[name])}\n" for name in names if variables.get(name)]
        if path := variables.get("PATH"):
            lines.append(f"command -v {program} >/dev/null || PATH=$PATH:{shlex.quote(path)}\n")
        return "".join(lines)

    def was_missed(self, reply: Reply) -> bool:
        """Whether the command could not even start. If so, the profile is read anew."""
        unconfigured = reply.status and self._unconfigured and re.search(self._unconfigured, reply.err)
        if reply.status != NOT_FOUND and not unconfigured:
            return False
        with self._reading:
            self._needs_libraries |= "error while loading shared libraries" in reply.err
            self._variables = self._read()
        return True

    def _read(self) -> dict[str, str]:
        pairs = (entry.partition("=")[::2] for entry in self._shell.run(_READ).out.split("\0"))
        return {name: value for name, value in pairs if name in ("PATH", _LIBRARIES, *self._names)}
