"""The environment of an imported script: what --export passes on, and the SLURM_* variables that scripts read."""

from collections.abc import Mapping

from translators.batch.slurm.arrays import Array
from translators.batch.slurm.directives import Options
from translators.htcondor.read.environment import is_credential
from translators.job import MIB, Job


def exported(export: str, environ: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The variables that --export takes from the submitter, and those that it sets."""
    entries = export.split(",")
    everything = "ALL" in map(str.upper, entries)
    declared = {name: value for name, equals, value in (entry.partition("=") for entry in entries) if name and equals}
    inherited = {
        name: value
        for name, value in environ.items()
        if name not in declared and (name in entries or (everything and _travels(name, value)))
    }
    return inherited, declared


def _travels(name: str, value: str) -> bool:
    """The variables of an allocation that the submitter sits in would mislead the new job."""
    return not name.startswith(("SLURM_", "SBATCH_")) and not is_credential(name, value)


def of_script(job: Job, options: Options, array: Array | None, cwd: str) -> dict[str, str]:
    """Set everywhere. At a real Slurm they agree with its own, or correct what it would say of the gateway's job."""
    variables = {"SLURM_SUBMIT_DIR": cwd, "SLURM_JOB_NAME": job.name}
    if "cpus-per-task" in options:
        variables["SLURM_CPUS_PER_TASK"] = str(job.cpus // (job.tasks_per_node or 1))
    if array:
        variables |= {
            "SLURM_ARRAY_JOB_ID": str(job.cluster),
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
