"""What one submit command changes in the ad of a job that is already read."""

import functools
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from translators.ad import Ad, Expr, Value
from translators.classad import classads, known, own_attributes
from translators.classad.jobad import input_named, is_held, job_from_ad, split_list, universe_of
from translators.classad.words import join_environment
from translators.errors import InputError
from translators.htcondor.read.accounts import meaning
from translators.htcondor.read.commands import RULES, rule_for
from translators.htcondor.read.macros import literal, names_in
from translators.htcondor.read.settings import Settings
from translators.reading import ReadContext

_Texts = tuple[tuple[str, str], ...]  # macros' names and values

_THE_JOB_ITSELF = ("universe", "executable", "shell", "initialdir", "jar_files", "machine_count")
_STANDS_ALONE = re.compile(r"my\..*|batch_.*|request_.*|requirements")  # no other command bears on these
_VARIABLES = ("environment", "getenv")
# The commands that bear on others, and whose attribute holds their value as it could be written.
_NEIGHBOURS = (
    *("grid_resource", "executable", "initialdir", "docker_image", "transfer_output_files", "request_memory"),
    *("max_retries", "success_exit_code", "on_exit_remove", "accounting_group_user", "x509userproxy", "scitokens_file"),
)
_COUNTERS = {"process": "ProcId", "procid": "ProcId"}
_SPACED_VARIABLES = re.compile(r"""\w+=[^\s;'"]*( +\w+=[^\s;'"]*)+""")
_QUOTED_MACRO = re.compile(r'"((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class RuleCommand:
    name: str  # as written
    value: str
    line: int
    overrides: bool = field(kw_only=True)

    @cached_property
    def key(self) -> str:
        return re.sub(r"^\+", "my.", self.name.lower())

    @cached_property
    def meaning(self) -> str:
        return next(iter(meaning(self.key)), "")

    @cached_property
    def attribute(self) -> str:
        entry = known.lookup(self.meaning)
        return (
            self.name[-len(self.key) + len("my.") :] if self.key.startswith("my.") else entry.attribute if entry else ""
        )

    @cached_property
    def macros(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names_in(self.value)))

    @cached_property
    def is_expression(self) -> bool:
        entry = known.lookup(self.meaning)
        return self.key.startswith("my.") or bool(entry and entry.kind == "expression")

    @cached_property
    def adds(self) -> bool:
        """Whether the job's own line still counts. Variables are set one by one."""
        builds_on = self.key in self.macros or f"my.{self.attribute.lower()}" in self.macros
        return self.meaning in _VARIABLES or (self.overrides and builds_on)

    def is_said(self, ad: Ad, meanings: Container[str]) -> bool:
        """Whether the job has such a command, or says the same in its options for a batch system."""
        if self.meaning in meanings and (not self.attribute or ad.value(self.attribute) is not None):
            return True
        if not (extra := ad.text("BatchExtraSubmitArgs")):
            return False
        from translators.batch.extra import commands_in

        return self.meaning in commands_in(extra)


def check_command(command: RuleCommand, giver: str = "a rule") -> None:
    """Raises InputError for what is wrong whatever the job."""
    entry = known.lookup(known.canonical(command.key))
    if not command.meaning:
        likely = known.likely(command.key)
        cure = f"did you mean {likely}?" if likely else f'for an attribute of your own, write "+{command.name}"'
        raise InputError(f"it is not a submit command; {cure}")
    if entry and entry.kind == "retired":
        raise InputError(entry.reason)
    if command.meaning in _THE_JOB_ITSELF:
        raise InputError(f"{giver} can't change what a job is or runs; leave that to the job's file")
    if "\n" in command.value or "\0" in command.value:
        raise InputError("its value must be one line of text")
    if command.value.count("$(") > command.value.count(")"):
        raise InputError("a `$(` is not closed")
    for name in command.macros:
        if not name.startswith("my.") and not meaning(name) and name not in (*_COUNTERS, *_built_in()):
            raise InputError(f"$({name}) is no command; for an attribute of the job, write $(MY.{name})")
    if "$" not in command.value:
        Changes(ReadContext(file="", cwd="/")).of(command, Ad({"Cmd": "/job"}), ())


@functools.cache
def _built_in() -> tuple[str, ...]:
    return "dollar", *Settings(ReadContext(file="", cwd="/")).macros.values


