"""A job's `requirements` as sbatch options, clause by clause."""

import re

from translators.ad import Expr
from translators.batch.slurm.directives import Options, spell
from translators.batch.slurm.facts import SlurmFacts
from translators.classad import classads
from translators.classad.declared import Verdict, gpu_clauses, machine_names
from translators.classad.requirements import Clause, alternatives_of, clauses_of
from translators.job import KIB, MIB, Job, divide_up
from translators.ledger import Ledger

NO_TMP_DISK = "no disk is reserved; set `tmp_disk = true` for a site whose nodes advertise TmpDisk"

_ALWAYS_TRUE = {("opsys", "linux"), ("hasfiletransfer", "true")}
_AVOIDS_LAST_HOST = re.compile(r"(TARGET\.)?(Machine|Name) (=!=|isnt) (MY\.)?LastRemoteHost", re.IGNORECASE)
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
        verdict = facts.declared.judge(clause.text, job.ad)
        if verdict.features or verdict.everywhere:
            _by_declaration(options, "requirements", clause.text, verdict, ledger)
        elif any(map(_is_always_true, alternatives_of(clause, job))):
            ledger.exact("requirements", "", f"`{clause.text}` holds on every Slurm node")
        elif clause.attribute in ("machine", "name") and clause.operator in ("==", "!="):
            _name_node(options, clause, ledger)
        elif clause.attribute in _AMOUNTS and clause.minimum is not None:
            _ask_at_least(options, clause, job, facts, ledger)
        elif _holds_anywhere(clause, job):
            ledger.exact("requirements", "", f"`{clause.text}` holds on every node")
        elif {"machine", "name"} & set(map(str.lower, verdict.untold)):
            _lose(clause, "choose nodes with --nodelist or --exclude in batch_extra_submit_args", ledger)
        elif "opsys" in map(str.lower, verdict.untold):
            _lose(clause, "Slurm's nodes run Linux", ledger)
        else:
            _by_declaration(options, "requirements", clause.text, verdict, ledger)
    for command, text in gpu_clauses(job.ad):
        _by_declaration(options, command, text, facts.declared.judge(text, job.ad), ledger)


def _by_declaration(options: Options, command: str, clause: str, verdict: Verdict, ledger: Ledger) -> None:
    if verdict.everywhere:
        ledger.emulated(command, f"the site's `attributes` in the config meet `{clause}`")
    elif verdict.features:
        extend(options, "constraint", "|".join(verdict.features))
        ledger.exact(command, spell("constraint", "|".join(verdict.features)))
    else:
        ledger.dropped(command, f"`{clause}` is lost; {verdict.cure}")


def _is_always_true(clause: Clause) -> bool:
    return clause.operator == "==" and (clause.attribute, str(clause.value).lower()) in _ALWAYS_TRUE


def _holds_anywhere(clause: Clause, job: Job) -> bool:
    """Such as `Machine =!= LastRemoteHost`, while the job has not run."""
    if _AVOIDS_LAST_HOST.fullmatch(clause.text):
        return not job.ad.value("LastRemoteHost")
    return not machine_names(clause.text, job.ad) and classads.is_true(classads.evaluate(Expr(clause.text), job.ad))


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
