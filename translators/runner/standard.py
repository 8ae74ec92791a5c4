"""The standard universe: which jobs DMTCP checkpoints unchanged, and what their keeper is told."""

import json
from collections.abc import Collection

from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.jobad import UNIVERSES, is_script
from translators.classad.systems import requires_windows
from translators.classad.universes import LOCAL_UNIVERSES, image_of, is_interactive
from translators.job import Job
from translators.ledger import Ledger
from translators.runner.parallel import has_several_tasks

WANTED = "WantCheckpoint"
LAUNCHER = "dmtcp_launch"
REQUEST = ".gridgate/keeper/request"  # as in keeper/main.py, which runs alone on a node
DEFAULT_INTERVAL = 3600
GRACE = 600  # seconds for the last checkpoint, as HTCondor's default MachineMaxVacateTime
# Python's arguments that start the keeper. The folder that holds `keeper/` comes next.
BOOT = ("-I", "-S", "-B", "-c", "import sys; sys.path.append(sys.argv.pop(1)); from keeper.main import main; main()")


def is_asked_for(ad: Ad) -> bool:
    return ad.value(WANTED) is True


def applies(job: Job) -> bool:
    return is_asked_for(job.ad) and not why_not(job)


def why_not(job: Job) -> str:
    """Why DMTCP is not given a job that asks for it; empty if it is."""
    ad = job.ad
    is_java = UNIVERSES["java"] in (ad.value("JobUniverse"), ad.value("Remote_JobUniverse"))
    reasons = {
        "it is a Windows job": requires_windows(job),
        "it saves itself, by checkpoint_exit_code": type(ad.value("SuccessCheckpointExitCode")) is int,
        "it has several nodes or tasks": has_several_tasks(job),
        "it is a Java, container or interactive job": is_java or image_of(ad) or is_interactive(ad),
        "it has a GPU or a display": job.gpus or ad.value(own_attributes.VIRTUAL_DISPLAY) is True,
        "it is a batch script": is_script(job),
        f"it is of the {job.universe} universe": job.universe in LOCAL_UNIVERSES,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def settings(job: Job, dmtcp: str, staying: Collection[str]) -> str:
    """The keeper's first argument. `dmtcp` is the folder of its commands; if empty, they are on the job's PATH."""
    return json.dumps(
        {
            "dmtcp": dmtcp,
            "interval": max(0, min(job.ad.integer(own_attributes.CHECKPOINT_INTERVAL, DEFAULT_INTERVAL), 2**31)),
            "limit": job.wall_time or 0,
            "starts": job.ad.integer("NumJobStarts"),
            "in_place": job.shared_filesystem,
            "staying": list(staying),
        }
    )


def claim(ledger: Ledger, job: Job, is_lost_on_eviction: bool) -> None:
    if not is_asked_for(job.ad):
        ledger.exact("want_checkpoint", "", "the job is not given to DMTCP")
        return
    # With no such line, it is `universe = standard` that asks.
    asking = "want_checkpoint" if any("want_checkpoint" in line.means for line in job.commands) else "universe"
    if reason := why_not(job):
        reason = f"DMTCP makes no checkpoints of the job, since {reason}"
        if asking == "universe":
            ledger.approximate(asking, "", reason)
        else:
            ledger.dropped(asking, reason)
        ledger.dropped("checkpoint_interval", reason)
        return
    done = "where the node has DMTCP, the program is checkpointed"
    for command in (asking, "checkpoint_interval"):
        if is_lost_on_eviction:
            ledger.approximate(command, "", f"{done}, but here a job that is evicted, vacated or held loses work")
        else:
            ledger.emulated(command, f"{done} and goes on from there")


def warning(site: str, folder: str, *, is_absent: bool) -> str:
    """For a job at a site that is not known to have DMTCP. `folder` is its setting `dmtcp`."""
    if folder:
        cure = "for checkpoints, set `dmtcp` under [pool] to the folder that holds it"
        return f"this machine has no {LAUNCHER} in {folder}, so the job runs as vanilla; {cure}"
    cure = f"for checkpoints, put {LAUNCHER} on the PATH or name its folder in the setting `dmtcp`"
    if is_absent:
        return f"this machine has no DMTCP, so the job runs as vanilla; {cure} under [pool]"
    return f"the job runs as vanilla if its node at {site} has no DMTCP; {cure} of that site"