class Changes:
    """Runs the submit reader's own rules without the command and with it. The ad gives their other inputs."""

    def __init__(self, context: ReadContext) -> None:
        self.file = context.file
        self._context = context
        self._converted = functools.lru_cache(1024)(self._convert)

    def of(self, command: RuleCommand, ad: Ad, meanings: Container[str]) -> dict[str, Value]:
        """None removes an attribute. A default that comes out empty changes nothing."""
        neighbours = () if _STANDS_ALONE.fullmatch(command.key) else tuple(_neighbours(ad, meanings))
        changes = self._converted(command, tuple(_macros(command, ad)), neighbours)
        if command.meaning in _VARIABLES:
            return _with_variables(ad, Ad(changes), command.overrides and command.meaning == "environment")
        if command.meaning == "batch_runtime" and not command.overrides and not command.macros:
            return _at_least_allowed_duration(changes, ad)
        if "TransferInput" in changes and (pairs := own_attributes.pairs(ad, own_attributes.INPUTS)):
            inputs = map(input_named, split_list(str(changes["TransferInput"] or "")))
            renamed = tuple((source, pairs.get(source, name)) for source, name in inputs)
            return changes | {own_attributes.INPUTS: renamed}
        return changes | {own_attributes.OUTPUTS: None} if "TransferOutput" in changes else changes

    def _convert(self, command: RuleCommand, macros: _Texts, neighbours: _Texts) -> dict[str, Value]:
        key = known.canonical(command.key)
        expanding = Settings(self._context).macros
        expanding.values.update(macros)
        text = command.value
        if command.meaning == "environment" and _SPACED_VARIABLES.fullmatch(text):
            text = f'"{text}"'  # TOML's quotes pass for those of HTCondor's newer syntax
        if command.is_expression:  # within quotes a value is text, and is not quoted again
            text = _QUOTED_MACRO.sub(lambda quoted: re.sub(r"(?i)\$\(my\.", "$(in.", quoted[0]), text)
        text = expanding.expand(text).strip()
        if not text and not command.overrides:
            return {}
        rules = [*(RULES if neighbours else ()), *filter(None, [rule_for(key, command.name)])]

        def attributes(*texts: tuple[str, str]) -> Ad:
            settings = Settings(self._context)
            settings.macros.values.update((name, literal(value)) for name, value in texts)
            return Ad(pair for rule in rules for pair in rule(settings).items())

        before, after = attributes(*neighbours), attributes(*neighbours, (key, text))
        return after.changes_from(before) | {name: after.value(name) for name in filter(None, [command.attribute])}


def _macros(command: RuleCommand, ad: Ad) -> Iterator[tuple[str, str]]:
    """`$(MY.Name)` is an attribute, and `$(command)` the attribute of that command."""
    for name in command.macros:
        entry = known.lookup(known.canonical(name))
        attribute = name[len("my.") :] if name.startswith("my.") else entry.attribute if entry else _COUNTERS.get(name)
        if not attribute or (value := ad.value(attribute)) is None:
            continue
        if command.is_expression and command.meaning != "batch_runtime":
            yield (
                name,
                literal(f"({classads.unparse_old(value)})" if type(value) is Expr else classads.unparse_old(value)),
            )
            yield f"in.{attribute.lower()}", literal(_plain(value, ad).replace('"', '\\"'))
        else:
            yield name, literal(_plain(value, ad))


def _plain(value: Value, ad: Ad) -> str:
    result = classads.evaluate(value, ad)
    if result is None or result == classads.ERROR:
        return f"({classads.unparse_old(value)})"  # it may have a value once the job has run
    return result if isinstance(result, str) else classads.unparse_old(result)


def _neighbours(ad: Ad, meanings: Container[str]) -> Iterator[tuple[str, str]]:
    for name in _NEIGHBOURS:
        if (value := ad.value(known.COMMANDS[name].attribute)) is not None:
            yield name, value if isinstance(value, str) else classads.unparse_old(value)
    image, transfers = ad.text("ContainerImageFullPath"), ad.text("ShouldTransferFiles")
    yield "executable", ad.text("Cmd") or "none"
    yield "transfer_executable", "false" if ad.value("TransferExecutable") is False else "true"
    yield "container_image", image or ad.text("ContainerImage")
    yield "transfer_container", "true" if image or not ad.text("ContainerImage") else "false"
    yield "transfer_input_files", ",".join(name for name in split_list(ad.text("TransferInput")) if name != image)
    yield "should_transfer_files", transfers if transfers != "IF_NEEDED" or "should_transfer_files" in meanings else ""
    yield "accounting_group", ad.text("AcctGroup")
    yield "hold", "true" if is_held(ad) else "false"
    if universe_of(ad) == "parallel":
        yield from (("universe", "parallel"), ("machine_count", str(ad.integer("MaxHosts", 1))))


def _at_least_allowed_duration(changes: dict[str, Value], ad: Ad) -> dict[str, Value]:
    """A default time limit must not cut short a job that says how long it may run."""
    limits = (classads.evaluate(ad.value(name), ad) for name in ("AllowedExecuteDuration", "AllowedJobDuration"))
    own, default = (
        min((each for each in limits if type(each) is int and each > 0), default=0),
        changes.get("BatchRuntime"),
    )
    return {"BatchRuntime": own} if type(default) is int and own > default else changes


def _with_variables(ad: Ad, added: Ad, overrides: bool) -> dict[str, Value]:
    names = ("Environment", "Env", own_attributes.INHERITED)
    old, new = job_from_ad(Ad((name, ad.value(name)) for name in names)), job_from_ad(added)
    taken = {name: value for name, value in new.environment.items() if overrides or name not in old.environment}
    if not taken:
        return {}
    inherited = tuple(sorted(old.inherited - taken.keys() | new.inherited & taken.keys()))
    return {"Environment": join_environment({**old.environment, **taken}), own_attributes.INHERITED: inherited or None}
