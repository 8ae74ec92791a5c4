"""Finding the one item that makes a bulk call fail, without failing the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def by_halves(call: Callable[[Sequence[_Item]], _Result | None], items: Sequence[_Item]) -> Iterator[_Result]:
    """Yield `call(items)`. If that is None, some item spoilt the call, and each half is tried in the same way.

    `call` must give a result for a single item. It is never called with none, nor after the caller stops reading.
    """
    if not items:
        return
    if (result := call(items)) is not None:
        yield result
        return
    assert len(items) > 1
    half = len(items) // 2
    yield from by_halves(call, items[:half])
    yield from by_halves(call, items[half:])
