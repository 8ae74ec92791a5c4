"""The changes that would make a job match."""

import difflib
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from gateway.explain.wording import qedit
from gateway.formatting import job_id
from gateway.placement.match import OF_GPUS, START, SYSTEM, Condition, conditions, offered, unmet
from translators.ad import Ad, Expr, Value
from translators.classad import classads, systems
from translators.classad.declared import machine_names

_AMOUNTS = {
    "memory": ("memory", " MiB"),
    "disk": ("disk", " KiB"),
    "cpus": ("CPUs", ""),
    "gpus": ("GPUs", ""),
    "maxwalltime": ("time", " s"),
    "nodes": ("nodes", ""),
}
_OLD_VALUES = {
    "INTEL": "HTCondor's old name for 32-bit x86; 64-bit PCs are X86_64",
    r"WINNT\d*": "HTCondor's old name for a Windows system; today's machines say WINDOWS",
    r"SOLARIS\d*|IRIX\d*|HPUX\d*|OSF1|AIX\d*": "an old Unix system; the program must be built again for Linux",
    r"SUN4\w|SGI|ALPHA|HPPA\d|IA64|PPC": "a retired kind of processor; the program must be built again",
}
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_QUOTED_OR_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|[\w.]+')
_COMPARISON = re.compile(r"(?<![\w.])([\w.]++)\s*+(?:[=!]=|=[?!]=|is(?:nt)?\b)\s*+([\w.]+)")
_VALUES_SHOWN = 5


class _Remedy(NamedTuple):
    cause: str
    value: Value = True  # for the condition's source; of Requirements, for that clause alone


class Advice(NamedTuple):
    causes: tuple[str, ...] = ()  # none if the job fits
    cure: str = ""  # the command that would make it fit, if one would


def advice(job: Ad, machines: Sequence[Ad], other_pools: Sequence[str] = ()) -> Advice:
    """What keeps the job from the machine that suits it best. A Windows job may be sent on to one of `other_pools`."""
    if not machines:
        return Advice(("The site shows no machine that takes jobs.",))
    lines: list[str] = []
    edits: dict[str, Value] = {}
    if (meant := _without_repeated_name(job.value("Requirements"))) is not None:
        lines = ["The value of Requirements repeats `Requirements =`; qedit takes the name, then the expression alone."]
        edits["Requirements"] = meant
    causes, quoted, clauses = _with_quotes(job | edits, machines)
    lines += causes
    if quoted:
        edits["Requirements"] = _all_of(clauses)
    job = job | edits
    if asked := systems.own_windows_clauses(job):
        # Its program can't run on the others, however well they suit it.
        if not (windows := [machine for machine in machines if systems.is_windows(machine.text("OpSys"))]):
            cause, cure = _elsewhere(job, other_pools)
            lines.append(f"No machine here runs Windows, so with {asked[0]} the job needs a remote pool. {cause}")
            return Advice(tuple(lines), qedit(job, edits) if edits else cure)
        machines = windows
    return _advice(job, machines, lines, edits, quoted)


def _advice(job: Ad, machines: Sequence[Ad], lines: list[str], edits: dict[str, Value], kept: list[str]) -> Advice:
    """No clause of `kept` is dropped."""
    needs = conditions(job, machines)
    nearest, lacking = unmet(needs, machines)
    clauses = {need.clause.text: need.clause.text for need in needs if need.source == "Requirements"}
    for need in lacking:
        cause, value = _remedy(need, job, nearest, machines)
        lines.append(cause)
        if need.source == "Requirements":
            if value is not True or need.clause.text not in kept:
                clauses[need.clause.text] = classads.unparse(value)
            edits["Requirements"] = _all_of([text for text in clauses.values() if text != "true"])
        elif value is not True:
            edits[need.source] = value
            edits |= {"MinHosts": value} if need.source == "MaxHosts" else {}
    return Advice(tuple(lines), qedit(job, edits) if edits else "")


