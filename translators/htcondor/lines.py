"""The lines of a submit file that is being written, and the commands that both of its writers say alike."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from translators.ad import Expr, Value
from translators.classad import classads, standard
from translators.classad.jobad import join_remaps
from translators.classad.known import COMMANDS, Known, lookup
from translators.job import KIB, MIB, Command, Job, divide_up
from translators.ledger import Ledger
from translators.translation import Order

NOTHING = "$(nothing)"  # an unset macro, which keeps a backslash from a line's end, or `=` from its start

_MACRO = re.compile(r"(?<!\$)\$(?=\w*\()")
# `$(DOLLAR)` stands for one `$`, and HTCondor scans the result again.
_UNESCAPABLE = re.compile(r"\$\$\w+\(|\$\$\$\(|(?<!\$)\$\(DOLLAR[):]", re.IGNORECASE)
_UNWRITABLE = re.compile("[\n\r\0\ud800-\udfff]")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# Commands whose attribute is not simply their value, or that the table of commands gives another attribute.
_RULES: dict[str, Known] = {
    "accounting_group": Known("text", "AcctGroup"),
    "accounting_group_user": Known("text", "AcctGroupUser"),
    "concurrency_limits": Known("text", "ConcurrencyLimits"),
    "docker_image": Known("text", "DockerImage"),
    "nice_user": Known("flag", "NiceUser"),
    "gpus_minimum_memory": Known("expression", "GPUsMinMemory"),
    "gpus_minimum_runtime": Known("expression", "GPUsMinRuntime"),
    "image_size": Known("expression", "ImageSize"),
    "disk_usage": Known("expression", "DiskUsage"),
}
_STANDARD = standard.defaults(1)  # every job has these attributes, whatever its file says
_FAMILY = re.compile(r"(request|require)_\w+|\w+_container_port")


class Lines:
    """Each command is said once, the last time winning. What can't be said is left out and claimed as dropped."""

    def __init__(self, order: Order, target: str) -> None:
        self.job = order.job
        self.ledger = Ledger(order, target)
        self._stated = dict.fromkeys(meaning for command in self.job.commands for meaning in command.means)
        self._lines: dict[str, str] = {}

    def text(self) -> str:
        return "".join(f"{line}\n" for line in self._lines.values())

    def raw(self, name: str, text: str) -> str:
        """A line of our own, which may use macros."""
        line = self._lines[name.lower()] = f"{name} = {text}".rstrip(" ")
        return line

    def say(self, name: str, text: str, means: Iterable[str] = (), *, prefix: str = "") -> bool:
        """A command whose value is read back as `text`. `means` are the job's commands that it stands for.

        `prefix` is text of our own, which may use macros.
        """
        commands = tuple(means) or (name,)
        if problem := obstacle(text) or ("a blank at one end" if text != text.strip() else ""):
            for command in commands:
                self.lose(command, f"its value has {problem}")
            return False
        line = self.raw(name, prefix + _escaped(text))
        for command in commands:
            self.ledger.exact(command, line)
            if "$$(" in text and not self._from_submit_file():
                self.ledger.approximate(command, "", "HTCondor replaces $$(...) with an attribute of the machine")
        return True

    def expression(self, name: str, value: Value, means: Iterable[str] = ()) -> None:
        text = classads.unparse_old(value)
        if _survives(value):
            self.say(name, text, means)
            return
        for command in tuple(means) or (name,):
            self.lose(command, "a string in it has a control character, or a backslash at its end")

    def attribute(self, name: str, value: Value, means: Iterable[str]) -> None:
        if _NAME.fullmatch(name):
            self.expression(f"+{name}", value, means)
            return
        for command in means:
            self.lose(command, f"{name!r} is not a plain attribute name")

    def sayable(self, command: str, items: Iterable[str], check: Callable[[str], str] = lambda item: "") -> list[str]:
        """The items that can be written; each of the others is reported."""
        kept = []
        for item in items:
            if problem := obstacle(item) or check(item):
                self.lose(command, f"{item[:60]!r} has {problem}")
            else:
                kept.append(item)
        return kept

    def remaps(self, destinations: Mapping[str, str]) -> None:
        entries = (join_remaps({name: path}).replace('"', '\\"') for name, path in destinations.items())
        if kept := self.sayable("transfer_output_remaps", entries):
            self.say("transfer_output_remaps", '"' + "; ".join(kept) + '"')

    def universe(self) -> None:
        """The container universe takes a docker_image too, and then needs no Docker on the node."""
        any_runtime = self.job.universe == "docker" and self.job.ad.value("WantContainer")
        self.say("universe", "container" if any_runtime else self.job.universe)

    def mail(self) -> None:
        if self.job.notification != "never":
            self.say("notification", self.job.notification)
        if self.job.notify_user:
            self.say("notify_user", self.job.notify_user)

    def lose(self, command: str, cause: str) -> None:
        self.ledger.dropped(command, f"{cause}, which a submit file can't say; change it")

    def plain(self, commands: Iterable[str]) -> None:
        """Say those commands that just set an attribute, if the job has it and nothing has said it yet."""
        ad = self.job.ad
        for command in commands:
            entry = _RULES.get(command) or lookup(command)
            if not entry or entry.kind in ("rule", "retired") or entry.attribute not in ad:
                continue
            if self.ledger.is_claimed(command) or f"+{entry.attribute.lower()}" in self._stated:
                continue
            if entry.attribute in _STANDARD and command not in self._stated:
                continue
            value = ad[entry.attribute]
            if command.startswith("concurrency_limits") and isinstance(value, str) == command.endswith("_expr"):
                continue
            if command == "accounting_group" and value == "nice-user" and ad.value("NiceUser"):
                continue
            if entry.kind in ("expression", "integer", "flag"):
                fits = entry.kind == "expression" or isinstance(value, int)
            else:
                fits = isinstance(value, str) and value != ""
            if not fits:
                self.attribute(entry.attribute, value, [command])
            elif entry.kind in ("expression", "integer", "flag"):
                self.expression(command, value)
            else:
                self.say(command, _protected(str(value)) if entry.kind == "unquoted" else str(value))

    def needs(self, *, evaluated: bool) -> None:
        """What the job asks of a slot. `evaluated` gives a request's present value where it has one."""
        job, ad = self.job, self.job.ad
        amounts = (
            ("request_cpus", "RequestCpus", job.cpus),
            ("request_memory", "RequestMemory", job.memory and divide_up(job.memory, MIB)),
            ("request_disk", "RequestDisk", job.disk and divide_up(job.disk, KIB)),
            ("request_gpus", "RequestGPUs", job.gpus),
        )
        for command, attribute, amount in amounts:
            if isinstance(standard.asked(ad, attribute), Expr) and not (evaluated and amount):
                self.expression(command, ad[attribute])
            elif amount:
                self.expression(command, amount)
            else:
                self.ledger.exact(command, "")
        if job.requirements:
            self.expression("requirements", Expr(job.requirements))
        else:
            self.ledger.exact("requirements", "")
        if job.name:
            self.say("batch_name", _protected(job.name))
        if job.priority:
            self.expression("priority", job.priority)
        self.ledger.exact("priority", "")
        self.plain(meaning for meaning in self._stated if meaning not in COMMANDS and _FAMILY.fullmatch(meaning))

    def _from_submit_file(self) -> bool:
        """No other language has a queue statement."""
        return "queue" in self._stated or not self.job.commands


