"""What each assignment means, and the fate of those that mean nothing to a writer."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from translators.classad import known
from translators.htcondor.read.lines import Assignment
from translators.htcondor.read.macros import names_in
from translators.job import MASK, Command, FateKind
from translators.reasons import Cause, Reason

MAX_SUGGESTIONS = 200  # each takes a millisecond
_MOST_REPEATED = 100  # lines; beyond that, a mere macro is listed only with the next queue statement

_SECRET = re.compile(r"password|passwd|passphrase|secret(?!.*file)", re.IGNORECASE)
_AS_MACRO = "a macro, expanded where it is used"


@dataclass
class Usage:
    """The names that a file reads as macros, anywhere in it."""

    names: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)

    def add(self, text: str, secret: bool = False) -> None:
        if "$" in text:
            self.names.update(names_in(text))
            self.secrets.update(names_in(text) if secret else ())

    def __contains__(self, key: str) -> bool:
        return key in self.names or any(f"{key[:end]}*" in self.names for end in range(min(len(key), 80) + 1))


def masked(setting: Assignment, usage: Usage) -> str:
    return MASK if _SECRET.search(setting.name) or setting.key in usage.secrets else setting.value


def meaning(key: str) -> tuple[str, ...]:
    if key.startswith("my."):
        return (known.command_for(key.removeprefix("my.")),)
    name = known.canonical(key)
    return known.PART_OF.get(name) or ((name,) if known.lookup(name) else ())


class Accounts:
    """The Commands of a file's assignments, kept up to date from one `queue` statement to the next."""

    def __init__(self, usage: Usage, warn: Callable[[Reason], None]) -> None:
        self._usage = usage
        self._warn = warn
        self._current: dict[str, Command] = {}
        self._unqueued: dict[str, Assignment] = {}
        self._once: list[Command] = []
        self._includes: dict[Command, None] = {}
        self._suggestions = 0

    def assign(self, setting: Assignment) -> None:
        key = setting.key
        if earlier := self._unqueued.get(key):
            self._once.append(self._overridden(self._current[key], earlier, setting))
        self._unqueued[key] = setting
        self._current.pop(key, None)
        self._current[key] = self._command(setting)

    def add(self, commands: Iterable[Command]) -> None:
        for command in commands:
            if command.name in ("include", "use"):
                self._includes[command] = None
            else:
                self._once.append(command)

    def close(self, variables: Iterable[Assignment], verdicts: Mapping[str, tuple[FateKind, str]]) -> list[Command]:
        """The commands of one `queue` statement. `verdicts` has the fates found while its first job was made."""
        current = dict(self._current)
        for variable in variables:
            if hidden := current.pop(variable.key, None):
                reason = "the queue statement's items take its place"
                self._once.append(hidden._replace(means=(), fate=FateKind.EXACT, reason=reason))
            if meaning(variable.key):
                current[variable.key] = self._command(variable)
        for key, (fate, reason) in verdicts.items():
            if key in current and fate is FateKind.DROPPED and key in self._usage:
                current[key] = current[key]._replace(means=(), fate=FateKind.EXACT, reason=_AS_MACRO)
            elif key in current:
                means = () if fate is FateKind.DROPPED else current[key].means
                current[key] = current[key]._replace(means=means, fate=fate, reason=reason)
        commands = [*current.values(), *self._includes, *self._once]
        self._unqueued, self._once = {}, []
        if len(self._current) > _MOST_REPEATED:
            self._current = {key: command for key, command in self._current.items() if command.means}
        return commands

    def _command(self, setting: Assignment) -> Command:
        key, line = setting.key, setting.line
        command = Command(setting.name.lower(), masked(setting, self._usage), line.file, line.number, meaning(key))
        entry = known.lookup(known.canonical(key))
        if key == "my.myproxypassword":
            entry = known.COMMANDS["myproxypassword"]
        retired = entry.reason if entry else ""
        if command.means and not retired:
            custom = key.startswith("request_") and key not in known.COMMANDS and key not in self._usage
            if custom and (likely := self._likely(key)):
                message = f"{setting.name} asks for a custom resource; did you mean {likely}?"
                self._warn(line.warning(message))
            return command
        if key in self._usage:
            return command._replace(means=(), fate=FateKind.EXACT, reason=_AS_MACRO)
        if retired:
            return command._replace(fate=FateKind.DROPPED, reason=retired)
        likely = self._likely(key)
        reason = "it is not a command, and nothing uses it as a macro" + (f"; did you mean {likely}?" if likely else "")
        self._warn(line.warning(f"{setting.name}: {reason}", Cause.DROPPED))
        return command._replace(fate=FateKind.DROPPED, reason=reason)

    def _likely(self, key: str) -> str:
        self._suggestions += 1
        return known.likely(key) if self._suggestions <= MAX_SUGGESTIONS else ""

    def _overridden(self, command: Command, earlier: Assignment, later: Assignment) -> Command:
        where = f"line {later.line.number}" if later.line.file == command.file else later.line.file
        if later.key in names_in(later.value):
            return command._replace(means=(), fate=FateKind.EXACT, reason=f"{where} builds on it")
        # A default that another file or the command line replaces is no mistake.
        meant = later.line.file != command.file or later.value == earlier.value or later.key in self._usage
        fate = FateKind.EXACT if meant else FateKind.DROPPED
        return command._replace(means=(), fate=fate, reason=f"{where} sets it again before any job is queued")