def _with_quotes(job: Ad, machines: Sequence[Ad]) -> tuple[list[str], list[str], list[str]]:
    """Put in forgotten quotes. Gives a cause for each, the clauses that gained them, and all clauses."""
    causes, quoted, clauses = [], [], []
    for need in conditions(job, machines):
        if need.source != "Requirements":
            continue
        text = need.clause.text
        for word in () if any(need.met) else _bare_texts(text, job, machines):
            hint = f'as a value it needs quotes, "{word}".'
            causes.append(f"No machine here has the attribute {word}, which {need.text} reads; {hint}")
            text = re.sub(rf'(?<![\w".]){re.escape(word)}(?![\w".])', f'"{word}"', text)
        clauses.append(text)
        quoted += [text] * (text != need.clause.text)
    return causes, quoted, clauses


def _bare_texts(clause: str, job: Ad, machines: Sequence[Ad]) -> list[str]:
    """The unknown names that are some machine's text, or are compared with an attribute that holds text."""
    unknown = _unknown_attributes(clause, job, machines)
    if not unknown:
        return []
    texts = {(name.lower(), text.lower()) for each in machines for name in each if (text := each.text(name))}
    values, textual = {text for _, text in texts}, {name for name, _ in texts}
    compared = {
        word
        for pair in _COMPARISON.findall(clause)
        for name, word in (pair, pair[::-1])
        if name.lower().removeprefix("target.") in textual and not _likely_name(word, machines)
    }
    words = dict.fromkeys(_QUOTED_OR_WORD.findall(clause))  # a host's name has dots
    return [word for word in words if word.split(".")[0] in unknown and (word.lower() in values or word in compared)]


def _elsewhere(job: Ad, pools: Sequence[str]) -> tuple[str, str]:
    """Where a Windows job could go, and the command for that."""
    if pools:
        cause = f"Try {' or '.join(pools)}; `gridgate status -pool {pools[0]}` shows the machines there."
        return cause, shlex.join(["gridgate", "move", job_id(job), pools[0]])
    cause = "Add one that has Windows machines with `gridgate sites add`, and send the job there."
    return cause, f"gridgate sites add NAME condor SCHEDD COLLECTOR && gridgate move {job_id(job)} NAME"


