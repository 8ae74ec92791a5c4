"""A job's commands as the rules read them."""

import posixpath
import re
from collections.abc import Callable
from typing import TypeAlias

from translators.ad import Value
from translators.errors import InputError
from translators.htcondor.read.macros import Macros
from translators.job import FateKind, url_scheme
from translators.reading import ReadContext

Attributes: TypeAlias = dict[str, Value]
Rule: TypeAlias = Callable[["Settings"], Attributes]


class Settings:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self.macros = Macros(context)
        self.spellings: dict[str, str] = {}  # the name under which the file sets each canonical command
        self.last = ""  # the command that an error is about
        self.verdicts: dict[str, tuple[FateKind, str]] = {}
        self.warnings: dict[str, str] = {}

    def __getitem__(self, command: str) -> str:
        """A command's value with macros expanded. An empty one counts as not set."""
        macros = self.macros
        key = self.spellings.get(command, command)
        macros.touched.add(command)
        macros.touched.add(key)
        text = macros.values.get(key)
        if not text:
            return ""
        self.last = key
        return macros.expand(text).strip()

    def error(self, command: str, cause: str) -> InputError:
        self.last = self.spellings.get(command, command)
        return InputError(cause)

    def judge(self, command: str, fate: FateKind, reason: str) -> None:
        self.verdicts[self.spellings.get(command, command)] = (fate, reason)

    def warn(self, command: str, message: str) -> None:
        self.warnings[self.spellings.get(command, command)] = message

    def iwd(self) -> str:
        folder = self["initialdir"]
        return full_path(self.context.cwd, folder) if folder else self.context.cwd


def full_path(folder: str, name: str) -> str:
    if ":" in name and url_scheme(name):
        return name
    path = posixpath.join(folder, name)
    return re.sub("//+", "/", path) if "//" in path else path
