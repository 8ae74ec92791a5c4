"""How each member ended, from its own record and from how its pack did."""

from dataclasses import replace
from pathlib import Path

from backends import staging
from backends.base import Attempt, HoldCode, Outcome, PermanentError
from backends.packs.journal import CUT
from backends.packs.pack import Pack
from backends.staging import abandoning
from backends.staging.endings import out_of_memory, out_of_time
from backends.staging.files import failure, read_file
from backends.staging.results import record_in
from backends.transport.shell import last_lines
from translators import runner
from translators.classad import own_attributes
from translators.job import Job
from translators.runner import packs
from translators.runner.record import Record

_NOT_STARTED = Outcome(evicted=True, ran=False, note="its pack ended before it had its turn")
_ALONE: dict[int, str] = {
    HoldCode.EXECUTE_DURATION: "its last pack ran out of time",
    HoldCode.OUT_OF_RESOURCES: "its last pack ran out of room",
}


def needs_ending(pack: Pack, token: str) -> bool:
    """Whether the site must say how the pack itself ended."""
    return not (pack.has_result(token) or (pack.never_starts(token) and pack.journal.started))


def conclude(pack: Pack, attempt: Attempt) -> Outcome:
    """Land a member's files, if it has left any. Raises SiteError."""
    token, job, _ = attempt
    journal, result = pack.journal, pack.journal.results.get(token)
    if result is None and token not in journal.started:
        return _without_a_start(pack, token)
    with staging.landing_folder(attempt, pack.folder) as folder, abandoning.moving(job):
        try:
            if result and result.size:
                with journal.archive(result) as archive:
                    staging.unpack(archive, folder)
            record, so_far = (record_in(f"{folder}/{name}") for name in (runner.RECORD, runner.USAGE))
        except OSError as error:
            raise failure(f"can't read the results in {pack.folder}", error, HoldCode.OUTPUT_TRANSFER) from None
        last_use = journal.started.get(token)
        peak = max(each.peak_memory or 0 for each in (record, so_far, last_use, Record()) if each)
        why = result.why if result else CUT
        if verdict := _own_fault(job, why, record, peak):
            return _land(job, folder, verdict, peak)
        if why == CUT and not _finished_first(record):
            return _cut_short(_land(job, folder, _failure_of_pack(pack), peak), pack)
        return staging.land(job, folder)


def _own_fault(job: Job, why: str, record: Record | None, peak: int) -> PermanentError | None:
    """The kernel may have killed it for its memory before its pack saw that."""
    if job.memory and (why == "memory" or (peak > job.memory and not _finished_first(record))):
        return out_of_memory(peak, job.memory)
    if why == "time" and (limit := packs.time_limit(job)):
        return out_of_time(limit) if limit == job.wall_time else out_of_time(limit, "allowed_execute_duration")
    if why == "stopped" and not _finished_first(record):
        return PermanentError("the job was stopped on request")
    return None


def _finished_first(record: Record | None) -> bool:
    return record is not None and not record.interrupted and record.signal is None


def _land(job: Job, folder: Path, verdict: PermanentError, peak: int) -> Outcome:
    return replace(staging.land(job, folder, verdict=verdict), ran=True, peak_memory=peak or None)


def _cut_short(outcome: Outcome, pack: Pack) -> Outcome:
    """Evict a member that its pack's end stopped. If the pack lacked time or room, it next runs by itself."""
    assert pack.ending is not None and outcome.failure is not None
    if alone := _ALONE.get(outcome.failure.code):
        return replace(outcome, evicted=True, attributes={**outcome.attributes, own_attributes.ALONE: alone})
    return replace(outcome, evicted=pack.ending.evicted)


def _without_a_start(pack: Pack, token: str) -> Outcome:
    journal = pack.journal
    is_sure = pack.never_starts(token) or (pack.has_whole_journal and bool(journal.host))
    if token in journal.skipped or (is_sure and journal.started):
        return _NOT_STARTED
    # No member has run, so another pack would fare no better; or else nothing shows which ones have.
    assert pack.ending is not None
    if pack.ending.evicted and (is_sure or not pack.ending.ran):
        return _NOT_STARTED
    return Outcome(failure=_failure_of_pack(pack), evicted=pack.ending.evicted, ran=pack.ending.ran and not is_sure)


def _failure_of_pack(pack: Pack) -> PermanentError:
    assert pack.ending is not None
    if error := pack.ending.failure:
        return PermanentError(f"its pack failed: {error}", error.code, error.subcode, cause=error.cause)
    said = last_lines(read_file(str(pack.folder / "stderr"), 1 << 20).decode(errors="replace"))
    return PermanentError(f"its pack ended early{said and f', and said: {said}'}. Release it to run it again.")
