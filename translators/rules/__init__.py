"""The config's rules, which add submit commands to the jobs of any language once they are read."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from translators.ad import Ad, Value
from translators.classad import classads, known, own_attributes
from translators.classad.jobad import universe_of
from translators.classad.likeness import reachable
from translators.classad.universes import LOCAL_UNIVERSES
from translators.errors import InputError
from translators.htcondor.read.macros import names_in
from translators.job import Command, Description, FateKind
from translators.reading import ReadContext
from translators.reasons import Cause, Reason
from translators.rules.commands import Changes, RuleCommand, check_command

__all__ = ["Changes", "Rule", "RuleCommand", "applied", "check_command"]


class Rule(NamedTuple):
    label: str  # as messages name it
    file: str
    line: int | None
    when: Value
    commands: tuple[RuleCommand, ...]
    warning: str = ""
    is_profile: bool = False


class _Test(NamedTuple):
    rule: Rule
    reads: frozenset[str]
    matches: Callable[[Ad], bool]
    matches_unread: bool  # its answer for a job that has nothing that it reads


def applied(rules: Sequence[Rule], jobs: Iterable[Description], context: ReadContext) -> Iterator[Description]:
    return map(_Rules(rules, context).apply, jobs)


class _Rules:
    def __init__(self, rules: Sequence[Rule], context: ReadContext) -> None:
        self._tests = [_test_of(rule) for rule in rules]
        self._changes = Changes(context)
        self._warn = functools.cache(context.warn)
        self._statement: tuple[Command, ...] | None = None
        self._meanings: set[str] = set()
        self._accounts: dict[tuple[tuple[int, RuleCommand | None], ...], tuple[tuple[Command, ...], Value]] = {}

    def apply(self, job: Description) -> Description:
        """Jobs of one statement on which the same rules act still share their commands."""
        ad = job.ad
        if universe_of(ad) in LOCAL_UNIVERSES:
            return job
        if job.commands is not self._statement:
            self._statement, self._accounts = job.commands, {}
            self._meanings = {meaning for command in job.commands for meaning in command.means}
        acted = tuple(self._act(ad))
        if acted not in self._accounts:
            self._accounts[acted] = self._account(job, [(self._tests[index].rule, each) for index, each in acted])
        commands, readers = self._accounts[acted]
        if readers:
            ad[own_attributes.READ_BY_RULES] = readers
        return Description(ad, commands)

    def _act(self, ad: Ad) -> Iterator[tuple[int, RuleCommand | None]]:
        """Change the ad, and yield each command that is carried out, with its rule's place.

        A profile's warning has no command: it means that what the rule reads has no effect.
        """
        given: dict[str, tuple[Rule, RuleCommand]] = {}
        for index, (rule, reads, matches, matches_unread) in enumerate(self._tests):
            if not (matches(ad) if ad.has_any(reads) else matches_unread):
                continue
            if rule.warning and rule.is_profile:
                yield index, None
            elif rule.warning:
                self._warn(Reason(Cause.OTHER, f"{rule.warning} ({rule.label})", file=self._changes.file))
            for command in rule.commands:
                if not self._takes_effect(rule, command, given.get(command.meaning), ad):
                    continue
                try:
                    changes = self._changes.of(command, ad, self._meanings)
                except InputError as error:
                    cause = f"{command.name}, for job {ad.integer('ProcId')} of {self._changes.file}: {error.cause}"
                    raise InputError(cause, rule.file, command.line) from None
                for name, value in changes.items():
                    if value is None:
                        ad.pop(name, None)
                    else:
                        ad[name] = value
                if changes:
                    given[command.meaning] = rule, command
                    yield index, command

    def _takes_effect(self, rule: Rule, command: RuleCommand, earlier: tuple[Rule, RuleCommand] | None, ad: Ad) -> bool:
        """A default yields to the job's own command, and to a profile's. A user's default replaces the system's."""
        if command.overrides or command.adds:
            return True
        if earlier:
            return not (earlier[0].is_profile or earlier[1].overrides or earlier[0].file == rule.file)
        return not command.is_said(ad, self._meanings)

    def _account(
        self, job: Description, acted: list[tuple[Rule, RuleCommand | None]]
    ) -> tuple[tuple[Command, ...], Value]:
        """The job's commands with the rules' own, and which rule reads which of them."""
        commands = list(job.commands)
        for rule, command in acted:
            if command is None:
                commands = [_unless_read(old, rule) for old in commands]
                continue
            if not command.adds:
                lost = FateKind.APPROXIMATE if command.overrides else FateKind.EXACT
                commands = [_without(old, command.meaning, lost, f"{rule.label} sets it instead") for old in commands]
            means, reason = (command.meaning,), f"{rule.label} sets it"
            commands.append(
                Command(command.name.lower(), command.value, rule.file, command.line, means, FateKind.EXACT, reason)
            )
        reads = [(test.rule, test.reads) for test in self._tests]
        reads += [(rule, classads.references(rule.when) | _read_by(command)) for rule, command in acted if command]
        readers = {name: rule.label for rule, names in reads for name in reachable(job.ad, names)}
        meanings = (meaning for command in commands for meaning in command.means)
        pairs = {each: readers[name] for each in meanings for name in _attributes_of(each) if name in readers}
        return tuple(commands) if acted else job.commands, tuple(pairs.items())


def _test_of(rule: Rule) -> _Test:
    matches = classads.matcher(rule.when)
    return _Test(rule, classads.references(rule.when), matches, not rule.is_profile and matches(Ad()))


def _without(command: Command, meaning: str, fate: FateKind, reason: str) -> Command:
    if meaning not in command.means:
        return command
    return command._replace(means=tuple(each for each in command.means if each != meaning), fate=fate, reason=reason)


def _unless_read(command: Command, rule: Rule) -> Command:
    names = {name for meaning in command.means for name in _attributes_of(meaning)}
    is_read = not names.isdisjoint(classads.references(rule.when))
    return command._replace(fate=FateKind.DROPPED, reason=rule.warning) if is_read else command


def _read_by(command: RuleCommand) -> frozenset[str]:
    macros = (name.removeprefix("my.") for name in names_in(command.value))
    return frozenset((*macros, *re.findall(r"\w+", command.value.lower()) * command.is_expression))


def _attributes_of(meaning: str) -> tuple[str, ...]:
    """Of a command that says something about the job, and that only a site's own policy would act on."""
    if meaning.startswith("+"):
        return (meaning[1:],)
    entry = known.lookup(meaning)
    is_custom = meaning.startswith(("request_", "require_")) and meaning not in known.COMMANDS
    if not entry or not (is_custom or meaning.startswith(("accounting_", "project_", "gpus_", "require_gpus"))):
        return ()
    return entry.attribute.lower(), *["acctgroup"] * (meaning == "accounting_group")
