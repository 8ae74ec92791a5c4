"""Jobs as PBS scripts."""

from collections.abc import Mapping
from typing import Any, ClassVar

from translators import runner
from translators.batch.clauses import Clauses
from translators.batch.pbs.syntax import JOB_WIDE, SYNTAX
from translators.batch.qsub.asking import COMMANDS, EXTRA, Asking
from translators.batch.qsub.facts import QsubFacts
from translators.batch.qsub.syntax import Options
from translators.batch.qsub.writer import OWN_ARRAYS, RESERVED, QsubWriter
from translators.batch.script import DEFAULT_WORKDIR, JobArray, Launch
from translators.job import MIB, divide_up
from translators.ledger import Ledger
from translators.runner import parallel
from translators.translation import Order

_COMMAND = f"unset PBS_ARRAY_ID PBS_ARRAY_INDEX\nexec /bin/sh {runner.SCRIPT}"


class PbsWriter(QsubWriter):
    target = "pbs"
    syntax = SYNTAX
    job_id_variable = "PBS_JOBID"
    array_id_variable = "PBS_ARRAY_ID"
    index_variable = "PBS_ARRAY_INDEX"
    project_option = "A"
    join_value = "oe"
    job_number = '"${PBS_JOBID%%.*}"'
    index_in_paths = "^array_index^"
    reserved: ClassVar[Mapping[str, str]] = {
        **RESERVED,
        **dict.fromkeys(("J", "t", "W max_run_subjobs"), OWN_ARRAYS),
        **dict.fromkeys(("I", "X", "z", "k", "R", "W block", "W sandbox"), RESERVED["S"]),
        "d": "use initialdir",
    }

    def __init__(self, settings: Mapping[str, Any], workdir: str = DEFAULT_WORKDIR) -> None:
        super().__init__(workdir, QsubFacts.from_settings(settings, SYNTAX))

    def ask_for_nodes(self, asking: Asking) -> None:
        job, ledger = asking.job, asking.ledger
        amounts = {"cpus": ("ncpus", job.cpus, ""), "gpus": ("ngpus", job.gpus, "")}
        amounts["memory"] = "mem", divide_up(job.memory or 0, MIB), "mb"
        wanted = {COMMANDS[field]: each for field, each in amounts.items() if each[1] and field not in asking.said}
        chunk = _Chunk(asking, self.facts)
        chunk.translate()
        if chunk.is_job_wide:
            for command, (resource, amount, unit) in wanted.items():
                if amount > 1 or resource != "ncpus":
                    asking.ask(command, f"l {resource}", f"{amount * job.nodes}{unit}")
            ledger.exact("request_cpus", "")
            return
        words = {command: f"{resource}={amount}{unit}" for command, (resource, amount, unit) in wanted.items()}
        theirs = asking.extra.pop("l select", None)
        if not theirs and job.tasks_per_node:
            words["request_cpus"] += f":mpiprocs={job.tasks_per_node}"
        parts = (theirs or str(job.nodes)).split("+")
        asking.own["l select"] = "+".join(":".join((part, *words.values(), *chunk.words)) for part in parts)
        for command in words:
            ledger.exact(command, SYNTAX.spell("l select", asking.own["l select"]))
        if not theirs and job.nodes > 1:
            asking.own["l place"] = "scatter"
            difference = "the executable starts on the first node only; use mpiexec in it" * parallel.is_parallel(job)
            asking.ask("machine_count", "l select", asking.own["l select"] or "", difference)

    def launch(self, order: Order, ledger: Ledger) -> Launch:
        return super().launch(order, ledger)._replace(command=_COMMAND)

    def header(self, array: JobArray, options: Options) -> Options:
        # PBS writes its log once the job has ended, which for one that succeeds may be after we have tidied up.
        mail = options.get("m", "n")
        if not array.is_array:
            return {"R": "oe", "r": "n", "m": mail}
        # PBS takes only arrays that it may rerun. A rerun finds the marker, and ends. `-m j` must follow `-J`.
        return {"R": "oe", "r": "y", "J": f"0-{array.indexes[-1]}", "m": mail if mail == "n" else f"{mail}j"}


class _Chunk(Clauses):
    """Gathers what `requirements` add to each chunk."""

    node_cure = f"choose nodes with -l select in {EXTRA}"

    def __init__(self, asking: Asking, facts: QsubFacts) -> None:
        super().__init__(SYNTAX.system, asking.job, facts.declared, asking.ledger)
        self.is_job_wide = "l select" not in asking.extra and any(name in asking.extra for name in JOB_WIDE)
        self.words: list[str] = []

    def choose_node(self, node: str, *, wanted: bool) -> str:
        if not wanted or self.is_job_wide or self.words:
            return ""
        self.words.append(f"host={node}")
        return f"-l select=:host={node}"
