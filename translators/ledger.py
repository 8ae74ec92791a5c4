"""Where a writer says what became of each command. A command that nobody claims is dropped."""

from typing import NamedTuple

from translators.job import Command, FateKind
from translators.translation import Fate, Order
from translators.unclaimed import default_claim

_FAITHFULNESS = tuple(FateKind)


class _Claim(NamedTuple):
    kind: FateKind
    result: str
    reason: str


class Ledger:
    """Claims are made on canonical submit commands, whether or not the file has them.

    Several claims on one command, such as one for each clause of `requirements`, add up to the least faithful.
    """

    def __init__(self, order: Order, target: str) -> None:
        self._order = order
        self._target = target
        self._claims: dict[str, list[_Claim]] = {}

    def claim(self, command: str, kind: FateKind, result: str = "", reason: str = "") -> None:
        self._claims.setdefault(command, []).append(_Claim(kind, result, reason))

    def exact(self, command: str, result: str, reason: str = "") -> None:
        self.claim(command, FateKind.EXACT, result, reason)

    def approximate(self, command: str, result: str, reason: str) -> None:
        self.claim(command, FateKind.APPROXIMATE, result, reason)

    def emulated(self, command: str, reason: str, result: str = "") -> None:
        self.claim(command, FateKind.EMULATED, result, reason)

    def dropped(self, command: str, reason: str) -> None:
        self.claim(command, FateKind.DROPPED, "", reason)

    def fates(self) -> tuple[Fate, ...]:
        return tuple(map(self._fate, self._order.job.commands))

    def _fate(self, command: Command) -> Fate:
        claims = [claim for meaning in command.means for claim in self._claims.get(meaning, ())]
        if command.means and not claims and command.fate is not FateKind.DROPPED:
            kind, reason = default_claim(command.means[0], self._order, self._target)
            claims.append(_Claim(kind, "", reason))
        if command.fate:
            claims.append(_Claim(command.fate, "", command.reason))
        if not claims:
            claims.append(_Claim(FateKind.DROPPED, "", "gridgate does not know this command; check its spelling"))
        return Fate(
            command.name,
            command.file,
            command.line,
            max((claim.kind for claim in claims), key=_FAITHFULNESS.index),
            " ".join(dict.fromkeys(claim.result for claim in claims if claim.result)),
            "; ".join(dict.fromkeys(claim.reason for claim in claims if claim.reason)),
        )
