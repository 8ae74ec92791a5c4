"""A first pass over a submit file, which follows conditions and includes and stops at each `queue` statement.

It finds every syntax error, and the number of jobs, before any job is made.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from translators.classad import known
from translators.errors import InputError
from translators.htcondor.read import mistakes, queues, templates
from translators.htcondor.read.accounts import Usage, masked
from translators.htcondor.read.conditions import Conditions
from translators.htcondor.read.lines import Assignment, Line, assignment, bracketed, logical_lines
from translators.htcondor.read.macros import Macros, has_unusable_default
from translators.htcondor.read.queues import Queue
from translators.htcondor.read.sources import Sources
from translators.job import Command, FateKind
from translators.reading import ReadContext
from translators.reasons import Cause, Reason
from translators.text import MAX_FILE_SIZE

MAX_INCLUDE_DEPTH = 20
MAX_INCLUDES = 1_000

_STATEMENT = re.compile(r"(queue|if|elif|else|endif)(?![^\s!])\s*(.*)", re.IGNORECASE | re.DOTALL)
_DIRECTIVE = re.compile(r"@?(include|error|warning|use)\b([^:]*):(.*)", re.IGNORECASE | re.DOTALL)
_INCLUDE_OPTIONS = re.compile(r"(ifexists?)?\s*(?:(command|output)(?:\s+into\s+(\S+))?)?", re.IGNORECASE)


class Batch(NamedTuple):
    """A `queue` statement, with all that came since the one before it."""

    assignments: list[tuple[Assignment, str]]  # each with its text once references to itself are resolved
    others: list[Command]
    queue: Queue
    line: Line


class Script:
    def __init__(self, context: ReadContext, append: Sequence[str], items: Sequence[Mapping[str, str]] | None) -> None:
        self.batches: list[Batch] = []
        self.usage = Usage()
        self.unread: list[Reason] = []  # the includes that were skipped
        self._context = context
        self._append = append
        self._items = items
        self._macros = Macros(context)
        self._assignments: list[tuple[Assignment, str]] = []
        self._others: list[Command] = []
        self._jobs = self._includes = self._size = 0
        self._line = Line("", context.file, 0)
        self._macros.warn = lambda text: context.warn(self._line.warning(text))

    def run(self, text: str, file: str, depth: int = 0, may_queue: bool = True, first_line: int = 1) -> None:
        self._count(text, file)
        conditions = Conditions(self._macros)
        lines = logical_lines(text, file, first_line)
        for line in lines:
            self._line = line
            try:
                self._follow(line, lines, conditions, depth, may_queue)
            except InputError as error:
                raise error if error.file else line.error(error.cause + comment_hint(line.text)) from None
        conditions.close()

    def finish(self) -> None:
        """Account for the lines that follow the last jobs."""
        while len(self.batches) > 1 and not self.batches[-1].queue.jobs:
            empty = self.batches.pop()
            self._assignments[:0], self._others[:0] = empty.assignments, empty.others
        reason = "no job is queued after it, so none has it; move it above a queue statement"
        for late, _ in self._assignments:
            self._context.warn(late.line.warning(f"{late.name}: {reason}", Cause.DROPPED))
            self._note(late.line, late.name, masked(late, self.usage), FateKind.DROPPED, reason)
        self.batches[-1].others.extend(self._others)

    def _count(self, text: str, file: str) -> None:
        self._size += len(text)
        if self._size > MAX_FILE_SIZE:
            raise InputError(f"with all that it includes, this is past the limit of {MAX_FILE_SIZE:,} bytes", file)
        if "\0" in text:
            raise InputError("this is not text: it has NUL characters", file)

    def _follow(self, line: Line, lines: Iterator[Line], conditions: Conditions, depth: int, may_queue: bool) -> None:
        skipped = "its branch of the `if` is not taken"
        if setting := assignment(line, lines):
            self.usage.add(
                setting.name + " " + setting.value, secret=setting.key.removeprefix("my.") == "myproxypassword"
            )
            if conditions.active:
                self._assign(setting)
            else:
                self._note(line, setting.name, masked(setting, self.usage), FateKind.EXACT, skipped)
            return
        self.usage.add(line.text)
        statement = _STATEMENT.fullmatch(line.text)
        keyword, rest = (statement[1].lower(), statement[2]) if statement else ("", "")
        if keyword not in ("", "queue"):
            self.usage.names.update(re.findall(r"defined\s+(\S+)", rest.lower()))
            conditions.follow(keyword, rest, line)
            if keyword in ("if", "elif"):
                self._note(line, keyword, rest, FateKind.EXACT, "decided when the file is read")
        elif not conditions.active:
            if keyword and queues.opens_list(rest):
                bracketed(line, lines)
            self._note(line, keyword or re.split(r"[\s:]", line.text)[0], rest, FateKind.EXACT, skipped)
        elif keyword:
            if not may_queue:
                raise InputError("a queue statement can't be given here")
            self._queue(rest, line, lines)
        elif directive := _DIRECTIVE.fullmatch(line.text):
            self._direct(directive[1].lower(), directive[2].strip(), directive[3].strip(), line, depth, may_queue)
        elif re.fullmatch(r"-[\w.]+", line.text):
            self._assign(Assignment(line.text, "", line))
        else:
            word = re.split(r"[\s=:]", line.text)[0][:60]
            raise InputError(
                f"the line that starts with `{word}` is neither `name = value` nor a queue statement; "
                "a name has only letters, digits, _ and dots, and a value goes on to the next line only after a \\"
            )

    def _assign(self, setting: Assignment) -> None:
        if "$" in setting.name:
            setting = setting._replace(name=self._macros.expand(setting.name))
            if not re.fullmatch(r"[+-]?[\w./]+", setting.name):
                raise InputError(f"the name expands to `{setting.name[:60]}`, which is no name")
        key = setting.key
        if setting.doubled and (key.startswith("my.") or known.lookup(known.canonical(key))):
            raise InputError(f"`{setting.name} ==` compares; write a single = to set {setting.name}")
        if "$(" in setting.value and has_unusable_default(setting.value):
            Sources(self._context, setting.line).warn(
                "$(name:default) is not expanded, since a default may have only letters, digits, spaces and _./,:\\$; "
                "put the default in a macro of its own and write $(name:$(other))"
            )
        if doubt := mistakes.in_continuation(key, setting.line.parts) or mistakes.in_value(key, setting.value):
            Sources(self._context, setting.line).warn(f"{setting.name}: {doubt}")
        self._macros.define(key, setting.value)
        text = self._macros.values[key]
        if text is not setting.value:
            self._size += len(text)
            self._count("", setting.line.file)
        self._assignments.append((setting, text))

    def _queue(self, arguments: str, line: Line, lines: Iterator[Line]) -> None:
        for text in self._append:
            self.run(text, "VARS" if self._context.node else "-append", may_queue=False)
        self._line = line
        sources = Sources(self._context, line)
        expanded = self._macros.expand(arguments).strip()
        body = bracketed(line, lines) if queues.opens_list(expanded) else None
        self.usage.add("\n".join(body or ()))
        queue = queues.parse(expanded, body, sources)
        if self._items is not None:
            queue = queue.over(self._items)
        if self._context.repeat is not None:
            queue = queue._replace(repeat=self._context.repeat)
        self._jobs += queue.jobs
        if self._jobs > self._context.max_jobs:
            raise InputError(
                f"this makes {self._jobs:,} jobs, more than the limit of {self._context.max_jobs:,} for one submit"
            )
        fate, reason = (FateKind.DROPPED, sources.skipped) if sources.skipped else (None, "")
        if not queue.jobs:
            fate, reason = FateKind.EXACT, "it makes no jobs"
            sources.warn("this queue statement makes no jobs")
        means = ("queue",) if queue.jobs else ()
        self._others.append(Command("queue", arguments, line.file, line.number, means, fate, reason))
        self.batches.append(Batch(self._assignments, self._others, queue, line))
        self._assignments, self._others = [], []

    def _direct(self, keyword: str, options: str, written: str, line: Line, depth: int, may_queue: bool) -> None:
        argument = self._macros.expand(written).strip()
        sources = Sources(self._context, line)
        if keyword == "error":
            raise line.error(argument or "the file stops itself with `error`")
        if keyword == "warning":
            sources.warn(argument)
            self._note(line, keyword, written, FateKind.EXACT, "shown when the file is read")
            return
        self._includes += 1
        if depth >= MAX_INCLUDE_DEPTH or self._includes > MAX_INCLUDES:
            raise InputError(
                f"includes are limited to {MAX_INCLUDES:,} in all, {MAX_INCLUDE_DEPTH} deep; does one include itself?"
            )
        if keyword == "use":
            self._note(line, keyword, written, FateKind.EXACT, "the template's lines are read in its place")
            for name, lines in templates.texts(options, argument, self._context):
                self.run(lines, f"template {name}", depth + 1, may_queue)
            return
        text = self._included(self._macros.expand(options), argument, sources)
        fate = FateKind.DROPPED if sources.skipped else FateKind.EXACT
        if sources.skipped:
            self.unread.append(line.warning(sources.skipped))
        self._note(line, keyword, written, fate, sources.skipped or "read in its place")
        self.run(text or "", argument, depth + 1, may_queue)

    def _included(self, options: str, argument: str, sources: Sources) -> str | None:
        match = _INCLUDE_OPTIONS.fullmatch(options)
        if not match or not argument:
            raise InputError("write `include [ifexist] : FILE` or `include command [into FILE] : COMMAND`")
        optional, command, cache = match.groups()
        if cache and sources.exists(cache):
            return sources.file(cache)
        if command or argument.endswith("|"):
            return sources.output(argument.removesuffix("|"))
        if optional and self._context.read_files and not sources.exists(argument):
            return None
        return sources.file(argument)

    def _note(self, line: Line, name: str, value: str, fate: FateKind, reason: str) -> None:
        self._others.append(Command(name.lower(), value, line.file, line.number, (), fate, reason))


def comment_hint(text: str) -> str:
    return "; a comment needs a line of its own" if re.search(r"\s#", text) else ""
