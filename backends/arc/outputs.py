"""Bringing an ended job home from the CE."""

import shutil
from dataclasses import replace
from pathlib import Path

from backends import staging
from backends.arc.descriptions import gets_proxy
from backends.arc.rest import Rest
from backends.arc.session import BLOCK, DELEGATED_PROXY, Session
from backends.arc.verdicts import Verdict, brief, judge
from backends.base import Attempt, HoldCode, Outcome, PermanentError
from backends.staging.files import failure
from backends.staging.results import record_in
from translators import runner
from translators.arc.facts import SITE_SCHEMES
from translators.arc.managed import SITE_OUTPUT
from translators.runner import checkpoints


def collect(rest: Rest, attempt: Attempt, fallback: Path, *, finished: bool) -> Outcome:
    """Download and land a job's outputs. With `finished`, the CE is not asked why the job failed."""
    session, job = Session(rest, attempt.remote_id), attempt.job
    failed = "" if finished else (rest.diagnose(session.id, "failed") or "").strip()
    with staging.landing_folder(attempt, fallback) as folder:
        try:
            packed = _fetch(session, folder)
            if gets_proxy(job) and (folder / DELEGATED_PROXY).is_file():
                (folder / DELEGATED_PROXY).unlink()
            record = record_in(str(folder / runner.RECORD))
        except OSError as error:
            raise failure(f"can't keep the outputs in {folder}", error, HoldCode.OUTPUT_TRANSFER) from None
        verdict = judge(rest, session.id, failed, record) if failed else None
        if record and not packed and not record.problem and (not verdict or verdict.after_payload):
            cause = f"the job's outputs are missing at {rest.host}. Release the job to run it again."
            verdict = Verdict(PermanentError(cause, HoldCode.OUTPUT_TRANSFER))
        if not record and not verdict and (rest.diagnose(session.id, "status") or "DELETED").strip() == "DELETED":
            cause = f"the job was lost: {rest.host} no longer has it. Release it to run it again."
            verdict = Verdict(PermanentError(cause))
        outranking = verdict.error if verdict and not verdict.after_payload else None
        outcome = staging.land(job, folder, verdict=outranking, site_schemes=SITE_SCHEMES)
    if not record and (words := _script_output(session)):
        outcome = replace(outcome, note=f"the job's script said: {words}")
    if not verdict:
        return outcome
    return replace(
        outcome,
        failure=outcome.failure or verdict.error,
        evicted=verdict.evicted,
        ran=outcome.ran and not verdict.never_ran,
    )


def _fetch(session: Session, folder: Path) -> bool:
    """Download the output archive, and return whether there was one. If not, fetch record, streams and checkpoint."""
    if archive := session.open(runner.OUTPUT_ARCHIVE):
        with archive:
            staging.unpack(archive, folder)
        return True
    (folder / runner.FOLDER).mkdir()
    for name in (runner.RECORD, runner.STDOUT, runner.STDERR, checkpoints.SAVED):
        if source := session.open(name):
            with source, open(folder / name, "wb") as file:
                shutil.copyfileobj(source, file, BLOCK)
    return False


def _script_output(session: Session) -> str:
    if not (source := session.open(SITE_OUTPUT)):
        return ""
    with source:
        return brief(source.read(4096).decode(errors="replace"))
