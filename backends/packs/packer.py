"""Stands between the agent and a backend. It takes calls about members, and makes calls about their packs."""

import itertools
import shutil
import time
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple, Protocol, cast, runtime_checkable

from backends.base import (
    Attempt,
    Backend,
    Context,
    FullError,
    Outcome,
    Parcel,
    PermanentError,
    RecordReader,
    RemoteState,
    Renewer,
    Report,
    SiteError,
    SiteKind,
    TransientError,
    UnsureError,
    UrlJudge,
    Usage,
    UsageReader,
    Visit,
    Visitable,
)
from backends.packs import endings, sending
from backends.packs.journal import Journal
from backends.packs.pack import FOLDER, Pack, stored_packs
from translators import runner
from translators.ad import Ad
from translators.runner import packs
from translators.runner.packs import Shape
from translators.translation import Order, Translation

_MOST_READS = 16  # of journals, in one poll
_MOST_BYTES = 16 << 20  # of one read


@runtime_checkable
class Annotator(Protocol):
    """For a site where no file of a job can be written."""

    def annotate(self, attempt: Attempt, name: str, text: str) -> None:
        """Set an attribute that the job finds in its ad when it starts."""


class Plan(NamedTuple):
    name: int  # tells it from another of the same shape
    shape: Shape


