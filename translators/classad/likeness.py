"""Tells which jobs are alike for a purpose, by their content, so that work done for one serves the others."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from translators.ad import Ad, Expr, Value
from translators.classad import classads
from translators.job import Command, Description

T = TypeVar("T")

_RESULTS_KEPT = 1024
# A writer's verdict can turn on the very value of these. Of any other attribute, only the shape can matter.
_DECISIVE = re.compile(
    r"request|require|gpus|batch|arc|remote_|gridresource|should|transferexec|stream|m..hosts|gridgate(cpu|tasks)|cron|periodic"
    r"|job(universe|prio|notification|status)|(container|docker|singularity)image"
)
_ORDINARY = bytes(filter(lambda code: chr(code).isalnum(), range(128)))
_SCHEME = re.compile(r"(?<!\w)\w++(?=://)")


class Variant(NamedTuple):
    """A job, and how it differs from the first job of its queue statement."""

    ad: Ad
    commands: tuple[Command, ...]
    first: Ad  # the same object for all jobs of the statement
    changes: dict[str, Value]
    changed: frozenset[str]  # the names of the changes, in lower case

    @classmethod
    def of(cls, ad: Ad, commands: tuple[Command, ...], first: Ad) -> "Variant":
        changes = ad.changes_from(first)
        return cls(ad, commands, first, changes, _in_lower_case(tuple(changes)))


def variants(descriptions: Iterable[Description]) -> Iterator[Variant]:
    statement, first = None, Ad()
    for ad, commands in descriptions:
        if commands is not statement:
            statement, first = commands, Ad(ad)
        yield Variant.of(ad, commands, first)


def reachable(ad: Ad, names: Iterable[str]) -> dict[str, Value]:
    """These attributes, with all that their expressions read. The names come back in lower case."""
    found: dict[str, Value] = {}
    waiting = [name.lower() for name in names]
    while waiting:
        name = waiting.pop()
        if name not in found:
            value = found[name] = ad.value(name)
            if isinstance(value, Expr):
                waiting += sorted(classads.references(value))
    return found


class Memo(Generic[T]):
    """Computes a result once for all jobs of a statement that agree in the attributes that it `reads`.

    `compute` is shown only those attributes, so it can't come to depend on another unnoticed. With `whole` it sees all.
    """

    def __init__(self, reads: Iterable[str], compute: Callable[[Description], T], *, whole: bool = False) -> None:
        self._reads = tuple(reads)
        self._compute = compute
        self._whole = whole
        self._first: Ad | None = None
        self._read: frozenset[str] = frozenset()
        self._results: dict[object, T] = {}

    def __call__(self, job: Variant) -> T:
        if job.first is not self._first or len(self._results) > _RESULTS_KEPT:
            self._first, self._read, self._results = job.first, frozenset(reachable(job.first, self._reads)), {}
        key = () if self._read.isdisjoint(job.changed) else self._key(job)
        if key not in self._results:
            self._results[key] = self._compute(Description(job.ad if self._whole else self._view(job), job.commands))
        return self._results[key]

    def _key(self, job: Variant) -> object:
        return tuple((name, type(value), value) for name, value in reachable(job.ad, self._reads).items())

    def _view(self, job: Variant) -> Ad:
        return Ad(pair for pair in reachable(job.ad, self._reads).items() if pair[1] is not None)


class TranslationMemo(Generic[T]):
    """Computes a result once for all jobs of a statement that differ only in ways that no writer judges."""

    def __init__(self, compute: Callable[[Description], T]) -> None:
        self._compute = compute
        self._first: Ad | None = None
        self._decisive: frozenset[str] = frozenset()
        self._results: dict[object, T] = {}

    def __call__(self, job: Variant) -> T:
        if job.first is not self._first or len(self._results) > _RESULTS_KEPT:
            self._first, self._decisive, self._results = job.first, _decisive(job.first), {}
        if self._decisive.isdisjoint(job.changed) and not _has_decisive(job.changed):
            key: object = (*job.changes, *map(_shape, job.changes.values()))
        else:
            decisive = _decisive(job.ad)  # a changed expression may read other attributes
            key = tuple(
                (name, (type(value), value) if name.lower() in decisive else _shape(value))
                for name, value in job.changes.items()
            )
        if key not in self._results:
            self._results[key] = self._compute(Description(job.ad, job.commands))
        return self._results[key]


def _decisive(ad: Ad) -> frozenset[str]:
    return frozenset(reachable(ad, _decisive_among(tuple(ad))))


@functools.lru_cache(maxsize=64)
def _decisive_among(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if _DECISIVE.match(name.lower()))


@functools.lru_cache(maxsize=256)
def _has_decisive(names: frozenset[str]) -> bool:
    return any(map(_DECISIVE.match, names))


def _shape(value: Value) -> object:
    """Whether it is empty or zero, and its unusual characters and URL schemes."""
    if type(value) is int:
        return (value > 0) - (value < 0)
    if type(value) is not str:
        return type(value), bool(value), _shape(str(value))
    marks = value and _distinct(value.encode(errors="surrogatepass").translate(None, _ORDINARY))
    return (marks, frozenset(_SCHEME.findall(value))) if "://" in value else marks


@functools.lru_cache(maxsize=256)
def _distinct(characters: bytes) -> frozenset[int]:
    return frozenset(characters)


@functools.lru_cache(maxsize=256)
def _in_lower_case(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(str.lower, names))
