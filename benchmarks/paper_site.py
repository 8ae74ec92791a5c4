"""A site that runs nothing, so that only the agent's own cost shows. `paper FILE` ends as many jobs as FILE says."""

import io
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from backends import staging
from backends.base import Attempt, Context, Outcome, Parcel, RemoteState, Report, Site
from backends.packs.pack import Pack
from translators import runner
from translators.ad import Ad
from translators.classad import own_attributes
from translators.job import Job
from translators.ledger import Ledger
from translators.runner import packs
from translators.translation import Document, Order, Translation

_RUNNING, _ENDED = Report(RemoteState.RUNNING), Report(RemoteState.ENDED)


def _journal(members: list[str]) -> bytes:
    """Of a pack whose members have all succeeded."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        staging.add_to_archive(tar, (), [Document(runner.RECORD, "exit=0\nend\n")])
        result = buffer.getvalue() + bytes(1024)
    entries = (f"start {token} 1\nend {token} {len(result)}\n".encode() + result for token in members)
    return b"".join([b"pack paper\n", *entries, b"done\n"])


def _outcome(job: Job) -> Outcome:
    if not (every := job.ad.integer("FailEvery")):
        return Outcome(exit_code=0)
    return Outcome(exit_code=int(job.proc % every == 0), wall_seconds=job.proc % 600, peak_memory=job.proc << 12)


class PaperSite:
    settings: ClassVar[dict[str, type]] = {}
    site_schemes: frozenset[str] = frozenset()
    max_jobs = 100_000
    min_poll = 0.5

    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        self._ended = Path(site.resource.partition(" ")[2])
        self._members = 0
        self._first_members: dict[str, int] = {}  # of each pack

    @staticmethod
    def login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
        return {}

    def identity(self) -> str:
        return "benchmark"

    def translate(self, orders: Sequence[Order]) -> list[Translation]:
        ledgers = [Ledger(order, "paper") for order in orders]
        for ledger, order in zip(ledgers, orders, strict=True):
            runner.claim(ledger, order)
        return [Translation("paper", (Document("job", ""),), ledger.fates()) for ledger in ledgers]

    def create(self, parcels: Sequence[Parcel]) -> dict[str, str]:
        for token, job, _ in (parcel.attempt for parcel in parcels if packs.is_carrier(parcel.attempt.job)):
            self._first_members[token] = self._members
            self._members += job.ad.integer(own_attributes.CARRIES)
        return self.find([parcel.attempt for parcel in parcels])

    def find(self, attempts: Sequence[Attempt]) -> dict[str, str]:
        return {attempt.token: attempt.token for attempt in attempts}

    def start(self, parcels: Sequence[Parcel]) -> dict[str, Exception]:
        return {}

    def poll(self, attempts: Sequence[Attempt]) -> dict[str, Report]:
        ended = int(self._ended.read_text() or 0)
        firsts = self._first_members
        return {token: _ENDED if firsts.get(token, job.proc) < ended else _RUNNING for token, job, _ in attempts}

    def collect(self, attempts: Sequence[Attempt]) -> dict[str, Outcome]:
        for folder in (Path(job.iwd) for token, job, _ in attempts if token in self._first_members):
            (folder / packs.JOURNAL).write_bytes(_journal(Pack.load(folder).members))
        return {attempt.token: _outcome(attempt.job) for attempt in attempts}

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        """Nothing runs."""

    def clean(self, attempts: Sequence[Attempt]) -> None:
        """Nothing is kept."""

    def describe(self) -> list[Ad]:
        return [Ad({"Cpus": 16, "TotalCpus": 1600, "FreeCpus": 1600})]

    def close(self) -> None:
        """Nothing is open."""
