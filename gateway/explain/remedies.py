"""The changes that would make a job match."""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

from gateway.explain.wording import qedit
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
    r"WINNT\d*|WINDOWS": "a Windows system; such a job needs a remote pool with machines whose OpSys is WINDOWS",
    r"SOLARIS\d*|IRIX\d*|HPUX\d*|OSF1|AIX\d*": "an old Unix system; the program must be built again for Linux",
    r"SUN4\w|SGI|ALPHA|HPPA\d|IA64|PPC": "a retired kind of processor; the program must be built again",
}
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_VALUES_SHOWN = 5


class _Remedy(NamedTuple):
    cause: str
    value: Value = True  # for the condition's source; of Requirements, for that clause alone


class Advice(NamedTuple):
    causes: tuple[str, ...] = ()  # none if the job fits
    cure: str = ""  # the `qedit` command that would make it fit, if one would


def advice(job: Ad, machines: Sequence[Ad]) -> Advice:
    """What keeps the job from the machine that suits it best."""
    if not machines:
        return Advice(("The site shows no machine that takes jobs.",))
    if (meant := _without_repeated_name(job.value("Requirements"))) is not None:
        cause = "The value of Requirements repeats `Requirements =`; qedit takes the name, then the expression alone."
        return _advice(job, machines, [cause], {"Requirements": meant})
    return _advice(job, machines, [], {})


def _advice(job: Ad, machines: Sequence[Ad], lines: list[str], edits: dict[str, Value]) -> Advice:
    needs = conditions(job | edits, machines)
    nearest, lacking = unmet(needs, machines)
    clauses = {need.clause.text: need.clause.text for need in needs if need.source == "Requirements"}
    for need in lacking:
        cause, value = _remedy(need, job, nearest, machines)
        lines.append(cause)
        if need.source == "Requirements":
            clauses[need.clause.text] = classads.unparse(value)
            edits["Requirements"] = _all_of([text for text in clauses.values() if text != "true"])
        elif value is not True:
            edits[need.source] = value
            edits |= {"MinHosts": value} if need.source == "MaxHosts" else {}
    return Advice(tuple(lines), qedit(job, edits) if edits else "")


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
    if unknown := _unknown_attributes(clause.text, job, machines):
        return _respelt(need, unknown, job, machine, machines)
    name = next((name for name in machine if name.lower() == clause.attribute), "")
    value = machine.value(name)
    if clause.operator in (">", ">=") and type(value) is int and not isinstance(clause.value, str):
        cause = f"Requirements ask for {need.text}, but {_most(name, value, machines)}."
        return _Remedy(cause, Expr(f"TARGET.{name} >= {_lasting(clause.attribute, value)}") if value else True)
    cause = " ".join([_mismatch(need, job, machines), *_of_old_values(clause.text)])
    if clause.text in systems.windows_clauses(job) and any(other.text("OpSys") == "WINDOWS" for other in machines):
        return _Remedy(cause, Expr('TARGET.OpSys == "WINDOWS"'))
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
    names = {name.lower(): name for other in machines for name in other}
    texts = {other.text(name).lower() for other in machines for name in other}
    causes, meant = [], need.clause.text
    for name in unknown:
        spelling, hint = name, "if it is true of them, declare it under `attributes` in the config file."
        if name.lower() in texts:
            spelling, hint = f'"{name}"', f'as a value it needs quotes, "{name}".'
        elif likely := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.8):
            spelling, hint = names[likely[0]], f"did you mean {names[likely[0]]}?"
        causes.append(f"No machine here has the attribute {name}, which {need.text} reads; {hint}")
        meant = re.sub(rf'(?<![\w"]){name}(?![\w"])', spelling, meant)
    holds = classads.is_true(classads.evaluate(Expr(meant), job, machine))
    return _Remedy(" ".join(causes), Expr(meant) if holds else True)


def _without_repeated_name(requirements: Value) -> Value:
    """`Requirements = X` can be stored only in quotes, or with `==`. Gives X."""
    text = requirements if isinstance(requirements, str) else classads.unparse_old(requirements)
    repeated = re.fullmatch(r"\s*Requirements\s*==?(.*)", text, re.IGNORECASE | re.DOTALL)
    return classads.parse(repeated[1]) if repeated and classads.is_expression(repeated[1]) else None


def _all_of(clauses: list[str]) -> Value:
    if len(clauses) < 2:
        return Expr(clauses[0]) if clauses else True
    return Expr(" && ".join(f"({text})" for text in clauses))
