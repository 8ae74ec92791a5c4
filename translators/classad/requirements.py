"""A job's `requirements`, clause by clause, for writers that can say the simple ones."""

import math
import re
from typing import NamedTuple

from translators.ad import Expr, Value
from translators.classad import classads
from translators.job import Job

_NAME = r"(?:TARGET\.)?([A-Za-z_]\w*)"
_OPERAND = r'"(?:[^"\\]|\\.)*"|-?[\w.+]+'
_OPERATOR = r"==|!=|=\?=|=!=|isnt|is|<=|>=|<|>"
_SAME = {"=?=": "==", "is": "==", "=!=": "!=", "isnt": "!="}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}


class Clause(NamedTuple):
    """A condition. If it compares one attribute of the machine with a known value, the other fields say how."""

    text: str
    attribute: str = ""  # in lower case
    operator: str = ""  # == != < <= > >=; a bare `HasX` is `== true`
    value: Value = None

    @property
    def minimum(self) -> int | None:
        """The least whole number that meets the clause, if it is a lower bound."""
        if self.operator not in (">", ">=") or not isinstance(self.value, int | float):
            return None
        return math.floor(self.value) + 1 if self.operator == ">" else math.ceil(self.value)


def clauses_of(job: Job) -> list[Clause]:
    return [_read(text, job) for text in classads.clauses(job.requirements)]


def alternatives_of(clause: Clause, job: Job) -> list[Clause]:
    """What `||` joins in it."""
    return [_read(text, job) for text in classads.operands(clause.text, "||")]


def _read(text: str, job: Job) -> Clause:
    readings = []
    if bare := re.fullmatch(rf"(!?) ?{_NAME}", text, re.IGNORECASE):
        readings.append((bare[2], "==", "false" if bare[1] else "true"))
    if forward := re.fullmatch(rf"{_NAME} ({_OPERATOR}) ({_OPERAND})", text, re.IGNORECASE):
        readings.append((forward[1], forward[2], forward[3]))
    if backward := re.fullmatch(rf"({_OPERAND}) ({_OPERATOR}) {_NAME}", text, re.IGNORECASE):
        readings.append((backward[3], _MIRRORED.get(backward[2], backward[2]), backward[1]))
    for name, operator, operand in readings:
        names_the_job = name in job.ad and f"target.{name}".lower() not in text.lower()
        if names_the_job or name.lower() in ("true", "false", "undefined"):
            continue
        value = classads.evaluate(Expr(operand), job.ad)
        if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return Clause(text, name.lower(), _SAME.get(operator, operator), value)
    return Clause(text)
