"""Universes and grid types that still parse, and what to use in their place."""

from translators.ad import Ad
from translators.jobad import UNIVERSES

PVM = 4
SUCCESSORS = {
    "standard": "the standard universe is retired, so this runs as vanilla, with no automatic checkpoints or remote "
    "system calls; use checkpoint_exit_code and transfer_input_files",
    "mpi": "the mpi universe is retired, so this runs as parallel, where the executable must start MPI itself",
}

_UNIVERSES = {
    PVM: "the pvm universe is retired; use `universe = parallel`",
    UNIVERSES["vm"]: "gridgate starts no virtual machines; use `universe = container` with container_image",
}
_RETIRED = ("globus", "gt2", "gt3", "gt4", "gt5", "cream", "unicore", "naregi", "deltacloud", "infn")
_CLOUDS = ("ec2", "amazon", "gce", "azure")
_BATCH_SYSTEMS = ("pbs", "lsf", "sge", "nqs", "boinc")
_THROUGH_A_CE = "`grid_resource = arc HOST` for an ARC CE, or `condor HOST HOST:9619` for an HTCondor-CE"


def cannot_run(ad: Ad) -> str:
    """Why a job that was read can't be submitted, and what to use instead; empty if it can."""
    if reason := _UNIVERSES.get(ad.integer("JobUniverse")):
        return reason
    kind, system = [*ad.text("GridResource").lower().split(), "", ""][:2]
    if kind in _RETIRED:
        return f"the grid type {kind} is retired; ask the site what took its place, and use {_THROUGH_A_CE}"
    if kind in _CLOUDS:
        return f"gridgate starts no {kind} machines; run Slurm or HTCondor on them, and name that in grid_resource"
    if kind in _BATCH_SYSTEMS or (kind in ("batch", "blah") and system != "slurm"):
        name = kind if kind in _BATCH_SYSTEMS else system or "an unnamed batch system"
        return f"gridgate does not submit to {name}; use `batch slurm`, or go through the site's CE: {_THROUGH_A_CE}"
    return ""
