"""Macros: `$(name)`, `$(name:default)` and calls such as `$INT(name)`."""

import functools
import itertools
import os
import random
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from translators.classad.architectures import condor_arch
from translators.errors import InputError
from translators.htcondor.read import functions
from translators.job import CLUSTER
from translators.reading import ReadContext
from translators.reasons import Cause, Reason

MAX_DEPTH = 50
MAX_LENGTH = 1_000_000
MAX_REFERENCES = 100_000

_START = re.compile(rf"\$\$+|\$({functions.NAMES}|)\(")
_PARENTHESIS = re.compile(r"[()]")
_NAME = re.compile(r"[A-Za-z0-9_./]+")
_HEAD = re.compile(r"[A-Za-z0-9_./]*+(?:[$)]|:(?:[A-Za-z0-9_./$ ,\\:]++|\([^)]{0,200}+\))*+\))")
_BAD_DEFAULT = re.compile(r"(?<!\$)\$\((?=[\w.]++:)")
_CLUSTER_NAMES = ("cluster", "clusterid", "joblistid")
_TOO_LONG = f"macros make this value longer than the limit of {MAX_LENGTH:,} characters"
_TOO_DEEP = f"macros nest deeper than the limit of {MAX_DEPTH}; check that none is defined through itself"


class _Reference(NamedTuple):
    key: str
    default: str | None
    source: str


class _Call(NamedTuple):
    function: str  # empty for a reference whose name has macros in it
    body: str
    source: str


class Macros:
    """Every name's text, expanded only when asked for."""

    def __init__(self, context: ReadContext) -> None:
        today = datetime.fromtimestamp(context.now)
        # A reader replaces it with one that knows the line.
        self.warn: Callable[[str], None] = lambda text: context.warn(Reason(Cause.OTHER, text))
        self.cwd = context.cwd
        self.touched: set[str] = set()  # the names that were read, which tells a reader what must be read again
        self.values = {
            **dict.fromkeys(_CLUSTER_NAMES, context.cluster_text),
            "jobid": "$(ClusterId).$(ProcId)",
            **dict.fromkeys(("process", "procid", "taskid", "step", "row", "itemindex"), "0"),
            "request_cpus": "$(RequestCpus)",
            "request_memory": "$(RequestMemory)",
            "arch": condor_arch(os.uname().machine),
            "opsys": "LINUX",
            "islinux": "1",
            "iswindows": "0",
            "submit_file": context.file,
            "submit_time": str(context.now),
            "year": f"{today:%Y}",
            "month": f"{today:%m}",
            "day": f"{today:%d}",
            **(context.node.macros if context.node else {}),
        }
        self._context = context
        self._depth = 0
        self._references = 0

    @functools.cached_property
    def chance(self) -> random.Random:
        return random.Random(self._context.seed)

    def variable(self, name: str, default: str | None) -> str:
        """The value of `$ENV(name)` or `$ENV(name:default)`."""
        context = self._context
        if name in context.environ:
            return context.environ[name]
        value = "UNDEFINED" if default is None else default
        if not context.read_variables:
            self.warn(f"{context.lacking(name)}, so $ENV({name}) is shown as `{value}`")
        elif default is None:
            self.warn(f"{context.lacking(name)}, so $ENV({name}) is `{value}`; set it, or write $ENV({name}:DEFAULT)")
        return value

    def define(self, key: str, text: str) -> None:
        """A name in its own definition means its value so far, so `a = $(a) more` adds to it."""
        if "$" in text and key in text.lower():
            pieces, length = [], 0
            for part in _parse(text):
                pieces.append(piece := part if isinstance(part, str) else self._without(key, part))
                if (length := length + len(piece)) > MAX_LENGTH:
                    raise InputError(_TOO_LONG)
            text = "".join(pieces)
        self.values[key] = text

    def lookup(self, name: str) -> str | None:
        key = name.lower()
        self.touched.add(key)
        text = self.values.get(key)
        return text and self.expand(text)

    def expand(self, text: str) -> str:
        if "$" not in text:
            return text
        if self._depth >= MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        if not self._depth:
            self._references = 0
        self._depth += 1
        try:
            result = ""
            for part in _parse(text):
                result += part if isinstance(part, str) else self._value(part)
                if len(result) > MAX_LENGTH:
                    raise InputError(_TOO_LONG)
            return result
        finally:
            self._depth -= 1

    def _value(self, part: _Reference | _Call) -> str:
        self._references += 1
        if self._references > MAX_REFERENCES:
            raise InputError(f"this value expands more than the limit of {MAX_REFERENCES:,} macros")
        if isinstance(part, _Reference):
            if part.key == "dollar":
                return "$"
            self.touched.add(part.key)
            text = self.values.get(part.key) or part.default or ""
            return self.expand(text) if "$" in text else text
        if part.function:
            return self._call(part) if self._context.keeps_cluster else self._result(part)
        source = f"$({self.expand(part.body)})"
        reference = _reference(source)
        return self._value(reference) if reference else source

    def _result(self, call: _Call) -> str:
        return functions.call(call.function, self.expand(call.body), self)

    def _call(self, call: _Call) -> str:
        """A translation can keep `$(Cluster)`, but not what is computed from it. That is fixed, with a warning."""
        before, self.touched = self.touched, set()
        kept = {name: CLUSTER for name in _CLUSTER_NAMES if self.values[name] == CLUSTER}
        self.values |= dict.fromkeys(kept, str(self._context.cluster))
        try:
            fixed = self._result(call)
        finally:
            self.values |= kept
            reads_cluster, self.touched = not self.touched.isdisjoint(kept), self.touched | before
        if reads_cluster and (call.function.startswith("F") or call.function in ("BASENAME", "DIRNAME")):
            return self._result(call)
        if reads_cluster:
            self._context.warn_at(None, f"{call.source} reads $(Cluster), and is fixed as it would be in cluster 1")
        return fixed

    def _without(self, key: str, part: _Reference | _Call) -> str:
        if isinstance(part, _Reference) and part.key == key:
            return self.values.get(key) or part.default or ""
        return self.expand(part.source) if key in names_in(part.source) else part.source


