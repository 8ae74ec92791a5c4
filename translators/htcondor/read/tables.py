"""`queue from table(OPTIONS) FILE`: rows whose columns are named by a row of headings."""

import re
from typing import NamedTuple

from translators.errors import InputError
from translators.htcondor.read import values


class Table(NamedTuple):
    header: int | None = 0  # the row of headings
    skip: int = 0
    separator: str = ","
    blanks_separate: bool = False
    trim: bool = True

    def cells(self, row: str, columns: int = 0) -> list[str]:
        """The last of `columns` takes the rest. As in HTCondor, quotes group nothing."""
        marks = re.escape(self.separator + " \t" * self.blanks_separate)
        if columns == 1 or not marks:
            return [row]
        parts = re.split(f"[{marks}]" + "[ \t]*" * self.blanks_separate, row, maxsplit=max(0, columns - 1))
        return [part.strip(" \t") for part in parts] if self.trim else parts

    def read(self, rows: list[str], variables: tuple[str, ...]) -> tuple[tuple[str, ...], list[dict[str, str]]]:
        """The variables, which the headings replace, and each row's values."""
        if self.header is not None:
            if self.header >= len(rows):
                raise InputError(f"the table has no row {self.header + 1} to take its headings from")
            variables = tuple(self.cells(rows[self.header]))
            if odd := [name for name in variables if not re.fullmatch(r"[A-Za-z_][\w.]*", name)]:
                cause = f"the heading {values.shown(odd[0])} can't name a variable; use letters, digits and _"
                raise InputError(f"{cause}, and name another separator than the comma as in `table(sep=;)`")
            rows = rows[self.header + 1 + self.skip :]
        return variables, [dict(zip(variables, self.cells(row, len(variables)), strict=False)) for row in rows]


_NAMED = {"standard": Table(None, blanks_separate=True), "csv": Table(None)}


def with_options(written: str) -> Table:
    table = Table()
    for option in filter(None, map(str.strip, re.split(r"(?<!\bsep=),", written, flags=re.IGNORECASE))):
        name, _, value = (part.strip() for part in option.partition("="))
        match name.lower():
            case "standard" | "csv":
                table = _NAMED[name.lower()]
            case "header":
                row = -1 if value.lower() == "none" else values.integer(value)
                table = table._replace(header=None if row < 0 else row)
            case "skip":
                table = table._replace(skip=max(0, values.integer(value)))
            case "trim":
                table = table._replace(trim=values.flag(value))
            case "comma_sep":
                table = table._replace(separator="," * values.flag(value))
            case "sep":
                table = table._replace(separator="\t" if value in ("", "\\t") else value[0])
            case _:
                known = "csv, standard, header=N, skip=N, sep=X, comma_sep=BOOL and trim=BOOL"
                raise InputError(f"{values.shown(option)} is no option of a table; it takes {known}")
    return table
