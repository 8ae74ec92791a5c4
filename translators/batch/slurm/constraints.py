"""A job's `requirements` as sbatch options, clause by clause."""

import re

from translators.batch.slurm.directives import Options, spell
from translators.batch.slurm.facts import SlurmFacts
from translators.classad.requirements import Clause, clauses_of
from translators.job import KIB, MIB, Job, divide_up
from translators.ledger import Ledger

NO_TMP_DISK = "no disk is reserved; set `tmp_disk = true` for a site whose nodes advertise TmpDisk"

_ALWAYS_TRUE = {("opsys", "linux"), ("hasfiletransfer", "true")}
_AMOUNTS = {"memory": ("mem", MIB), "disk": ("tmp", KIB), "cpus": ("mincpus", 1), "gpus": ("", 1)}
_LISTS = {"constraint": "&", "exclude": ",", "nodelist": ","}


def extend(options: Options, name: str, value: str) -> None:
    """Add to an option that lists conditions."""
    parts = list(dict.fromkeys(filter(None, (options.get(name), value))))
    if len(parts) > 1:
        parts = [f"({part})" if "|" in part and not re.search(r"[(\[]", part) else part for part in parts]
    options[name] = _LISTS.get(name, ",").join(parts)


def constrain(options: Options, job: Job, facts: SlurmFacts, ledger: Ledger) -> None:
    clauses = clauses_of(job)
    if not clauses:
        ledger.exact("requirements", "", "asks for nothing")
    for clause in clauses:
        value = str(clause.value).lower()
        key = clause.attribute if clause.value is True else f"{clause.attribute}={value}"
        if clause.operator == "==" and key in facts.features:
            extend(options, "constraint", facts.features[key])
            ledger.exact("requirements", spell("constraint", facts.features[key]))
        elif clause.operator == "==" and (clause.attribute, value) in _ALWAYS_TRUE:
            ledger.exact("requirements", "", f"`{clause.text}` holds on every Slurm node")
        elif clause.attribute in ("machine", "name") and clause.operator in ("==", "!="):
            _name_node(options, clause, ledger)
        elif clause.attribute in _AMOUNTS and clause.minimum is not None:
            _ask_at_least(options, clause, job, facts, ledger)
        elif clause.operator == "==" and clause.value is not False:
            ledger.dropped("requirements", f"`{clause.text}` is lost; add `{key}` to the site's `features` table")
        else:
            _lose(clause, "choose nodes with --constraint in batch_extra_submit_args", ledger)


def _name_node(options: Options, clause: Clause, ledger: Ledger) -> None:
    name = "nodelist" if clause.operator == "==" else "exclude"
    node = str(clause.value).rpartition("@")[2].partition(".")[0]
    if not re.fullmatch(r"[\w-]+", node, re.ASCII):
        _lose(clause, "it names no node", ledger)
        return
    extend(options, name, node)
    if node == clause.value:
        ledger.exact("requirements", spell(name, node))
    else:
        ledger.approximate("requirements", spell(name, node), "Slurm knows nodes by their short names")


def _ask_at_least(options: Options, clause: Clause, job: Job, facts: SlurmFacts, ledger: Ledger) -> None:
    name, unit = _AMOUNTS[clause.attribute]
    least = unit * min(clause.minimum or 0, 2**53)
    requested = getattr(job, clause.attribute) or 0
    if name == "tmp" and not facts.tmp_disk:
        _lose(clause, NO_TMP_DISK, ledger)
    elif least <= requested:
        ledger.exact("requirements", "", f"`{clause.text}` follows from request_{clause.attribute}")
    elif not name:
        _lose(clause, "use request_gpus", ledger)
    else:
        amount, suffix = (least, "") if unit == 1 else (divide_up(least, MIB), "M")
        options[name] = f"{max(amount, int((options.get(name) or '0').rstrip('M')))}{suffix}"
        reason = f"for `{clause.text}` Slurm allots that much to the job"
        ledger.approximate("requirements", spell(name, options[name]), reason)


def _lose(clause: Clause, cure: str, ledger: Ledger) -> None:
    ledger.dropped("requirements", f"`{clause.text}` is lost; {cure}")
