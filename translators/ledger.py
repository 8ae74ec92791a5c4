"""Where a writer says what became of each command. A command that nobody claims is dropped."""

from typing import NamedTuple

from translators.ad import Expr
from translators.classad import classads, standard
from translators.fates.unclaimed import default_claim
from translators.job import Command, FateKind, without_secrets
from translators.translation import Fate, Order

_EVALUATE_REQUESTS = ("local", "condor", "submit")
_REQUESTS = {
    "request_cpus": "RequestCpus",
    "request_memory": "RequestMemory",
    "request_disk": "RequestDisk",
    "request_gpus": "RequestGPUs",
    "batch_runtime": "BatchRuntime",
}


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

    def is_claimed(self, command: str) -> bool:
        return command in self._claims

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
        claims = self._unless_unevaluated(command, claims)
        # The losses come first, so that a reason cut short still names them.
        reasons = [claim.reason for claim in sorted(claims, key=lambda claim: claim.kind is not FateKind.DROPPED)]
        return Fate(
            command.name,
            command.file,
            command.line,
            max((claim.kind for claim in claims), key=lambda kind: kind.severity),
            without_secrets(" ".join(dict.fromkeys(claim.result for claim in claims if claim.result))),
            without_secrets("; ".join(dict.fromkeys(filter(None, reasons)))),
        )

    def _unless_unevaluated(self, command: Command, claims: list[_Claim]) -> list[_Claim]:
        """A request with no value until it meets a machine reaches a writer as no request at all."""
        ad = self._order.job.ad
        for meaning in command.means if self._target not in _EVALUATE_REQUESTS else ():
            request = standard.asked(ad, _REQUESTS[meaning]) if meaning in _REQUESTS else None
            if isinstance(request, Expr) and classads.evaluate(request, ad) is None:
                return [_Claim(FateKind.DROPPED, "", f"`{request}` has no value here; write a number")]
        return claims
