"""Reads what was typed into the job list's Find box, and says how it was read."""

import difflib
import re

from gateway.api.board import Board
from gateway.web import views
from translators.ad import Ad, Expr
from translators.classad import classads
from translators.errors import InputError

_ID = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_OPERATOR = re.compile(r"[=<>!]|&&|\|\||\w\(|\sis(?:nt)?\s", re.IGNORECASE)
_STRING = r'"(?:[^"\\]|\\.)*"'
_LONE_EQUALS = re.compile(rf"{_STRING}|=[?!]=|[=!<>]=|(=)")
_ATTRIBUTE = re.compile(rf"{_STRING}|(?<!\w)([A-Za-z_]\w*+)(?!\s*[(.])")
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt"}
_NO_JOB = ["0"]  # clusters start at 1


class Query:
    """The jobs with these ids, or with none all jobs."""

    is_search = False  # it may read every job

    def __init__(self, ids: list[str], reading: str = "") -> None:
        self.ids = ids
        self._reading = reading

    def matches(self, ad: Ad) -> bool:
        return True

    def reading(self, *, has_found: bool) -> str:
        return self._reading


class _Search(Query):
    """The jobs whose row has the text, and those for which it is true as an expression."""

    is_search = True

    def __init__(self, text: str, *, is_literal: bool = False, remark: str = "") -> None:
        super().__init__([], remark)
        self._text = text
        self._expression = self._mistake = ""
        self._names: set[str] = set()  # of the attributes that the jobs read so far have
        if not is_literal and _OPERATOR.search(text):
            meant = _LONE_EQUALS.sub(lambda found: "==" if found[1] else found[0], text)
            try:
                parsed = classads.parse(meant)
            except InputError as error:
                self._mistake = f"It was not read as an expression: {error}."
            else:
                self._expression = meant if isinstance(parsed, Expr) else ""
                self._is_true = classads.matcher(parsed)

    def matches(self, ad: Ad) -> bool:
        if self._expression:
            self._names.update(ad)
            if self._is_true(ad):
                return True
        return views.row_has(ad, self._text)

    def reading(self, *, has_found: bool) -> str:
        also = self._expression and f", or for which {self._expression} is true"
        doubts = [] if has_found else [self._mistake, *self._unknown_attributes()]
        return " ".join(filter(None, [self._reading, f"Jobs with the text “{self._text}”{also}.", *doubts]))

    def _unknown_attributes(self) -> list[str]:
        known, remarks = {name.lower(): name for name in self._names}, []
        for name in dict.fromkeys(filter(None, _ATTRIBUTE.findall(self._expression))) if known else ():
            if name.lower() not in known.keys() | _KEYWORDS:
                likely = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8)
                guess = f"; did you mean {known[likely[0]]}?" if likely else "."
                remarks.append(f"No job that was searched has the attribute {name}{guess}")
        return remarks


def read(text: str, board: Board) -> Query:
    """Numbers are ids if any of them is a job's. Anything else, and anything in quotes, is searched for."""
    if not (text := text.strip()):
        return Query([])
    if quoted := re.fullmatch(r'"([^"]+)"', text):
        return _Search(quoted[1], is_literal=True)
    words = re.findall(r"[^\s,]+", text)
    if not words or not all(re.fullmatch(_ID, word) for word in words):
        return _Search(text)
    absent = [word for word in words if not _exists(word, board)]
    lack = f"There is no job or cluster {', '.join(absent)}." if absent else ""
    if len(absent) == len(words):
        return _Search(text, remark=lack)
    return Query(words, f"Read as ids; to search for it as text, put it in double quotes. {lack}".strip())


def of_group(board: Board, key: str) -> Query:
    """The jobs of one row of the overview's holds."""
    if group := board.holds.by_key.get(key):
        return Query(list(map(str, group.joined)), "The jobs that are held for one cause.")
    return Query(_NO_JOB, "No job is held for that cause any more.")


def _exists(job_or_cluster: str, board: Board) -> bool:
    cluster, _, proc = job_or_cluster.partition(".")
    batch = board.batches.get(int(cluster))
    return batch is not None and int(proc or 0) < len(batch.states)
