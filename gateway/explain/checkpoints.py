"""What DMTCP has saved of a job, and where its next run starts."""

from collections.abc import Iterator

from backends.staging.checkpoints import KEPT
from gateway.formatting import moment
from gateway.lifecycle import policy
from gateway.lifecycle.states import AttemptState, Phase, Status, status_of
from gateway.operations.checkpointing import why_vanilla
from gateway.store.database import Store
from gateway.store.jobs import StoredJob
from translators.classad import own_attributes
from translators.runner import standard


def details(store: Store, job: StoredJob, current: AttemptState | None) -> Iterator[str]:
    ad, status = job.ad, status_of(job.ad)
    if not standard.is_asked_for(ad) or status is Status.REMOVED:
        return
    if reason := why_vanilla(store, job):
        yield f"DMTCP makes no checkpoints of it, since {reason}."
        return
    # Such a run's record, and at a site its checkpoint, have yet to come home.
    is_out = current and (current.running or current.stop or current.phase >= Phase.ENDED)
    if last := ad.integer("LastCkptTime"):
        runs = " in earlier runs" if is_out else ""
        yield f"DMTCP made {ad.integer('NumCkpts')} checkpoint(s) of it{runs}, the last on {moment(last)}."
    if cause := ad.text(own_attributes.UNSAVED):
        yield f"In its {'previous' if is_out else 'last'} run, DMTCP could not checkpoint it: {cause}."
    kept = _kept_since(store, job)
    if is_out and kept:
        yield f"Its last checkpoint to reach the gateway did so on {kept}."
    elif not is_out and ad.integer("NumJobStarts") and (status is not Status.COMPLETED or policy.failed(ad)):
        start = f"the last checkpoint, which reached the gateway on {kept}" if kept else "the beginning"
        yield f"Its next run starts from {start}."


def _kept_since(store: Store, job: StoredJob) -> str:
    """The ad can't tell: a checkpoint may be lost at a site, or outlast its run's record."""
    try:
        return moment((store.spool.checkpoint_folder(job.id) / KEPT).stat().st_mtime)
    except OSError:
        return ""
