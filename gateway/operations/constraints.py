"""Finds the job ids in a constraint. Tools ask for jobs that way, and it must not cost a look at every job."""

import functools
import re
from typing import NamedTuple

from gateway.lifecycle.states import JobId
from gateway.store.selection import Selection
from translators.classad import classads

_NUMBER = r"(?:0|[1-9][0-9]{0,14})"
_NAME, _IS = r"(?:my\.)?(?P<name>cluster|proc)id", r"(?:\s*+(?:==|=\?=)\s*+|\s++is\s++)"
_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_NAME}{_IS}(?P<numbers>{_NUMBER})",
        rf"(?P<numbers>{_NUMBER}){_IS}{_NAME}",
        rf"member\s*+\(\s*+{_NAME}\s*+,\s*+\{{\s*+(?P<numbers>{_NUMBER}(?:\s*+,\s*+{_NUMBER})*+)\s*+\}}\s*+\)",
    )
]
_UNSAFE = re.compile(r"//|/\*|\?:")  # a comment hides operators, and how tightly `?:` binds depends on the version
_MOST_JOBS = 100_000


class Narrowed(NamedTuple):
    selection: Selection  # no other job meets the constraint
    rest: str  # what those jobs must also meet; empty if nothing


@functools.lru_cache(16)
def narrow(constraint: str) -> Narrowed:
    """Raises InputError unless it is an expression. Its list of ids is free of the limit on operators."""
    narrowed = _narrow(constraint) or Narrowed(Selection(), constraint)
    if narrowed.rest:
        classads.parse(narrowed.rest)
    return narrowed


def _narrow(constraint: str) -> Narrowed | None:
    if "clusterid" not in constraint.lower() or _UNSAFE.search(constraint) or _depth(constraint) > classads.MAX_NESTING:
        return None
    clauses = classads.operands(constraint, "&&")
    if not all(clauses):
        return None
    selection, others = _of_clauses(clauses)
    for index, clause in enumerate(clauses if selection is None else ()):
        if selection := _of_alternatives(clause):
            others = clauses[:index] + clauses[index + 1 :]
            break
    return Narrowed(selection, " && ".join(f"({clause})" for clause in others)) if selection else None


def _of_clauses(clauses: list[str]) -> tuple[Selection | None, list[str]]:
    """The jobs that these conditions name together, and the conditions that are left."""
    numbers: dict[str, list[int]] = {}
    others = []
    for clause in clauses:
        found = next(filter(None, (form.fullmatch(clause) for form in _FORMS)), None)
        if found and found["name"].lower() not in numbers:
            numbers[found["name"].lower()] = list(map(int, found["numbers"].split(",")))
        else:
            others.append(clause)
    clusters, procs = numbers.get("cluster", []), numbers.get("proc", [])
    if not clusters or len(clusters) * len(procs) > _MOST_JOBS:
        return None, clauses
    jobs = tuple(JobId(cluster, proc) for cluster in clusters for proc in procs)
    return Selection(jobs=jobs) if jobs else Selection(tuple(clusters)), others


def _of_alternatives(text: str) -> Selection | None:
    clusters: list[int] = []
    jobs: list[JobId] = []
    for alternative in classads.operands(text, "||"):
        selection, others = _of_clauses(classads.operands(alternative, "&&"))
        if selection is None or others:
            return None
        clusters += selection.clusters
        jobs += selection.jobs
    return Selection(tuple(clusters), tuple(jobs))


def _depth(text: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        deepest = max(deepest, depth)
    return deepest
