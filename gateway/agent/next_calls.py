"""Which call each attempt needs next, and which attempts share one."""

from collections import Counter
from collections.abc import Callable, Iterable

from gateway.agent.calls import LOOKS, Call, Lane
from gateway.agent.roster import Tracked
from gateway.lifecycle.states import Phase

_DOWNLOADS_FROM_ONE_SERVER = 8


def next_call(tracked: Tracked, now: float) -> Call:
    match tracked.state.phase:
        case Phase.NEW:
            return Call.DOWNLOAD if tracked.downloads else Call.PREPARE
        case Phase.SENDING:
            return Call.CREATE if tracked.unsent else Call.FIND
        case Phase.CREATED | Phase.STARTED if tracked.state.stop:
            return Call.CANCEL if now >= tracked.cancel_at else Call.POLL
        case Phase.CREATED:
            return Call.DOWNLOAD if tracked.downloads else Call.START
        case Phase.STARTED:
            return Call.POLL
        case Phase.ENDED:
            return Call.COLLECT
    return Call.CLEAN


def batches(
    call: Call, ready: list[Tracked], active: Iterable[Tracked], is_member: Callable[[str], bool]
) -> list[list[Tracked]]:
    if call is Call.DOWNLOAD:
        return _by_urls(ready, {each.downloads for each in active if each.busy and each.downloads})
    if call in LOOKS:
        return [ready]
    if call.lane is Lane.SEND and (members := [each for each in ready if is_member(each.state.token)]):
        return [members]  # they make few jobs, and no pack must be cut in two
    # Attempts that keep failing go one at a time and last, so that a bad one spoils no batch for long.
    return [[each for each in ready if not each.keeps_failing][: call.batch_size] or ready[:1]]


def _by_urls(ready: list[Tracked], begun: set[tuple[str, ...]]) -> list[list[Tracked]]:
    """One call for each set of URLs, so that a slow one delays only those that need it."""
    groups: dict[tuple[str, ...], list[Tracked]] = {}
    servers = Counter(urls[0].split("/")[2] for urls in begun)
    for tracked in ready:
        if (urls := tracked.downloads) in groups:
            groups[urls].append(tracked)
        elif urls and urls not in begun and servers[server := urls[0].split("/")[2]] < _DOWNLOADS_FROM_ONE_SERVER:
            servers[server] += 1
            groups[urls] = [tracked]
    return list(groups.values())
