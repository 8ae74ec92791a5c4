"""A job's output as a terminal would leave it: colours kept, and redrawn lines in their last form."""

import itertools
import re
from typing import NamedTuple

from rich.color import Color, ColorSystem

_TOKEN = re.compile(
    r"\x1b\[(?P<numbers>[0-?]*)[ -/]*(?P<command>[@-~]|\Z)"
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # a window's title, or a link's address
    r"|\x1b[ -/]*[0-~]?"
    r"|(?P<character>.)",
    re.DOTALL,
)
# Black and white are left to the page, which may be either.
_COLOURS = ("", "red", "green", "yellow", "blue", "magenta", "cyan", "")
_FARTHEST_COLUMN = 200  # that a mere move reaches, so that a few bytes can't make a huge page


class _Pen(NamedTuple):
    colour: str = ""
    bold: bool = False


_BLANK = (" ", _Pen())


def render(text: str) -> list[tuple[str, str]]:
    """Return the runs of text, each with its style: a colour's name and `bold`, as far as they apply."""
    screen = _Screen()
    for token in _TOKEN.finditer(text):
        if token["character"]:
            screen.put(token["character"])
        elif token["command"]:
            numbers = [int(part[:6]) if part.isdecimal() else 0 for part in re.split("[;:]", token["numbers"])]
            screen.obey(token["command"], numbers)
    cells = [cell for line in screen.lines for cell in (*line, ("\n", _Pen()))][:-1]
    return [
        ("".join(character for character, _ in run), f"{pen.colour} {'bold' * pen.bold}".strip())
        for pen, run in itertools.groupby(cells, key=lambda cell: cell[1])
    ]


class _Screen:
    """It has no edges, so a line never wraps, and nothing scrolls away."""

    def __init__(self) -> None:
        self.lines: list[list[tuple[str, _Pen]]] = [[]]
        self._row = self._column = 0
        self._pen = _Pen()

    def put(self, character: str) -> None:
        if character == "\n":
            self._row, self._column = self._row + 1, 0
            self.lines += [[]] if self._row == len(self.lines) else []
        elif character == "\r":
            self._column = 0
        elif character == "\b":
            self._column = max(0, self._column - 1)
        elif character == "\t" or (character >= " " and character != "\x7f"):
            line = self.lines[self._row]
            line += [_BLANK] * (self._column - len(line))
            line[self._column : self._column + 1] = [(character, self._pen)]
            self._column += 1

    def obey(self, command: str, numbers: list[int]) -> None:
        line, steps = self.lines[self._row], numbers[0] or 1
        match command:
            case "m":
                self._pen = _changed(self._pen, numbers)
            case "A" | "F":
                self._move_to_row(self._row - steps, to_start=command == "F")
            case "B" | "E":
                self._move_to_row(self._row + steps, to_start=command == "E")
            case "C":
                self._column = max(self._column, min(self._column + steps, _FARTHEST_COLUMN))
            case "D":
                self._column = max(0, self._column - steps)
            case "G":
                self._column = min(steps - 1, _FARTHEST_COLUMN)
            case "K" if numbers[0] == 1:
                line[: self._column + 1] = [_BLANK] * len(line[: self._column + 1])
            case "K":
                del line[0 if numbers[0] else self._column :]
            case "J" if not numbers[0]:
                del line[self._column :], self.lines[self._row + 1 :]

    def _move_to_row(self, row: int, *, to_start: bool) -> None:
        self._row = max(0, min(row, len(self.lines) - 1))
        self._column = 0 if to_start else min(self._column, _FARTHEST_COLUMN)


def _changed(pen: _Pen, numbers: list[int]) -> _Pen:
    rest = iter(numbers)
    for number in rest:
        if number == 0:
            pen = _Pen()
        elif number in (1, 22):
            pen = pen._replace(bold=number == 1)
        elif number == 39:
            pen = pen._replace(colour="")
        elif 30 <= number <= 37 or 90 <= number <= 97:
            pen = pen._replace(colour=_COLOURS[number % 10])
        elif number in (38, 48):
            parts = [min(255, next(rest, 0)) for _ in range(3 if next(rest, 0) == 2 else 1)]
            fine = Color.from_rgb(*parts) if len(parts) == 3 else Color.from_ansi(parts[0])
            if number == 38:
                pen = pen._replace(colour=_COLOURS[(fine.downgrade(ColorSystem.STANDARD).number or 0) % 8])
    return pen
