"""The files and commands that one statement names, read as far as the context allows."""

import os

from translators.errors import InputError
from translators.htcondor.read.lines import Line
from translators.reading import ReadContext
from translators.reasons import Cause
from translators.text import read_text


class Sources:
    def __init__(self, context: ReadContext, line: Line) -> None:
        self._context = context
        self._line = line
        self.cwd = context.cwd
        self.skipped = ""  # why something was not read

    def warn(self, message: str) -> None:
        self._context.warn(self._line.warning(message))

    def may_read(self, what: str) -> bool:
        if not self._context.read_files:
            self._skip(f"`{what}` needs files, and none are read here; put what it gives in the text itself")
        return self._context.read_files

    def exists(self, name: str) -> bool:
        return self._context.read_files and os.path.exists(os.path.join(self.cwd, name))

    def file(self, name: str) -> str | None:
        if not self.may_read(name):
            return None
        try:
            return read_text(os.path.join(self.cwd, name))
        except InputError as error:
            raise InputError(f"{name}: {error.cause}") from None

    def output(self, command: str) -> str | None:
        if self._context.run_command:
            return self._context.run_command(command.strip())
        cure = "save its output in a file to use it here" if self._context.read_files else "put its output in the text"
        self._skip(f"the command `{command.strip()}` is run only by `submit`; {cure}")
        return None

    def items(self, source: str) -> list[str] | None:
        """The lines of a file, of standard input for `-`, or of a command's output for `command |`."""
        if source.endswith("|"):
            text = self.output(source[:-1])
        else:
            text = self.file("/dev/stdin" if source == "-" else source)
        if text is None:
            return None
        items = [item for line in text.split("\n") if (item := line.strip())]
        if any(item.startswith("#") for item in items):
            self.warn(f"a line of {source} starts with #, and makes a job like any other; item files have no comments")
        return items

    def _skip(self, reason: str) -> None:
        self.skipped = reason
        self._context.warn(self._line.warning(reason, Cause.DROPPED))
