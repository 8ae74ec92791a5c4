"""`gridgate prune`."""

import time

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.spool import Spool
from translators.errors import InputError


def _prune(arguments: Arguments) -> int:
    days = arguments.number("--older-than")
    if days is None or arguments.words:
        raise InputError("say how much history to keep, as in `gridgate prune --older-than 30`")
    home = Home.find()
    with open_store(home) as store:
        pruned = store.prune(time.time() - days * 86400)
    for cluster in pruned:
        Spool(home, cluster).discard()
    print(f"Forgot {sum(pruned.values())} job(s) in {len(pruned)} cluster(s). Their outputs and user logs stay.")
    return 0


PRUNE = Verb(
    "prune --older-than DAYS",
    "gridgate prune --older-than 30",
    _prune,
    [Flag("--older-than", "forget the clusters whose last job left the queue this long ago", "DAYS")],
)
