"""`gridgate prune`."""

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Verb
from translators.errors import InputError


def _prune(arguments: Arguments) -> int:
    days = arguments.number("--older-than")
    if days is None or arguments.words:
        raise InputError("say how much history to keep, as in `gridgate prune --older-than 30`")
    pruned = Gateway().prune(older_than=days * 86400)
    print(f"Forgot {sum(pruned.values())} job(s) in {len(pruned)} cluster(s). Their outputs and user logs stay.")
    return 0


PRUNE = Verb(
    "prune --older-than DAYS",
    "gridgate prune --older-than 30",
    _prune,
    [Flag("--older-than", "forget the clusters whose last job left the queue this long ago", "DAYS")],
)
