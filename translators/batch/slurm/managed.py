"""What the gateway sends to Slurm: the `#SBATCH` header of the common batch script, and its form for slurmrestd."""

import json
import re
from collections.abc import Sequence
from shlex import quote

from translators import runner
from translators.batch.script import DEFAULT_WORKDIR, JobArray, Launch, Options, ScriptWriter, may_be_requeued
from translators.batch.slurm import directives, nodes, patterns, rest_job, scontrol
from translators.batch.slurm.facts import SlurmFacts
from translators.batch.slurm.options import options_for
from translators.classad.jobad import NULL_FILE, is_script, warning_signal
from translators.job import Job
from translators.ledger import Ledger
from translators.runner import parallel
from translators.translation import Document, Order, Translation

SCRIPT = "job.sbatch"
REST_JOB = "job.json"
DEFAULT_ARRAY_SIZE = 1001  # Slurm's own default for MaxArraySize

_MAX_NAME = 100
_AS_THE_SITE_LIKES = "requeue-unsaid"  # no option of sbatch's: the header is to say neither --requeue nor --no-requeue
_PASSED_ON = ("TERM", "INT", "HUP", "QUIT", "XCPU", "USR1", "USR2")  # by the runner
_STREAMS = {"In": runner.STDIN, "Out": runner.STDOUT, "Err": runner.STDERR}
# A job sent by REST starts with no variables but those that were sent.
_ACCOUNT = 'export USER="$SLURM_JOB_USER" LOGNAME="$SLURM_JOB_USER"\neval "export HOME; HOME=~$USER"\n'


def write(
    orders: Sequence[Order],
    facts: SlurmFacts,
    *,
    workdir: str = DEFAULT_WORKDIR,
    max_array_size: int = DEFAULT_ARRAY_SIZE,
    rest: bool = False,
) -> list[Translation]:
    return _SlurmWriter(workdir, facts, rest).write(orders, max_array_size)


class _SlurmWriter(ScriptWriter):
    target = "slurm"
    job_id_variable = "SLURM_JOB_ID"
    array_id_variable = "SLURM_ARRAY_JOB_ID"
    index_variable = "SLURM_ARRAY_TASK_ID"

    def __init__(self, workdir: str, facts: SlurmFacts, rest: bool) -> None:
        super().__init__(workdir)
        self._facts = facts
        self._rest = rest

    def options(self, order: Order, ledger: Ledger) -> Options:
        options = {"job-name": _name(order, ledger)} | options_for(order, self._facts, ledger)
        options = rest_job.keep_sayable(options, ledger) if self._rest else options
        return {**options, **_for_script(order.job, ledger)} if is_script(order.job) else options

    def servers(self, options: Options) -> str:
        slurm_clusters = options.get("clusters") or ""
        return slurm_clusters if re.fullmatch(r"[\w.,-]+", slurm_clusters) else ""

    def launch(self, order: Order, ledger: Ledger) -> Launch:
        job = order.job
        if parallel.is_parallel(job):
            parallel.claim(ledger, "the gateway starts the executable on each node, with srun")
            return nodes.launch(job)
        return _as_script(job) if is_script(job) else Launch()

    def describe(self, array: JobArray, options: Options, folder: str, body: str) -> tuple[Document, ...]:
        header = {**options, "job-name": f"{options['job-name']}.{array.tag}"}
        if header.pop(_AS_THE_SITE_LIKES, "") is not None and "requeue" not in header:
            header["no-requeue"] = None
        header["export"] = "ALL"
        log = array.log("%a")
        if folder.startswith("/"):
            header["chdir"] = folder
            log = f"{folder.replace('%', '%%')}/{log}"
        header |= {"output": log, "open-mode": "append"}
        if array.is_array:
            header["array"] = f"0-{array.indexes[-1]}"
        script = f"#!/bin/sh\n{directives.render(header)}{_ACCOUNT if self._rest else ''}{body}"
        if not self._rest:
            return (Document(SCRIPT, script),)
        job = rest_job.job_for({"chdir": folder} | header, script)
        return Document(SCRIPT, script), Document(REST_JOB, json.dumps({"job": job}, indent=1) + "\n")


def _for_script(job: Job, ledger: Ledger) -> Options:
    if (warning := warning_signal(job)) and warning[0] not in _PASSED_ON:
        ledger.dropped("--signal", f"only these reach a script: {', '.join(_PASSED_ON)}")
    return {_AS_THE_SITE_LIKES: None} if may_be_requeued(job) else {}


def _as_script(job: Job) -> Launch:
    names = {_STREAMS[stream]: word for stream, word in patterns.at_node(job).items()}
    output = names.get(runner.STDOUT) or quote(job.path(job.stdout or NULL_FILE))
    error = (
        output if runner.joins_streams(job) else names.get(runner.STDERR) or quote(job.path(job.stderr or NULL_FILE))
    )
    if not (text := scontrol.text_for(job, output, error, task='$(cat "${0%/*}/task")')):
        return Launch(names_at_node=names)
    setup = f'gg_tools=$gg_sandbox/{scontrol.FOLDER}; chmod u+x "$gg_tools/scontrol"; echo "$gg_task" >"$gg_tools/task"'
    return Launch(documents=(Document(scontrol.NAME, text),), names_at_node=names, setup=setup)


def _name(order: Order, ledger: Ledger) -> str:
    name = re.sub(r"[\x00-\x1f\x7f|]", "_", order.job.name)[:_MAX_NAME] or "gridgate"
    cleaned = "" if name == order.job.name else f"; it is cut to {_MAX_NAME} characters, with `_` for `|` and controls"
    reason = f"the gateway adds a tag, by which it finds the job{cleaned}"
    ledger.approximate("batch_name", directives.spell("job-name", f"{name}.TAG"), reason)
    return name
