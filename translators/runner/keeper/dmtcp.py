"""DMTCP's commands, and which programs they can take."""

import glob
import os
import re
import shutil
import stat
import struct
import subprocess
from contextlib import suppress
from typing import Dict, List, Mapping, Optional, Sequence

from .gate import HOST, Gate
from .tree import Process, die_with_parent, open_files

_OLDEST = (4, 2)  # the gate knows this version's messages
_LISTENER = 821  # the coordinator takes a socket that is open under this number, and then makes none
_PATIENCE = 20  # seconds for a command
_INTERPRETER = 3  # the type of the ELF header that only a dynamic program has
_O_TMPFILE = 0o20000000  # conda's older Pythons lack the name
_LOST_AT_RESTART = re.compile(r"/memfd:|anon_inode:(?!\[(eventpoll|eventfd|signalfd)\])")
_NOT_THE_JOB_S = ("DMTCP_CHECKPOINT_INTERVAL", "DMTCP_FORKED_CHECKPOINT", "DMTCP_PATH_MAPPING")


class UnusableError(Exception):
    """Why there can be no checkpoint, or no restart."""


class Dmtcp:
    def __init__(self, folder: str, own: str, images: str, environ: Mapping[str, str]) -> None:
        """Raises UnusableError. With no `folder`, its commands are on the PATH. `own` is a folder for its files."""
        launch = shutil.which("dmtcp_launch", path=folder or environ.get("PATH", ""))
        if not launch and folder:
            raise UnusableError("the node has no dmtcp_launch in %s; set `dmtcp` to the folder that holds it" % folder)
        if not launch:
            raise UnusableError("the node has no dmtcp_launch; put it on the job's PATH, or set the site's `dmtcp`")
        self._bin = os.path.dirname(os.path.abspath(launch))
        self._own, self._images, self._log = own, images, own + "/log"
        self._environ = {name: value for name, value in environ.items() if name not in _NOT_THE_JOB_S}
        check_version(launch, self._output_of("dmtcp_launch", "--version") or "")

    def start_coordinator(self, gate: Gate) -> int:
        """Returns its pid. It is told the gate's port, so that one which ignored our socket could bind nothing."""
        self._address = ["--coord-host", HOST, "--coord-port", str(gate.port)]
        self._for_commands = ["--coord-host", HOST, "--coord-port", str(gate.command_port)]
        command = [self._bin + "/dmtcp_coordinator", "-q", "-q", "--coord-port", str(gate.port)]
        os.dup2(gate.back.fileno(), _LISTENER)
        try:
            self._coordinator = subprocess.Popen(
                [*command, "--ckptdir", self._own, "--stale-timeout", "-1"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**self._helper_environ(), "JALIB_STDERR_PATH": self._log},
                pass_fds=[_LISTENER],
                preexec_fn=die_with_parent,
            )
        finally:
            os.close(_LISTENER)
        return self._coordinator.pid

    def stop_coordinator(self) -> None:
        self._coordinator.kill()

    def launch(self, command: Sequence[str]) -> List[str]:
        options = ["--join-coordinator", "--no-gzip", "--ckptdir", self._images]
        return [self._bin + "/dmtcp_launch", *self._address, *options, *command]

    def restart(self) -> List[str]:
        return [self._bin + "/dmtcp_restart", *self._address, "--join-coordinator", *self.images(".dmtcp")]

    def environment(self, moves: Mapping[str, str]) -> Dict[str, str]:
        """`moves` has the present path of each folder that the program knew by another."""
        return {
            "DMTCP_PATH_MAPPING": ";".join(map(":".join, moves.items())),  # a restart sees only the first variable
            **self._environ,
            "DMTCP_QUIET": "2",
            "JALIB_STDERR_PATH": self._log,
            "DMTCP_TMPDIR": self._own,
            "DMTCP_SKIP_TRUNCATE_FILE_AT_RESTART": "1",  # the keeper puts the files back
        }

    def ask_for_images(self) -> bool:
        """Returns whether the coordinator has begun a checkpoint."""
        return self._output_of("dmtcp_command", *self._for_commands, "--checkpoint") is not None

    def sees_all_running(self) -> bool:
        return "RUNNING=yes" in (self._output_of("dmtcp_command", *self._for_commands, "--status") or "")

    def images(self, ending: str = ".dmtcp.temp") -> List[str]:
        """While the gate holds the job, they still have their temporary names."""
        return sorted(glob.glob(glob.escape(self._images) + "/*" + ending))

    def complaint(self) -> str:
        """DMTCP's first error, on one line. It ends the process in which it meets one."""
        with suppress(OSError), open(self._log, errors="replace") as log:
            found = re.search(r", Error\] (.*?)(Terminating|\Z)", log.read(), re.DOTALL)
            return " ".join(found.group(1).split())[:300] if found else ""
        return ""

    def _helper_environ(self) -> Dict[str, str]:
        others = {name: value for name, value in self._environ.items() if not name.startswith("DMTCP_")}
        return {**others, "DMTCP_TMPDIR": self._own, "DMTCP_QUIET": "2"}  # or each fork would be logged

    def _output_of(self, tool: str, *arguments: str) -> Optional[str]:
        """None if the tool fails."""
        try:
            output = subprocess.check_output(
                [self._bin + "/" + tool, *arguments],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=self._helper_environ(),
                timeout=_PATIENCE,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        return output.decode(errors="replace")


def check_version(launch: str, answer: str) -> None:
    """Raises UnusableError unless this answer to `--version` is that of a DMTCP which the keeper can use."""
    version = re.search(r"\(DMTCP\) (\d+)\.(\d+)", answer)
    if not version or tuple(map(int, version.groups())) < _OLDEST:
        raise UnusableError("%s does not start, or is older than DMTCP %d.%d" % (launch, *_OLDEST))


def check_program(path: str) -> None:
    """Raises UnusableError for a program that DMTCP's library can't be loaded into, and OSError."""
    if not os.access(path, os.X_OK) or not os.path.isfile(path):
        raise UnusableError("the program can't be executed")
    if os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID):
        raise UnusableError("the program is setuid or setgid")
    with open(path, "rb") as file:
        header = file.read(256)
        interpreter = re.match(rb"#![ \t]*(/[^ \t\n\0]*)", header)
        if interpreter and not os.path.samefile(interpreter.group(1), path):
            check_program(os.fsdecode(interpreter.group(1)))
            return
        if not header.startswith(b"\x7fELF\x02") or len(header) < 64:
            raise UnusableError("the program is neither a script nor a 64-bit binary")
        start, size, count = struct.unpack_from("=32xQ14xHH", header)
        file.seek(min(start, 1 << 40))
        table = file.read(size * count)
    if all(table[at * size :][:4] != struct.pack("=I", _INTERPRETER) for at in range(count)):
        raise UnusableError("the program is linked statically; link it without -static")


def check_process(process: Process) -> None:
    """Raises UnusableError for one that a checkpoint would wait for, or could not restart, and OSError."""
    with open("/proc/%d/maps" % process.pid, "rb") as maps:
        if b"/libdmtcp.so" not in maps.read():
            raise UnusableError("DMTCP is not in the process %s, which may be linked statically" % process.name)
    for file in open_files(process.pid):
        if file.flags & _O_TMPFILE or _LOST_AT_RESTART.match(file.path):
            raise UnusableError("the process %s has %s open, which DMTCP can't restore" % (process.name, file.path))
