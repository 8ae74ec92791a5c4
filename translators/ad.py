"""A ClassAd as plain Python values, so that reading and storing one needs no ClassAd library."""

import math
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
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
        self.merge(attributes)

    def merge(self, attributes: Mapping[str, Value] | Iterable[tuple[str, Value]]) -> None:
        """`update`, several times faster."""
        if type(attributes) is Ad:
            self._entries.update(attributes._entries)
            return
        for name, value in attributes.items() if isinstance(attributes, Mapping) else attributes:
            self._entries[name.lower()] = (name, value)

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

    def pairs(self) -> Iterable[tuple[str, Value]]:
        """`items`, several times faster."""
        return self._entries.values()

    def value(self, name: str) -> Value:
        """The attribute as written; None when absent."""
        entry = self._entries.get(name.lower())
        return entry[1] if entry else None

    def text(self, name: str) -> str:
        """A string attribute; empty when absent or of another type."""
        value = self.value(name)
        return value if isinstance(value, str) else ""

    def integer(self, name: str, default: int = 0) -> int:
        """A literal, finite number, without evaluating anything."""
        value = self.value(name)
        return int(value) if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else default

    def difference(self, base: "Ad") -> dict[str, Value]:
        """The attributes that `base` lacks or holds otherwise."""
        theirs = base._entries
        return {
            entry[0]: entry[1]
            for key, entry in self._entries.items()
            if (other := theirs.get(key)) is not entry
            and (other is None or other[1] != entry[1] or type(other[1]) is not type(entry[1]))
        }

    def changes_from(self, base: "Ad") -> dict[str, Value]:
        """What makes this ad of `base`: the `difference`, and None for each attribute that only `base` has."""
        changes = self.difference(base)
        if not base._entries.keys() <= self._entries.keys():
            changes |= {name: None for key, (name, _) in base._entries.items() if key not in self._entries}
        return changes