def obstacle(text: str) -> str:
    """What keeps a text from being a value; empty if nothing does."""
    if found := _UNWRITABLE.search(text):
        return "a line break" if found[0] in "\n\r" else "a byte that is not text"
    found = _UNESCAPABLE.search(text)
    return f"the macro-like `{found[0]}`" if found else ""


def list_obstacle(item: str) -> str:
    """The same for an item of a file list."""
    if "," in item:
        return "a comma"
    return "a blank or a quote at one end" if item != item.strip().strip('"') else ""


def name_obstacle(name: str) -> str:
    """The same for a file that is spooled, whose name a pool splits at a blank."""
    return obstacle(name) or list_obstacle(name) or ("a blank" if " " in name else "")


def custom_attributes(job: Job) -> Iterator[tuple[str, Command]]:
    """The attributes that `+Name` and `MY.Name` lines set, as the ad spells them."""
    spellings = None
    for command in job.commands:
        if command.name.startswith(("+", "my.")) and command.means:
            spellings = spellings or {name.lower(): name for name in job.ad}
            if name := spellings.get(command.name.removeprefix("+").removeprefix("my.")):
                yield name, command


def _protected(text: str) -> str:
    """For a command that takes off one pair of quotes."""
    return text if text == text.strip().strip('"') else f'"{text}"'


def _escaped(text: str) -> str:
    text = _MACRO.sub("$(DOLLAR)", text)
    before = NOTHING if text.startswith("=") else ""
    after = NOTHING if text.endswith("\\") else ""
    return before + text + after


def _survives(value: Value) -> bool:
    """Old syntax has no escape but `\\"`, so a string can end in a backslash only at the end of the line."""
    if isinstance(value, str):
        return "\n" not in value
    strings = re.findall(r'"((?:[^"\\]|\\.)*)"', classads.unparse(value))
    escapes = {escape for string in strings for escape in re.findall(r"\\(.)", string)}
    return escapes <= set("\\\"'") and not any(string.endswith("\\") for string in strings)
