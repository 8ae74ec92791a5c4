"""The fate of commands that no writer says in its own language: the gateway does them, or nobody does."""

from translators.job import FateKind
from translators.translation import Order

_POLICY = "the gateway applies job policy"
_BY_GATEWAY = {
    "log": "the gateway writes the user log",
    "hold": "the gateway keeps the job until it is released",
    "max_retries": _POLICY,
}


def default_claim(command: str, order: Order, target: str) -> tuple[FateKind, str]:
    if command not in _BY_GATEWAY:
        return FateKind.DROPPED, f"{target} has nothing like it"
    if order.managed:
        return FateKind.EMULATED, _BY_GATEWAY[command]
    return FateKind.DROPPED, "only the gateway does this; send the job with `gridgate submit`"