def names_in(text: str) -> Iterator[str]:
    """The names that a text may read. One that ends in `*` stands for all that start so."""
    for found in re.finditer(rf"\$\(([\w./]*+)(\$?)|\$(?!ENV)(?:{functions.NAMES})\((?=([^()]*+))", text):
        if found[3] is not None:
            yield from _NAME.findall(found[3].lower())
        elif text[found.start() - 1 : found.start()] != "$":
            yield found[1].lower() + "*" * len(found[2])
            if found[2] and (inner := _NAME.match(text, found.end() + 1)):
                yield inner[0].lower()


def literal(text: str) -> str:
    """Escape a text so that expanding it gives it back unchanged."""
    return text.replace("$", "$(DOLLAR)")


def has_unusable_default(text: str) -> bool:
    """Whether a `$(name:default)` stays as it is written, because HTCondor allows few characters in a default."""
    return any(not _HEAD.match(text, start.end()) for start in itertools.islice(_BAD_DEFAULT.finditer(text), 20))


def _reference(source: str) -> _Reference | None:
    name, colon, default = source[2:-1].partition(":")
    return _Reference(name.lower(), default if colon else None, source) if _NAME.fullmatch(name) else None


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[str | _Reference | _Call, ...]:
    """Whatever is no macro stays as it is: `$$(X)`, `$HOME`, `$(date +%s)`."""
    if len(text) > MAX_LENGTH:
        raise InputError(_TOO_LONG)
    ends, opened = {}, []
    for parenthesis in _PARENTHESIS.finditer(text):
        if parenthesis[0] == "(":
            opened.append(parenthesis.end())
        elif opened:
            ends[opened.pop()] = parenthesis.end()
    parts: list[str | _Reference | _Call] = []
    done = 0
    for start in _START.finditer(text):
        end = ends.get(start.end())
        if start.start() < done or not end or start[1] is None or not (start[1] or _HEAD.match(text, start.end())):
            continue
        source = text[start.start() : end]
        call = _Call(start[1], text[start.end() : end - 1], source)
        parts += [text[done : start.start()], call if start[1] else _reference(source) or call]
        done = end
    return tuple(part for part in (*parts, text[done:]) if part)
