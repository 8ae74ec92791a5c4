"""The environment of an imported script: what --export passes on, and the SLURM_* variables that scripts read."""

from collections.abc import Mapping

from translators.batch.arrays import Array
from translators.batch.imported import without_credentials
from translators.batch.slurm import directives
from translators.batch.slurm.directives import Options
from translators.batch.slurm.script import Directive
from translators.job import MIB, Job
from translators.reading import ANY_VALUE, ANY_VARIABLE, ReadContext

_ANY_OPTION = "SBATCH_"
# sbatch reads these as options. Most are named after theirs.
_OPTIONS = {
    **{
        name.upper().replace("-", "_"): name
        for name in """account acctg-freq batch cluster-constraint clusters constraint container container-id core-spec
        cpus-per-gpu delay-boot distribution error exclusive export gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket
        gpus-per-task gres gres-flags hint input job-name mem-bind mem-per-cpu mem-per-gpu network no-kill no-requeue
        open-mode output overcommit partition profile qos requeue reservation signal spread-job thread-spec
        threads-per-core tres-bind tres-per-task use-min-nodes wait-all-nodes wckey""".split()  # noqa: SIM905
    },
    "ARRAY_INX": "array",
    "BURST_BUFFER": "bb",
    "CPU_FREQ_REQ": "cpu-freq",
    "MEM_PER_NODE": "mem",
    "REQ_SWITCH": "switches",
    "TIMELIMIT": "time",
}


def as_options(environ: Mapping[str, str]) -> list[Directive]:
    """The submitter's `SBATCH_*` variables, which outrank the script's directives."""
    found = ((variable, _OPTIONS.get(variable.removeprefix(_ANY_OPTION)), value) for variable, value in environ.items())
    return [
        Directive(name, value if directives.needs_value(name) else None, 0, variable=variable)
        for variable, name, value in found
        if name and value and variable.startswith(_ANY_OPTION)
    ]


def exported(options: Options, default: str, context: ReadContext) -> tuple[dict[str, str], dict[str, str]]:
    """The variables that --export takes from the submitter, and those that it sets."""
    entries, environ = (options.get("export", default) or "").split(","), context.environ
    if not context.read_variables and "export" in options:
        environ = {ANY_VARIABLE if name.upper() == "ALL" else name: ANY_VALUE for name in _asked_for(entries)}
    declared = {name: value for name, equals, value in (entry.partition("=") for entry in entries) if name and equals}
    named = [name for name in environ if name in entries and name not in declared]
    others = [name for name in environ if "ALL" in map(str.upper, entries) and name not in (*declared, *named)]
    others = [name for name in others if not _is_slurms(name, environ)]
    kept = without_credentials({name: environ[name] for name in others}, "#SBATCH --export=ALL,{}".format, context)
    return {name: environ[name] for name in (*named, *kept)}, declared


def doubts(export: str, context: ReadContext) -> list[str]:
    """Of the variables that --export asks for, and that the submitter does not have."""
    asked = _asked_for(export.split(","))
    if not context.read_variables:
        return [f"{context.lacking('the values')}; stand-ins take their place"] if asked else []
    unset = (name for name in asked if name.upper() != "ALL" and name not in context.environ)
    return [f"{context.lacking(name)}, so the job does not get it; set it, or write {name}=VALUE" for name in unset]


def _asked_for(entries: list[str]) -> list[str]:
    return [entry for entry in entries if entry and "=" not in entry and entry.upper() not in ("NONE", "NIL")]


def _is_slurms(name: str, environ: Mapping[str, str]) -> bool:
    """Those of an allocation that the submitter sits in, or of the submitter's cluster, would mislead the job."""
    return name.startswith("SLURM_" if "SLURM_JOB_ID" in environ else ("SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS"))


def of_script(job: Job, options: Options, array: Array | None, context: ReadContext) -> dict[str, str]:
    """Set everywhere. At a real Slurm they agree with its own, or correct what it would say of the gateway's job."""
    variables = {"SLURM_SUBMIT_DIR": context.cwd, "SLURM_JOB_NAME": job.name}
    if "cpus-per-task" in options:
        variables["SLURM_CPUS_PER_TASK"] = str(job.cpus // (job.tasks_per_node or 1))
    if array:
        variables |= {
            "SLURM_ARRAY_JOB_ID": context.cluster_text,
            "SLURM_ARRAY_TASK_COUNT": str(len(array.indexes)),
            "SLURM_ARRAY_TASK_MIN": str(array.indexes[0]),
            "SLURM_ARRAY_TASK_MAX": str(array.indexes[-1]),
            "SLURM_ARRAY_TASK_STEP": str(array.step),
        }
    return variables


def of_allocation(job: Job) -> dict[str, str]:
    """Set only where there is no Slurm: srun trusts them to describe a real allocation."""
    tasks = str(job.tasks_per_node or 1)
    variables = {
        **dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), "1"),
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE"), tasks),
        **dict.fromkeys(("SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE"), str(job.cpus)),
        **dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"), "0"),
        **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), "localhost"),
    }
    if job.memory:
        variables["SLURM_MEM_PER_NODE"] = str(job.memory // MIB)
    if job.gpus:
        variables["SLURM_GPUS_ON_NODE"] = str(job.gpus)
    return variables
