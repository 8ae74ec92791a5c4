"""Whether a job's requirements ask for Windows, allow it, or rule it out. The runner can't start there."""

import re

from translators.ad import Ad, Expr, Value
from translators.classad import classads
from translators.classad.declared import machine_names
from translators.classad.likeness import reachable
from translators.job import Job

NOT_WINDOWS = 'TARGET.OpSys != "WINDOWS"'

_NAMES = ("OpSys", "OpSysAndVer", "OpSysLegacy", "OpSysName", "OpSysShortName", "OpSysLongName")
_VERSIONS = ("OpSysVer", "OpSysMajorVer")
_LOWER_NAMES = frozenset(map(str.lower, _NAMES))
_OF_THE_SYSTEM = _LOWER_NAMES | frozenset(map(str.lower, _VERSIONS))
_WINDOWS_NAME = re.compile(r"\bWIN[\w .]*", re.IGNORECASE)
_OTHER_NAMES = ("LINUX", "MACOS", "OSX", "FREEBSD")


def requires_windows(job: Job | Ad) -> bool:
    return bool(windows_clauses(job))


def windows_clauses(job: Job | Ad) -> list[str]:
    """The clauses that only a Windows machine can meet."""
    clauses, ad = _about_system(job)
    return [clause for clause in clauses if _means_windows(clause, ad)]


def own_windows_clauses(ad: Ad) -> list[str]:
    """Those that the gateway matches by. Only a remote pool reads Remote_Requirements."""
    return windows_clauses(ad | {"Remote_Requirements": None})


def allows_windows(job: Job | Ad) -> bool:
    """HTCondor keeps a job to the system that it was submitted from, unless its requirements name one."""
    clauses, ad = _about_system(job)
    named = [clause for clause in clauses if _reads_only_system(clause, ad)]
    return bool(clauses) and all(_holds_on_windows(clause, ad, OpSys="WINDOWS") for clause in named)


def is_windows(name: str) -> bool:
    """For a value of OpSys, which was WINNT51 and the like in old pools."""
    return name.upper().startswith("WIN")


def _about_system(job: Job | Ad) -> tuple[list[str], Ad]:
    """The clauses that read a machine's system, of the requirements that a remote pool would get."""
    ad, own = (job, job.value("Requirements")) if isinstance(job, Ad) else (job.ad, Expr(job.requirements))
    requirements = ad.value("Remote_Requirements") or own
    if not isinstance(requirements, Expr) or not _reads_system(requirements, ad):
        return [], ad
    return [clause for clause in classads.clauses(requirements.text) if _reads_system(Expr(clause), ad)], ad


def _reads_system(expression: Expr, ad: Ad) -> bool:
    return not _LOWER_NAMES.isdisjoint(reachable(ad, classads.references(expression)))


def _reads_only_system(text: str, ad: Ad) -> bool:
    return _OF_THE_SYSTEM.issuperset(map(str.lower, machine_names(text, ad)))


def _means_windows(text: str, ad: Ad) -> bool:
    if len(parts := classads.operands(text, "&&")) > 1:
        return any(_means_windows(part, ad) for part in parts)
    if len(parts := classads.operands(text, "||")) > 1:
        return all(_means_windows(part, ad) for part in parts)
    is_met_elsewhere = (_holds(text, ad, dict.fromkeys(_NAMES, name)) for name in _OTHER_NAMES)
    # A version alone says nothing: 1000 passes `OpSysMajorVer >= 9` too.
    is_met = _reads_only_system(text, ad) and _holds_on_windows(text, ad, **dict.fromkeys(_VERSIONS))
    return is_met and not any(is_met_elsewhere)


def _holds_on_windows(text: str, ad: Ad, **fixed: Value) -> bool:
    """It is tried with each name for Windows that it mentions, so that every way to compare them is understood."""
    mentioned = " ".join((text, *map(classads.unparse, reachable(ad, classads.references(Expr(text))).values())))
    names = {"WINDOWS", "WINDOWS1000", "WINNT100", *_WINDOWS_NAME.findall(mentioned)}
    versions: dict[str, Value] = dict.fromkeys(_VERSIONS, 1000)
    return any(_holds(text, ad, dict.fromkeys(_NAMES, name) | versions | fixed) for name in names)


def _holds(text: str, ad: Ad, machine: dict[str, Value]) -> bool:
    return classads.is_true(classads.evaluate(Expr(text), ad, machine))
