"""What a job finds around it besides its files: its ad, its umask and its limits. The same at every target."""

import functools
import itertools

from translators.ad import Ad, Value
from translators.classad import classads, own_attributes
from translators.job import MIB, Job, divide_up
from translators.ledger import Ledger

JOB_AD = ".job.ad"
MACHINE_AD = ".machine.ad"
UNLIMITED = -1
# A socket's path holds 107 bytes, and programs add up to 55 to TMPDIR. A longer sandbox gets a short second name.
MAX_TMPDIR = 50

_OF_THE_GATEWAY = ("Gridgate", "GridJobId", "GridJobStatus", "GridResourceUnavailableTime")
_LIMITS = {"core_size": ("CORE", "CoreSize"), "stack_size": ("STACK", "StackSize")}
# For each resource, the flag of `ulimit` and its unit in a POSIX shell.
_ULIMIT = {"CORE": ("c", 512), "STACK": ("s", 1024), "NOFILE": ("n", 1)}


def job_ad(job: Job, *, private: bool = True) -> str:
    """Without `private`, the gateway's own attributes are left out, since they mean nothing at a site.

    So are those that change while the job is sent: a new agent must write the very files that the site was promised.
    """
    ad = job.ad or Ad({"ClusterId": job.cluster, "ProcId": job.proc})
    return ad_text(ad if private else Ad(pair for pair in ad.pairs() if not pair[0].startswith(_OF_THE_GATEWAY)))


def slot_of(job: Job) -> dict[str, Value]:
    """As in HTCondor, the job sees the size of its own slot."""
    return {"Cpus": job.cpus, "GPUs": job.gpus} | ({"Memory": divide_up(job.memory, MIB)} if job.memory else {})


def ad_text(ad: Ad) -> str:
    return "".join(itertools.starmap(_ad_line, ad.pairs()))


def umask_of(job: Job) -> int | None:
    """None for a job of the first release, which keeps the site's."""
    umask = job.ad.value(own_attributes.UMASK)
    return umask & 0o777 if type(umask) is int else None


def own_limits(job: Job) -> dict[str, int]:
    """The soft limits that the job's commands set, by resource."""
    values = ((resource, job.ad.value(attribute)) for resource, attribute in _LIMITS.values())
    return {resource: max(value, UNLIMITED) for resource, value in values if type(value) is int}


def inherited_limits(job: Job) -> dict[str, int]:
    """Those that an sbatch script takes from the shell that submits it."""
    limits = own_attributes.pairs(job.ad, own_attributes.SOFT_LIMITS)
    return {resource: int(limit) for resource, limit in limits.items() if resource in _ULIMIT}


def ulimit_commands(limits: dict[str, int]) -> str:
    """A limit that is past the hard one becomes the hard one."""
    commands = ""
    for resource, limit in limits.items():
        flag, unit = _ULIMIT[resource]
        amount = "unlimited" if limit == UNLIMITED else divide_up(limit, unit)
        commands += f'ulimit -S{flag} {amount} 2>/dev/null || ulimit -S{flag} "$(ulimit -H{flag})"; '
    return commands


def claim(ledger: Ledger, job: Job) -> None:
    limits = own_limits(job)
    for command, (resource, _) in _LIMITS.items():
        if resource in limits:
            ledger.emulated(command, "it is the job's soft limit, as far as the node's hard limit allows")


@functools.lru_cache(maxsize=512, typed=True)  # most lines are the same for a whole cluster
def _ad_line(name: str, value: Value) -> str:
    return f"{name} = {classads.unparse_old(value)}\n"
