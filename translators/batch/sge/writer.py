"""Jobs as Grid Engine scripts."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from translators import runner
from translators.batch.clauses import Clauses
from translators.batch.qsub.asking import EXTRA, Asking
from translators.batch.qsub.facts import QsubFacts
from translators.batch.qsub.syntax import Options, is_sayable
from translators.batch.qsub.writer import OWN_ARRAYS, RESERVED, QsubWriter
from translators.batch.script import DEFAULT_WORKDIR, JobArray, Launch
from translators.batch.sge.settings import Names
from translators.batch.sge.syntax import SYNTAX
from translators.classad import own_attributes
from translators.classad.jobad import NULL_FILE
from translators.job import CLUSTER, MIB, Job, divide_up
from translators.ledger import Ledger
from translators.translation import Order

# Grid Engine would run the job again after an exit code of 99, and keep it in an error state after 100. The runner's
# record has the true one. The trap lets the runner, which gets the same signals, end first.
_COMMAND = f"""\
trap : USR1 USR2 TERM XCPU
export SGE_TASK_ID=undefined SGE_TASK_FIRST=undefined SGE_TASK_LAST=undefined SGE_TASK_STEPSIZE=undefined
/bin/sh {runner.SCRIPT}
status=$?
[ $status != 99 ] && [ $status != 100 ] || status=1
exit $status"""
_AT_ONCE = "Grid Engine stops a job with SIGKILL alone"


class SgeWriter(QsubWriter):
    target = "sge"
    syntax = SYNTAX
    job_id_variable = array_id_variable = "JOB_ID"
    index_variable = "SGE_TASK_ID"
    first_index = 1
    project_option = "P"
    join_value = "y"
    job_number = '"$JOB_ID"'
    index_in_paths = "$TASK_ID"
    checkpoint_loss = f"{_AT_ONCE}, so it resumes only from a checkpoint that it had made before"
    reserved: ClassVar[Mapping[str, str]] = {
        **RESERVED,
        **dict.fromkeys(("t", "tc"), OWN_ARRAYS),
        **dict.fromkeys(("cwd", "wd"), "use initialdir"),
        **dict.fromkeys(("b", "shell", "sync", "terse", "verify", "help", "clear", "w", "@"), RESERVED["S"]),
        "i": "use input",
    }

    def __init__(self, settings: Mapping[str, Any], workdir: str = DEFAULT_WORKDIR) -> None:
        super().__init__(workdir, QsubFacts.from_settings(settings, SYNTAX))
        self.names = Names.from_settings(settings)

    def reserved_in(self, job: Job) -> Mapping[str, str]:
        """Grid Engine passes over a name that it does not know, and our jobs have tagged names."""
        by_name = re.findall(r"-(hold_jid\w*) (?![0-9,]+(?: |$))", job.extra_sbatch)
        return {**self.reserved, **dict.fromkeys(by_name, "no job has that name there; use `submit --after CLUSTER`")}

    def ask_for_nodes(self, asking: Asking) -> None:
        job, names, ledger = asking.job, self.names, asking.ledger
        slots = asking.said["cpus"].amount if "cpus" in asking.said else job.cpus
        if "cpus" not in asking.said and slots > 1:
            asking.ask("request_cpus", "pe", f"{names.parallel_environment} {slots}")
        elif "cpus" not in asking.said:
            ledger.exact("request_cpus", "", "one slot is Grid Engine's default")
        if job.nodes > 1:
            ledger.dropped("machine_count", f"the job gets one node; for more, ask with -pe in {EXTRA}")
        if job.memory and "memory" not in asking.said:
            share = divide_up(job.memory, MIB * (slots if names.memory_per_slot else 1))
            is_virtual = names.memory_resource.endswith("vmem")
            difference = "it limits virtual memory, of which a program may need more" * is_virtual
            asking.ask("request_memory", f"l {names.memory_resource}", f"{share}M", difference)
        if job.gpus and "gpus" not in asking.said:
            difference = "some sites count it once for each slot" * (slots > 1)
            asking.ask("request_gpus", f"l {names.gpu_resource}", str(job.gpus), difference)
        _Hosts(asking, self.facts).translate()

    def launch(self, order: Order, ledger: Ledger) -> Launch:
        for command in ("kill_sig", "job_max_vacate_time"):
            ledger.dropped(command, f"{_AT_ONCE}; have it save its work as it goes")
        return super().launch(order, ledger)._replace(command=_COMMAND)

    def header(self, array: JobArray, options: Options) -> Options:
        header: Options = {"cwd": None, "r": "n"}
        return header | {"t": f"1-{array.indexes[-1]}"} if array.is_array else header

    def stream_options(self, job: Job, paths: Mapping[str, str], ledger: Ledger) -> Options:
        """They append, which only Grid Engine's own scripts expect."""
        whole = {command: job.path(path or NULL_FILE) for command, path in paths.items()}
        is_plain = all(is_sayable(path) and not re.search("[:,$]", path) for path in whole.values())
        if not is_plain or not job.ad.value(own_attributes.APPENDS):
            return {}
        options: Options = {command[0]: path.replace(CLUSTER, "$JOB_ID") for command, path in whole.items()}
        for command in whole:
            ledger.exact(command, SYNTAX.spell(command[0], options[command[0]]))
        return options


class _Hosts(Clauses):
    node_cure = "choose nodes with -l h= in batch_extra_submit_args"

    def __init__(self, asking: Asking, facts: QsubFacts) -> None:
        super().__init__(SYNTAX.system, asking.job, facts.declared, asking.ledger)
        self._asking = asking

    def choose_node(self, node: str, *, wanted: bool) -> str:
        if {"l h", "l hostname"} & self._asking.extra.keys():
            return ""
        options = self._asking.own
        options["l h"] = "&".join(filter(None, (options.get("l h"), node if wanted else f"!{node}")))
        return SYNTAX.spell("l h", node if wanted else f"!{node}")
