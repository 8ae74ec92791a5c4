"""The rows that the agent has lately read or written, so that an attempt's next step need not decode them again."""

from typing import Generic, TypeVar

_MOST = 256
_Key = TypeVar("_Key")
_Row = TypeVar("_Row")


class Recent(Generic[_Key, _Row]):
    """It answers only while `trusted`: inside a transaction, where nobody else can write."""

    def __init__(self) -> None:
        self.trusted = False
        self._rows: dict[_Key, _Row] = {}

    def get(self, key: _Key) -> _Row | None:
        return self._rows.get(key) if self.trusted else None

    def keep(self, key: _Key, row: _Row) -> _Row:
        if self.trusted:
            if len(self._rows) >= _MOST:
                self._rows.clear()
            self._rows[key] = row
        else:
            self._rows.pop(key, None)
        return row

    def forget(self) -> None:
        self._rows.clear()
