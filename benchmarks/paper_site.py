"""A site that runs nothing, so that only the agent's own cost shows. `paper FILE` ends as many jobs as FILE says."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from backends.base import Attempt, Context, Outcome, Parcel, RemoteState, Report, Site
from translators import runner
from translators.ad import Ad
from translators.ledger import Ledger
from translators.translation import Document, Order, Translation

_RUNNING, _ENDED = Report(RemoteState.RUNNING), Report(RemoteState.ENDED)


class PaperSite:
    settings: ClassVar[dict[str, type]] = {}
    site_schemes: frozenset[str] = frozenset()
    max_jobs = 100_000
    min_poll = 0.5

    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        self._ended = Path(site.resource.partition(" ")[2])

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
        return self.find([parcel.attempt for parcel in parcels])

    def find(self, attempts: Sequence[Attempt]) -> dict[str, str]:
        return {attempt.token: attempt.token for attempt in attempts}

    def start(self, parcels: Sequence[Parcel]) -> dict[str, Exception]:
        return {}

    def poll(self, attempts: Sequence[Attempt]) -> dict[str, Report]:
        ended = int(self._ended.read_text() or 0)
        return {attempt.token: _ENDED if attempt.job.proc < ended else _RUNNING for attempt in attempts}

    def collect(self, attempts: Sequence[Attempt]) -> dict[str, Outcome]:
        return {attempt.token: Outcome(exit_code=0) for attempt in attempts}

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        """Nothing runs."""

    def clean(self, attempts: Sequence[Attempt]) -> None:
        """Nothing is kept."""

    def describe(self) -> list[Ad]:
        return []

    def close(self) -> None:
        """Nothing is open."""
