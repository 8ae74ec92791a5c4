"""A ClassAd as plain Python values, so that reading and storing one needs no ClassAd library."""

import math
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from itertools import chain, compress, repeat
from operator import is_not
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Expr:
    """An expression that is not a literal, in new ClassAd syntax."""

    text: str

    def __str__(self) -> str:
        return self.text


# None is `undefined`.
Value: TypeAlias = "str | int | float | bool | Expr | tuple[Value, ...] | None"


class Ad(MutableMapping[str, Value]):
    """Attributes whose names ignore case but keep their spelling."""

    __slots__ = ("_entries",)

    def __init__(self, attributes: Mapping[str, Value] | Iterable[tuple[str, Value]] = ()) -> None:
        self._entries: dict[str, tuple[str, Value]] = {}
        if attributes:
            self.merge(attributes)

    def merge(self, attributes: Mapping[str, Value] | Iterable[tuple[str, Value]]) -> None:
        """`update`, several times faster."""
        if type(attributes) is Ad:
            self._entries.update(attributes._entries)
            return
        entries = self._entries
        for pair in attributes.items() if isinstance(attributes, (dict, Mapping)) else attributes:
            entries[pair[0].lower()] = pair

    def __or__(self, other: Mapping[str, Value]) -> "Ad":
        merged = Ad(self)
        merged.merge(other)
        return merged

    def __getitem__(self, name: str) -> Value:
        return self._entries[name.lower()][1]

    def __setitem__(self, name: str, value: Value) -> None:
        self._entries[name.lower()] = (name, value)

    def __delitem__(self, name: str) -> None:
        del self._entries[name.lower()]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._entries

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Ad({dict(self._entries.values())!r})"

    def has_any(self, names: Iterable[str]) -> bool:
        """The names must be in lower case."""
        return not self._entries.keys().isdisjoint(names)

    def pairs(self) -> Iterable[tuple[str, Value]]:
        """`items`, several times faster."""
        return self._entries.values()

    def value(self, name: str) -> Value:
        """The attribute as written; None when absent."""
        entry = self._entries.get(name.lower())
        return entry[1] if entry else None

    def text(self, name: str) -> str:
        """A string attribute; empty when absent or of another type."""
        entry = self._entries.get(name.lower())
        return entry[1] if entry and isinstance(entry[1], str) else ""

    def integer(self, name: str, default: int = 0) -> int:
        """A literal, finite number, without evaluating anything."""
        value = self.value(name)
        return int(value) if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else default

    def difference(self, base: "Ad") -> dict[str, Value]:
        """The attributes that `base` lacks or holds otherwise."""
        ours, theirs = self._entries, base._entries
        # An ad is mostly a copy of its base, so most entries are the very same objects, in the same places.
        moved = compress(ours, map(is_not, ours.values(), chain(theirs.values(), repeat(None))))
        found = {}
        for key in moved:
            (name, value), other = ours[key], theirs.get(key)
            if other is None or other[1] != value or type(other[1]) is not type(value):
                found[name] = value
        return found

    def changes_from(self, base: "Ad") -> dict[str, Value]:
        """What makes this ad of `base`: the `difference`, and None for each attribute that only `base` has."""
        ours, theirs = self._entries, base._entries
        changes = self.difference(base)
        if len(ours) != len(theirs) or not all(map(theirs.__contains__, map(str.lower, changes))):
            changes |= {name: None for key, (name, _) in theirs.items() if key not in ours}
        return changes
