"""Fetches the outputs of a job that has ended at a CE."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import IO

from backends import staging
from backends.arc.absences import Absences
from backends.arc.descriptions import gets_proxy
from backends.arc.rest import Rest
from backends.arc.session import BLOCK, DELEGATED_PROXY, Session
from backends.arc.verdicts import Verdict, brief, judge
from backends.arc.web_urls import WebUrls
from backends.base import Attempt, HoldCode, Outcome, PermanentError, Usage
from backends.staging.endings import usage_of
from backends.staging.files import failure
from backends.staging.inputs import movable_urls
from backends.staging.results import record_in, sent_from
from translators import runner
from translators.arc.facts import SITE_SCHEMES
from translators.arc.managed import SITE_OUTPUT
from translators.job import Job
from translators.runner import checkpoints, top_level
from translators.runner.record import Record, read_record


class Receiver:
    def __init__(self, rest: Rest, absences: Absences, web_urls: WebUrls, fallback: Path) -> None:
        self._rest = rest
        self._absences = absences
        self._web_urls = web_urls
        self._fallback = fallback

    def collect(self, attempt: Attempt, *, finished: bool) -> Outcome:
        """Download and land a job's outputs. With `finished`, the CE is not asked why the job failed."""
        session, job = Session(self._rest, attempt.remote_id), attempt.job
        with staging.landing_folder(attempt, self._fallback) as folder:
            try:
                packed = self._fetch(session, folder)
                if gets_proxy(job) and (folder / DELEGATED_PROXY).is_file():
                    (folder / DELEGATED_PROXY).unlink()
                record = record_in(str(folder / runner.RECORD))
                failed = "" if finished else (self._rest.diagnose(session.id, "failed") or "").strip()
                verdict = self._verdict(session.id, failed, record, packed=packed)
                if verdict and movable_urls(job) and self._web_urls.note_refusals(self._log(session.id)):
                    job, verdict = self._after_distrust(session, job, folder, verdict, failed, ran=bool(record))
            except OSError as error:
                raise failure(f"can't keep the outputs in {folder}", error, HoldCode.OUTPUT_TRANSFER) from None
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

    def _log(self, id: str) -> str:
        return self._rest.diagnose(id, "errors") or ""

    def _after_distrust(
        self, session: Session, job: Job, folder: Path, verdict: Verdict, failed: str, *, ran: bool
    ) -> tuple[Job, Verdict | None]:
        """The CE refused a server's certificate. The job is sent again, or the gateway sends what is left."""
        if not ran and self._rest.record(session.id).get("failedstate") == "PREPARING":
            cause = f"{self._rest.host} does not trust the server of an input, so the gateway fetches it"
            return job, Verdict(PermanentError(cause, HoldCode.INPUT_TRANSFER), never_ran=True, evicted=True)
        named = re.findall(r"\b(?!file:)\w+://[^\s;,/]+", failed)
        if not verdict.after_payload or not all(map(self._web_urls.is_untrusted, named)):
            return job, verdict
        sent = sent_from(job, folder, SITE_SCHEMES)
        stand_ins, unsent = (
            top_level.stand_ins(sent),
            {path for path in sent if self._web_urls.is_untrusted(sent[path])},
        )
        if any(output.endswith("/") for output, path in runner.output_paths(job).items() if path in unsent):
            return job, verdict
        for path in unsent:
            if not _download(session.open(stand_ins.get(path, path)), folder / path):
                return job, verdict
        with open(folder / runner.OUTPUT_LIST, "ab") as listing:
            listing.writelines(os.fsencode(path) + b"\0" for path in unsent)
        return replace(job, gateway_urls=job.gateway_urls | {sent[path] for path in unsent}), None

    def _verdict(self, id: str, failed: str, record: Record | None, *, packed: bool) -> Verdict | None:
        rest = self._rest
        verdict = judge(rest, id, failed, record) if failed else None
        if record and not packed and not record.problem and (not verdict or verdict.after_payload):
            cause = f"the job's outputs are missing at {rest.host}. Release the job to run it again."
            return Verdict(PermanentError(cause, HoldCode.OUTPUT_TRANSFER))
        if not record and not verdict and (rest.diagnose(id, "status") or "DELETED").strip() == "DELETED":
            return Verdict(
                PermanentError(f"the job was lost: {rest.host} no longer has it. Release it to run it again.")
            )
        return verdict

    def _fetch(self, session: Session, folder: Path) -> bool:
        """Download the output archive, or else the record, streams and checkpoint. Returns whether it was there."""
        archive = session.open(top_level.name(runner.OUTPUT_ARCHIVE))
        if not archive and self._rest.diagnose(session.id, "status") is None:
            self._absences.require_lost(session.id)
        if archive := archive or _open_ours(session, runner.OUTPUT_ARCHIVE):  # the job may have just come back
            with archive:
                staging.unpack(archive, folder)
            return True
        for name in (runner.RECORD, runner.USAGE, runner.STDOUT, runner.STDERR, checkpoints.SAVED):
            _download(_open_ours(session, name) if name == runner.RECORD else session.open(name), folder / name)
        return False


def usage_so_far(session: Session) -> Usage | None:
    """None also where the node works on its own disk."""
    if not (source := session.open(runner.USAGE)):
        return None
    with source:
        record = read_record(source.read(4096))
    return usage_of(record) if record else None


def _download(source: IO[bytes] | None, path: Path) -> bool:
    if source:
        path.parent.mkdir(parents=True, exist_ok=True)
        with source, open(path, "wb") as file:
            shutil.copyfileobj(source, file, BLOCK)
    return bool(source)


def _open_ours(session: Session, path: str) -> IO[bytes] | None:
    """A job that version 0.1.0 sent has its results in the runner's folder."""
    return session.open(top_level.name(path)) or session.open(path)


def _script_output(session: Session) -> str:
    if not (source := _open_ours(session, SITE_OUTPUT)):
        return ""
    with source:
        return brief(source.read(4096).decode(errors="replace"))