class Packer:
    """Attempts outside packs pass through. Only the agent has a Packer; `open_tokens` are its uncleaned attempts."""

    def __init__(self, backend: Backend, kind: SiteKind, context: Context, open_tokens: Container[str]) -> None:
        self.backend = backend
        self._kind = kind
        self._context = context
        self._folder = context.folder / FOLDER
        self._shares_a_disk = isinstance(backend, RecordReader)
        self._pack_of: dict[str, Pack] = {}
        self._reported: set[str] = set()  # the members whose last report still holds
        self.plans: dict[str, Plan] = {}  # by member, until it is in a pack
        for pack in stored_packs(context.folder):
            pack.journal.catch_up()
            pack.open = {token for token in pack.members if token in open_tokens}
            self._pack_of |= dict.fromkeys(pack.open, pack)
        for folder in set(self._folder.glob("*")) - {pack.folder for pack in self._pack_of.values()}:
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def is_in_use(self) -> bool:
        return bool(self._pack_of or self.plans)

    def pack_of(self, token: str) -> Pack | None:
        return self._pack_of.get(token)

    def identity(self) -> str:
        return self.backend.identity()

    def describe(self) -> Sequence[Ad]:
        return self.backend.describe()

    def leaves_to_gateway(self, url: str) -> bool:
        return isinstance(self.backend, UrlJudge) and self.backend.leaves_to_gateway(url)

    def translate(self, orders: Sequence[Order]) -> Sequence[Translation]:
        """A member gets its pack's description and its own spec, with the fates of its own lines."""
        written = {order.token: Translation("", (), ()) for order in orders if order.token in self._pack_of}
        planned: dict[Plan | None, list[Order]] = {}
        for order in orders:
            if order.token not in written:
                planned.setdefault(self.plans.get(order.token), []).append(order)
        if alone := planned.pop(None, []):
            written |= zip((order.token for order in alone), self.backend.translate(alone), strict=True)
        samples = {order.job.commands: order for members in planned.values() for order in members}
        each_alone = self.backend.translate(list(samples.values())) if samples else ()
        as_member = {key: packs.as_member(samples[key].job, own) for key, own in zip(samples, each_alone, strict=True)}
        drafts = {
            sending.draft(self._folder, plan.shape, members): members for plan, members in planned.items() if plan
        }
        sending.write(self.backend, self._kind, {draft.pack: members[0].job for draft, members in drafts.items()})
        for draft, members in drafts.items():
            assert draft.pack.parcel is not None
            whole = draft.pack.parcel.translation
            for order, spec in zip(members, draft.specs, strict=True):
                own = as_member[order.job.commands]
                documents, refusal = (*whole.documents[:1], spec), own.refusal or whole.refusal
                written[order.token] = replace(own, documents=documents, refusal=refusal, group=draft)
        return [written[order.token] for order in orders]

    def create(self, parcels: Sequence[Parcel]) -> Mapping[str, str | SiteError]:
        fresh = self._bind(parcels)
        members, alone = self._split([parcel.attempt for parcel in parcels])
        own = {parcel.attempt.token: parcel for parcel in parcels}
        self._write_missing({pack: some for pack, some in members.items() if not pack.remote_id})
        unsent = [pack.parcel for pack in members if not pack.remote_id and pack.parcel]
        try:
            offered = [*unsent, *(own[attempt.token] for attempt in alone)]
            results = dict(self.backend.create(offered)) if offered else {}
        except (TransientError, PermanentError) as error:
            for pack in fresh:
                self._dissolve(pack, error)
            raise
        for pack, some in members.items():
            answer = results.pop(pack.token, None)
            result: str | SiteError | None = pack.remote_id or answer
            if isinstance(result, str):
                pack.remote_id = result
            elif pack in fresh and not isinstance(result, UnsureError):
                self._dissolve(pack, result)
            if isinstance(result, PermanentError):
                cure = f"It was in a pack of {pack.cpus} CPUs; see the site's pack_cpus and pack_runtime."
                result = PermanentError(f"{result} {cure}", result.code, result.subcode, cause=result.cause)
            results |= {attempt.token: result for attempt in some if result is not None}
        return results

    def find(self, attempts: Sequence[Attempt]) -> Mapping[str, str]:
        members, alone = self._split(attempts)
        asked = [*(pack.attempt for pack in members if not pack.remote_id), *alone]
        found = dict(self.backend.find(asked)) if asked else {}
        for pack, some in members.items():
            pack.remote_id = pack.remote_id or found.pop(pack.token, "")
            found |= {attempt.token: pack.remote_id for attempt in some if pack.remote_id}
        return found

    def start(self, parcels: Sequence[Parcel]) -> Mapping[str, SiteError]:
        members, _ = self._split([parcel.attempt for parcel in parcels])
        members = {pack: some for pack, some in members.items() if not pack.is_started}
        self._write_missing(members)
        offered = [parcel for parcel in parcels if parcel.attempt.token not in self._pack_of]
        for pack in members:
            assert pack.parcel is not None
            offered.append(pack.parcel._replace(attempt=pack.parcel.attempt._replace(remote_id=pack.remote_id)))
        failures = dict(self.backend.start(offered)) if offered else {}
        for pack, some in members.items():
            if error := failures.pop(pack.token, None):
                failures |= {attempt.token: error for attempt in some}
                continue
            pack.is_started, pack.parcel = True, None
            with suppress(SiteError):  # it is told again with each cancel
                self._tell_stops(pack)
        return failures

    def poll(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        live, alone = self._live(attempts)
        asked = [*(pack.attempt for pack in live), *alone]
        reports = dict(self.backend.poll(asked)) if asked else {}
        for pack in live:
            if (report := reports.pop(pack.token, pack.report)._replace(usage=None)) != pack.report:
                pack.report = report
                self._reported.difference_update(pack.members)
        self._read_some(pack for pack in live if pack.report.state is RemoteState.RUNNING)
        return reports | self._changed_reports(attempts)

    def read_records(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        live, alone = self._live(attempts)
        reports = dict(cast(RecordReader, self.backend).read_records(alone)) if alone else {}
        self._read_some(live)
        return reports | self._changed_reports(attempts)

    def report_anew(self) -> None:
        """Call after a failed poll. A member is reported only when it changes, and that report may have been lost."""
        self._reported.clear()

    def read_usage(self, attempts: Sequence[Attempt]) -> Mapping[str, Usage]:
        """Only for jobs outside packs. A member's usage comes with its reports."""
        alone = self._split(attempts)[1]
        return self.backend.read_usage(alone) if alone and isinstance(self.backend, UsageReader) else {}

    def renew(self, attempt: Attempt, name: str, content: bytes) -> None:
        """In a pack, it reaches the members that have yet to start."""
        if not isinstance(self.backend, Renewer):
            return
        if not (pack := self._pack_of.get(attempt.token)):
            self.backend.renew(attempt, name, content)
        elif pack.renewed.get(path := packs.private_path(attempt.job, name)) != content:
            self.backend.renew(pack.attempt, path, content)
            pack.renewed[path] = content

    def visit(self, attempt: Attempt) -> Visit:
        if not isinstance(self.backend, Visitable):
            raise PermanentError("the site shows nothing of a running job")
        return self.backend.visit(attempt)

    def collect(self, attempts: Sequence[Attempt]) -> Mapping[str, Outcome | SiteError]:
        members, alone = self._split(attempts)
        results = dict(self.backend.collect(alone)) if alone else {}
        for pack, some in members.items():
            trouble = self._finish(pack, some)
            for attempt in some:
                try:
                    must_wait = trouble and endings.needs_ending(pack, attempt.token)
                    results[attempt.token] = trouble if trouble and must_wait else endings.conclude(pack, attempt)
                except SiteError as error:
                    results[attempt.token] = error
        return results

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        members, unwanted = self._split(attempts)
        for pack, some in members.items():
            tokens = [attempt.token for attempt in some]
            pack.stopped.update(tokens)
            self._reported.difference_update(tokens)
            if not (running := set(filter(pack.may_still_run, pack.open))):
                continue
            # Only the pack's own end brings home what we could not read as it ran.
            if running <= pack.stopped:
                unwanted.append(pack.attempt)
            else:
                self._tell_stops(pack)
        if unwanted:
            self.backend.cancel(unwanted)

    def release(self, attempts: Sequence[Attempt]) -> dict[str, SiteError]:
        """As `clean`. A pack goes with its last member. Gives the members that must wait, since they may yet run."""
        members, unwanted = self._split(attempts)
        for pack, some in members.items():
            pack.leaving.update(attempt.token for attempt in some)
        emptied = [pack for pack in members if pack.open <= pack.leaving]
        with ExitStack() as locks:
            for pack in emptied:
                locks.enter_context(pack.lock)
            if unwanted := [*(pack.attempt for pack in emptied), *unwanted]:
                self.backend.clean(unwanted)
        waiting: dict[str, SiteError] = {}
        for pack, some in members.items():
            tokens = set(pack.open) if pack in emptied else {attempt.token for attempt in some}
            if unsure := set() if pack in emptied else set(filter(pack.may_still_run, tokens)):
                pack.stopped |= unsure
                waiting |= dict.fromkeys(unsure, TransientError("its pack has yet to confirm that it will not run it"))
                self._tell_stops(pack)
            self._forget(pack, tokens - unsure)
        return waiting

    def _split(self, attempts: Iterable[Attempt]) -> tuple[dict[Pack, list[Attempt]], list[Attempt]]:
        """The members by their packs, and the others."""
        members: dict[Pack, list[Attempt]] = {}
        alone = []
        for attempt in attempts:
            if pack := self._pack_of.get(attempt.token):
                pack.remote_id = pack.remote_id or attempt.remote_id
                members.setdefault(pack, []).append(attempt)
            else:
                alone.append(attempt)
        return members, alone

    def _live(self, attempts: Sequence[Attempt]) -> tuple[list[Pack], list[Attempt]]:
        members, alone = self._split(attempts)
        return [pack for pack in members if not pack.is_over], alone

    def _bind(self, parcels: Sequence[Parcel]) -> list[Pack]:
        """Save the new packs of these parcels. One that has lost a member since it was drafted is made anew."""
        drafted: dict[sending.Draft, list[Order]] = {}
        for (token, job, _), manifest, translation in parcels:
            if isinstance(translation.group, sending.Draft) and token not in self._pack_of:
                drafted.setdefault(translation.group, []).append(Order(job, manifest, token))
        fresh = []
        for draft, orders in drafted.items():
            if len(orders) != len(draft.pack.members) or not draft.pack.open:
                draft = sending.draft(self._folder, draft.pack.shape, orders)
            draft.pack.save(draft.archive)
            self._pack_of |= dict.fromkeys(draft.pack.members, draft.pack)
            fresh.append(draft.pack)
        return fresh

    def _write_missing(self, members: Mapping[Pack, Sequence[Attempt]]) -> None:
        sending.write(
            self.backend, self._kind, {pack: some[0].job for pack, some in members.items() if not pack.parcel}
        )

    def _dissolve(self, pack: Pack, refusal: SiteError | None) -> None:
        """The site surely does not have it, but may have its files."""
        if isinstance(refusal, FullError | PermanentError):
            with suppress(SiteError):  # left to `sweep`
                self.backend.clean([pack.attempt])
        self._forget(pack, set(pack.members))

    def _forget(self, pack: Pack, tokens: set[str]) -> None:
        if pack.open <= tokens:
            pack.remove()
        pack.open -= tokens
        self._reported -= tokens
        for token in tokens:
            self._pack_of.pop(token, None)

    def _tell_stops(self, pack: Pack) -> None:
        text = " ".join(sorted(filter(pack.may_still_run, pack.stopped.copy())))
        if text and pack.remote_id and isinstance(self.backend, Annotator):
            self.backend.annotate(pack.attempt, packs.STOP_ATTRIBUTE, text)
        elif text and pack.remote_id and isinstance(self.backend, Renewer):
            self.backend.renew(pack.attempt, packs.STOP, f"{text}\n".encode())

    def _changed_reports(self, attempts: Sequence[Attempt]) -> dict[str, Report]:
        reports = {}
        for token, _, _ in attempts:
            if token not in self._reported and (pack := self._pack_of.get(token)):
                self._reported.add(token)
                reports[token] = pack.report_on(token)
        return reports

    def _read_some(self, live: Iterable[Pack]) -> None:
        """Read a few journals: of running packs first, and among those the ones read longest ago."""
        in_turn = sorted(live, key=lambda pack: (pack.report.state is not RemoteState.RUNNING, pack.read_at))
        for pack in itertools.islice((pack for pack in in_turn if not pack.journal.is_done), _MOST_READS):
            if pack.lock.acquire(blocking=False):
                try:
                    if self._read(pack):
                        self._context.wake()
                finally:
                    pack.lock.release()

    def _read(self, pack: Pack) -> bool:
        """Copy what is new in a journal, where the site shows that. Gives whether there may be more."""
        pack.read_at, excerpt = time.monotonic(), None
        with suppress(SiteError):  # the pack's end brings all of it
            excerpt = self.visit(pack.attempt).read(runner.STDOUT, pack.journal.size, _MOST_BYTES)
        if not excerpt or excerpt.end - len(excerpt.data) != pack.journal.size:
            return False
        pack.is_readable = True
        if excerpt.data:
            changed = pack.journal.append(excerpt.data)
            self._reported.difference_update(pack.members if changed is None else changed)
        return len(excerpt.data) == _MOST_BYTES

    def _finish(self, pack: Pack, members: Sequence[Attempt]) -> SiteError | None:
        """Fetch the rest of the journal, and the pack's own ending, if one of these members needs them."""

        def is_needed() -> bool:
            return not pack.ending and any(endings.needs_ending(pack, attempt.token) for attempt in members)

        with pack.lock:
            while is_needed() and (pack.is_readable or self._shares_a_disk) and self._read(pack):
                pass
            if not is_needed():
                return None
            result = self.backend.collect([pack.attempt]).get(pack.token) or TransientError(
                "its pack is not fetched yet"
            )
            if isinstance(result, SiteError) and not isinstance(result, PermanentError):
                return result
            whole = pack.folder / packs.JOURNAL
            if whole.exists() and whole.stat().st_size >= pack.journal.size:
                journal = Journal(whole.replace(pack.journal.file))
                journal.catch_up()
                pack.journal, pack.has_whole_journal = journal, True
            pack.report = Report(RemoteState.ENDED)
            pack.ending = result if isinstance(result, Outcome) else Outcome(failure=result)
        return None