def _remedy(need: Condition, job: Ad, machine: Ad, machines: Sequence[Ad]) -> _Remedy:
    clause = need.clause
    if need.source == START:
        rule = classads.unparse_old(machine.value(START))
        return _Remedy(f"The machine's START expression, {rule}, refuses the job for now; see `start` under [pool].")
    if need.source == "BatchQueue":
        queues = ", ".join(dict.fromkeys(other.text("Queue") for other in machines if "Queue" in other))
        wanted = f"the queue {clause.value}" if clause.value else "the default queue"
        fault = f"The job does not fit {wanted}" if any(need.met) else f"There is no queue {clause.value}"
        return _Remedy(f"{fault}; the queues are: {queues}.", machine.text("Queue"))
    if need.source == SYSTEM:
        return _Remedy('The machines that suit it run Windows. A job gets those if it requires OpSys == "WINDOWS".')
    if need.source in OF_GPUS:
        return _Remedy(_mismatch(need, job, machines))
    if need.source != "Requirements":
        most = offered(clause.attribute, machine, machines)
        asked = f"{need.source} is {clause.value}" + f" for each of {need.times} nodes" * (need.times > 1)
        cause = f"{asked}, but {_most(clause.attribute, most, machines)}."
        if clause.attribute == "cpus" and most < need.times:
            return _Remedy(f"{cause} Submit it with a machine_count of {most} or less.")
        return _Remedy(cause, _lasting(clause.attribute, most) // need.times)
    cause = " ".join([_mismatch(need, job, machines), *_of_old_values(clause.text)])
    if clause.text in systems.own_windows_clauses(job):
        return _Remedy(cause, Expr(f"TARGET.OpSys == {classads.quote(machine.text('OpSys'))}"))
    if unknown := _unknown_attributes(clause.text, job, machines):
        return _respelt(need, unknown, job, machine, machines)
    name = next((name for name in machine if name.lower() == clause.attribute), "")
    value = machine.value(name)
    if clause.operator in (">", ">=") and type(value) is int and not isinstance(clause.value, str):
        cause = f"Requirements ask for {need.text}, but {_most(name, value, machines)}."
        return _Remedy(cause, Expr(f"TARGET.{name} >= {_lasting(clause.attribute, value)}") if value else True)
    if clause.operator == "==" and clause.attribute in ("arch", "opsys") and value:
        return _Remedy(cause, Expr(f"TARGET.{name} == {classads.unparse(value)}"))
    return _Remedy(cause)


def _lasting(attribute: str, amount: int) -> int:
    """Free disk space changes from one moment to the next."""
    return amount * 9 // 10 if attribute == "disk" else amount


def _most(attribute: str, amount: int, machines: Sequence[Ad]) -> str:
    noun, unit = _AMOUNTS.get(attribute.lower(), (attribute, ""))
    is_most = amount >= max(offered(attribute, machine, machines) for machine in machines)
    where = "here" if is_most else "where the job fits otherwise"
    return f"the most {noun} {where} is {amount}{unit}" if amount else f"there are no {noun} {where}"


def _mismatch(need: Condition, job: Ad, machines: Sequence[Ad]) -> str:
    facts = []
    for name in machine_names(need.clause.text, job):
        values = list(dict.fromkeys(classads.unparse_old(machine.value(name)) for machine in machines))
        facts.append(f"{name} is {' or '.join(values[:_VALUES_SHOWN])}{' ...' * (len(values) > _VALUES_SHOWN)}")
    if not facts:
        return f"{need.text} is not true, whatever the machine."
    which = "No machine that suits the job otherwise" if any(need.met) else "No machine"
    return f"{which} meets {need.text}; here {', and '.join(facts)}."


def _of_old_values(text: str) -> list[str]:
    return [
        f'"{value}" is {meaning}.'
        for value in dict.fromkeys(_STRING.findall(text))
        for pattern, meaning in _OLD_VALUES.items()
        if re.fullmatch(pattern, value, re.IGNORECASE)
    ]


def _unknown_attributes(text: str, job: Ad, machines: Sequence[Ad]) -> list[str]:
    return [name for name in machine_names(text, job) if not any(name in machine for machine in machines)]


def _respelt(need: Condition, unknown: list[str], job: Ad, machine: Ad, machines: Sequence[Ad]) -> _Remedy:
    """The clause with each name as it was likely meant; where that would not match either, it goes."""
    causes, meant = [], need.clause.text
    for name in unknown:
        spelling, hint = name, "if it is true of them, declare it under `attributes` in the config file."
        if likely := _likely_name(name, machines):
            spelling, hint = likely, f"did you mean {likely}?"
        causes.append(f"No machine here has the attribute {name}, which {need.text} reads; {hint}")
        meant = re.sub(rf'(?<![\w"]){name}(?![\w"])', spelling, meant)
    holds = classads.is_true(classads.evaluate(Expr(meant), job, machine))
    return _Remedy(" ".join(causes), Expr(meant) if holds else True)


def _likely_name(misspelt: str, machines: Sequence[Ad]) -> str:
    names = {name.lower(): name for machine in machines for name in machine}
    return next((names[name] for name in difflib.get_close_matches(misspelt.lower(), names, n=1, cutoff=0.8)), "")


def _without_repeated_name(requirements: Value) -> Value:
    """`Requirements = X` can be stored only in quotes, or with `==`. Gives X."""
    text = requirements if isinstance(requirements, str) else classads.unparse_old(requirements)
    repeated = re.fullmatch(r"\s*Requirements\s*==?(.*)", text, re.IGNORECASE | re.DOTALL)
    return classads.parse(repeated[1]) if repeated and classads.is_expression(repeated[1]) else None


def _all_of(clauses: list[str]) -> Value:
    if len(clauses) < 2:
        return Expr(clauses[0]) if clauses else True
    return Expr(" && ".join(f"({text})" for text in clauses))
