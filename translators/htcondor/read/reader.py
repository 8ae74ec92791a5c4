"""From a submit file to its jobs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from translators.ad import Ad
from translators.classad import known
from translators.errors import InputError
from translators.htcondor.read import mistakes
from translators.htcondor.read.accounts import Accounts, meaning
from translators.htcondor.read.commands import RULES, rule_for
from translators.htcondor.read.functions import RANDOM
from translators.htcondor.read.lines import Assignment, Line
from translators.htcondor.read.script import Batch, Script, comment_hint
from translators.htcondor.read.settings import Attributes, Rule, Settings
from translators.job import Command, Description, FateKind
from translators.reading import ReadContext
from translators.reasons import Reason

_COUNTERS = {"process": 0, "procid": 0, "taskid": 0, "step": 1, "row": 2, "itemindex": 2}
_MOST_UNREAD = 5


def read(
    text: str,
    context: ReadContext,
    *,
    definitions: Sequence[str] = (),
    append: Sequence[str] = (),
    queue: str = "",
    items: Sequence[Mapping[str, str]] | None = None,
) -> Iterator[Description]:
    """The file's jobs, made one by one. Errors of syntax and of number come before the first.

    `definitions` are read before the file, and `append` before each queue statement. `queue` is the statement
    for a file that has none, with or without its first word. `items` take the place of a statement's own.
    """
    script = Script(context, append, items)
    try:
        _first_pass(script, text, context, definitions, queue, has_items=items is not None)
        cluster = _Cluster(context, script)
        for batch in script.batches:
            yield from cluster.jobs(batch)
    except InputError as error:
        if not script.unread:
            raise
        skipped = "".join(f"\n{reason}" for reason in script.unread[:_MOST_UNREAD])
        raise InputError(f"{error.cause}. The cause may be a skipped line:{skipped}", error.file, error.line) from None
    if cluster.left_out:
        total = sum(batch.queue.jobs for batch in script.batches)
        looked_at = f"the first {context.skim_after:,}, and the first of each later queue statement"
        context.warn_at(None, f"it has {total:,} jobs; only these were looked at: {looked_at}")


def _first_pass(
    script: Script, text: str, context: ReadContext, definitions: Sequence[str], queue: str, *, has_items: bool
) -> None:
    for definition in definitions:
        script.run(definition, "VARS" if context.node else "command line", may_queue=False)
    try:
        script.run(text, context.file, first_line=context.node.first_line if context.node else 1)
    except InputError:
        if what := mistakes.other_language(text):
            raise InputError(f"this looks like {what}", context.file) from None
        raise
    if queue and script.batches:
        raise script.batches[0].line.error("the file has its own queue statement, so -queue can't be used")
    if not script.batches:
        if not (queue or context.node) and not has_items:
            raise InputError("there is no queue statement, so there are no jobs; add a line `queue`", context.file)
        script.run(queue if queue.lower().split()[:1] == ["queue"] else f"queue {queue}", "-queue")
    script.finish()


class _Result(NamedTuple):
    """What a rule gave, which holds until one of the names that it read changes."""

    attributes: Ad
    touched: set[str]
    verdicts: dict[str, tuple[FateKind, str]]


class _Cluster:
    def __init__(self, context: ReadContext, script: Script) -> None:
        self._context = context
        self._settings = Settings(context)
        self._accounts = Accounts(script.usage, self._warn)
        self._defined: dict[str, Assignment] = {}
        self._rules: dict[str, Rule] = {}
        self._outspelt: dict[str, tuple[FateKind, str]] = {}
        self._results: dict[Rule, _Result] = {}
        self._changed: set[str] = set()
        self._names: frozenset[str] = frozenset()
        self._warned: set[Reason] = set()
        self._proc = context.first_proc
        self._making: tuple[Mapping[str, Assignment], Line] | None = None
        self._settings.macros.warn = self._warn_of_command
        self.left_out = 0  # jobs that were skimmed over

    def jobs(self, batch: Batch) -> Iterator[Description]:
        macros = self._settings.macros.values
        for setting, text in batch.assignments:
            if meaning(key := setting.key) or key in _COUNTERS or key == "node":
                self._defined[key] = setting
            macros[key] = text
            self._changed |= {key, known.canonical(key)}
            self._accounts.assign(setting)
        self._accounts.add(batch.others)
        if not batch.queue.jobs:
            return
        variables = {name.lower(): Assignment(name, f"$({name})", batch.line) for name in batch.queue.variables}
        hidden = {key: macros[key] for key in variables if key in macros}
        defined = self._defined | variables
        counters = [(key, position) for key, position in _COUNTERS.items() if key not in defined]
        varying = {RANDOM, *_COUNTERS, *variables, *map(known.canonical, variables)}
        self._choose_rules(defined)
        steps: list[Ad | Rule] = []
        commands: tuple[Command, ...] = ()
        self._making = defined, batch.line
        end = self._proc + batch.queue.jobs
        stop = min(end, max(self._proc + 1, self._context.first_proc + self._context.skim_after))
        for row, item in batch.queue.rows():
            if self._proc == stop:
                break
            macros.update(item)
            for step in range(min(batch.queue.repeat, stop - self._proc)):
                numbers = (self._proc, step, row)
                for key, position in counters:
                    macros[key] = str(numbers[position])
                ad = Ad()
                try:
                    if steps:
                        for part in steps:
                            ad.merge(part if type(part) is Ad else part(self._settings))  # type: ignore[operator]
                    else:
                        steps, verdicts = self._first(ad, varying, defined)
                        commands = self._in_order(self._accounts.close(variables.values(), verdicts))
                except InputError as error:
                    raise self._located(error, defined, batch.line, later=bool(steps)) from None
                ad["ProcId"] = self._proc
                self._proc += 1
                yield Description(ad, commands)
        self.left_out += end - stop
        self._proc = end
        for key in variables:
            del macros[key]
        macros.update(hidden)
        self._changed = varying

    def _choose_rules(self, defined: Mapping[str, Assignment]) -> None:
        """Find the commands that the file sets. Custom attributes come last, since they overrule the others."""
        if self._names == defined.keys():
            return
        self._names = frozenset(defined)
        spellings = self._settings.spellings = {}
        before, self._rules, self._outspelt = self._rules, {}, {}
        for name in sorted(dict.fromkeys(map(known.canonical, defined)), key=lambda name: name.startswith("my.")):
            entry = known.COMMANDS.get(name)
            first, *others = (key for key in dict.fromkeys((name, *(entry.aliases if entry else ()))) if key in defined)
            spellings[name] = first
            if rule := before.get(name) or rule_for(name, defined[first].name):
                self._rules[name] = rule
            if name.startswith("my.") and (overruled := spellings.get(meaning(name)[0])):
                others.append(overruled)
            if name != "arc_rsl":
                reason = f"{defined[first].name} is set too, and takes its place"
                self._outspelt |= dict.fromkeys(others, (FateKind.DROPPED, reason))

    def _first(
        self, ad: Ad, varying: set[str], defined: Mapping[str, Assignment]
    ) -> tuple[list[Ad | Rule], dict[str, tuple[FateKind, str]]]:
        """Fill a statement's first ad. Returns the steps to the others, in which only what varies is still a rule."""
        steps: list[Ad | Rule] = []
        verdicts = dict(self._outspelt)
        stale = self._changed | varying | {"node"}  # the universe decides what $(Node) is
        for rule in (*RULES, *self._rules.values()):
            result = self._results.get(rule)
            if not result or not stale.isdisjoint(result.touched):
                result = self._results[rule] = self._apply(rule, defined)
            ad.merge(result.attributes)
            verdicts |= result.verdicts
            if not varying.isdisjoint(result.touched):
                steps.append(rule)
            elif steps and isinstance(steps[-1], Ad):
                steps[-1].merge(result.attributes)
            elif result.attributes:
                steps.append(Ad(result.attributes))
        return steps, verdicts

    def _apply(self, rule: Rule, defined: Mapping[str, Assignment]) -> _Result:
        settings = self._settings
        settings.macros.touched, settings.verdicts, settings.warnings, settings.last = set(), {}, {}, ""
        attributes: Attributes = rule(settings)
        for key, message in settings.warnings.items():
            self._warn(defined[key].line.warning(f"{defined[key].name}: {message}"))
        result = _Result(Ad(attributes), settings.macros.touched, settings.verdicts)
        settings.macros.touched, settings.verdicts = set(), {}
        return result

    def _in_order(self, commands: list[Command]) -> tuple[Command, ...]:
        """The file's own lines, then those of what it includes and of the command line."""
        main = self._context.file
        return tuple(sorted(commands, key=lambda command: (command.file != main, command.file, command.line)))

    def _located(self, error: InputError, defined: Mapping[str, Assignment], queue: Line, later: bool) -> InputError:
        which = f" (in job {self._proc})" if later else ""
        setting = defined.get(self._settings.last)
        if not setting:
            return queue.error(error.cause + which)
        return setting.line.error(f"{setting.name}: {error.cause}{comment_hint(setting.value)}{which}")

    def _warn_of_command(self, text: str) -> None:
        """Warn at the line of the command that is being expanded."""
        assert self._making
        defined, queue = self._making
        setting = defined.get(self._settings.last)
        self._warn((setting.line if setting else queue).warning(text))

    def _warn(self, warning: Reason) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._context.warn(warning)
