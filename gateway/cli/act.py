"""`gridgate rm`, `hold` and the other verbs that change jobs, with the messages and exit codes of HTCondor's tools."""

import itertools
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gateway import Changes, Gateway
from gateway.api.ids import is_id
from gateway.api.queue_view import JobFilter
from gateway.cli import printing, schedd
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.formatting import WrongState, job_id, refusal
from translators.errors import InputError

_CHOOSING = [
    Flag("-all", "every job in the queue"),
    Flag("-constraint", "the jobs for which this expression is true", "EXPR"),
]
_REASON = Flag("-reason", "the reason to record", "TEXT")
_SCHEDD = [schedd.NAME, schedd.POOL, schedd.DEBUG]
_MOST_WARNINGS = 10
_PASSED_OVER = frozenset(WrongState)  # in silence, as HTCondor does, unless the job was named
_JOBS = "[CLUSTER | CLUSTER.PROC | OWNER]... [FLAGS]"


class _JobCommand(NamedTuple):
    """A verb that changes the chosen jobs, and reports on each group of them as HTCondor does."""

    verb: str
    done: str
    change: Callable[[Arguments], Callable[..., Changes]]  # gives the Gateway method, with the flags applied

    def run(self, arguments: Arguments) -> int:
        groups, change = _groups(arguments), self.change(arguments)
        return max([self._act(_at_site(change, arguments), *group) for group in groups])

    def _act(self, change: Callable[..., Changes], which: str, ids: list[str], constraint: str) -> int:
        changes = change(*ids, constraint=constraint)
        printing.warn(*changes.warnings[:_MOST_WARNINGS])
        if ids and "." in ids[0].rstrip("."):
            if changes.done:
                print(f"Job {ids[0]} {self.done}")
                return 0
            why = next(iter(changes.refused.values()), "not found")
            print(f"\nJob {ids[0]} {why}", file=sys.stderr)
            return 1
        unusual = (refusal(job, why) for job, why in changes.refused.items() if why not in _PASSED_OVER)
        printing.warn(*itertools.islice(unusual, _MOST_WARNINGS))
        if changes.done:
            print(f"All jobs{which} have been {self.done}")
            return 0
        print(f"\nCouldn't find/{self.verb} all jobs{which}", file=sys.stderr)
        return 1 if which else 0


def _groups(arguments: Arguments) -> list[tuple[str, list[str], str]]:
    """Return each group of chosen jobs: how HTCondor words it, its ids and its constraint."""
    groups: list[tuple[str, list[str], str]] = []
    clusters = [word for word in arguments.words if is_id(word) and "." not in word.rstrip(".")]
    if len(clusters) > 1:  # as in HTCondor, it is enough that one of them is still there
        either = " || ".join(f"ClusterId == {word.rstrip('.')}" for word in clusters)
        groups.append((f" matching constraint ({either})", clusters, ""))
    for word in arguments.words:
        if len(clusters) > 1 and word in clusters:
            continue
        ids, by_owner = choose([word])
        groups.append((f" in cluster {word}" if ids else f' of user "{word}"', ids, by_owner))
    if constraint := printing.constraint_of(arguments):
        groups.append((f" matching constraint ({constraint})", [], constraint))
    if "-all" in arguments:
        if groups:
            raise InputError("-all means every job, so it can't go with a job, an owner or -constraint")
        groups = [("", [], "true")]
    if not groups:
        raise InputError("name a job, a cluster or an owner, or give -constraint or -all")
    return groups


def _at_site(change: Callable[..., Changes], arguments: Arguments) -> Callable[..., Changes]:
    """Keep a change to the jobs of the site that `-name` means, if it means one."""
    gate = Gateway()
    if (site := schedd.site_named(gate, arguments)) is None:
        return change

    def change_there(*ids: str, constraint: str) -> Changes:
        with gate._front.queue() as queue:
            there = [job_id(ad) for ad in queue.queued(JobFilter(ids, constraint, site=site))]
        return change(*there) if there else Changes((), {})

    return change_there


def _transfer_data(arguments: Arguments) -> int:
    groups, retrieve = _groups(arguments), _at_site(Gateway()._front.retrieve, arguments)
    print("Fetching data files...", flush=True)
    changes = [retrieve(*ids, constraint=text) for _, ids, text in groups]
    refused = {job: why for each in changes for job, why in each.refused.items()}
    printing.warn(*(warning for each in changes for warning in each.warnings))
    if not all(each.done or each.refused for each in changes):
        printing.warn("no such job was found, so nothing was fetched for it")
    for job, why in refused.items():
        print(printing.one_line(f"ERROR: job {job}: {why}"), file=sys.stderr)
    return 1 if refused else 0


def _hold(arguments: Arguments) -> Callable[..., Changes]:
    return partial(Gateway().hold, reason=arguments.value("-reason"), subcode=int(arguments.number("-subcode") or 0))


def _remove(arguments: Arguments) -> Callable[..., Changes]:
    return partial(Gateway().remove, reason=arguments.value("-reason"), force="-forcex" in arguments)


def _vacate(arguments: Arguments) -> Callable[..., Changes]:
    if "-fast" in arguments:
        printing.warn("-fast has no effect: a job still gets its job_max_vacate_time to stop")
    return Gateway().vacate


def _release(arguments: Arguments) -> Callable[..., Changes]:
    return partial(Gateway().release, reason=arguments.value("-reason"))


RM = Verb(
    f"rm {_JOBS}",
    "gridgate rm 12.3",
    _JobCommand("remove", "marked for removal", _remove).run,
    [
        *_CHOOSING,
        _REASON,
        Flag("-forcex", "leave the queue now, without the site's word that the job has stopped"),
        *_SCHEDD,
    ],
)
HOLD = Verb(
    f"hold {_JOBS}",
    "gridgate hold 12 -reason 'wrong input'",
    _JobCommand("hold", "held", _hold).run,
    [*_CHOOSING, _REASON, Flag("-subcode", "the HoldReasonSubCode to record", "N"), *_SCHEDD],
)
RELEASE = Verb(
    f"release {_JOBS}",
    "gridgate release -constraint 'HoldReasonCode == 12'",
    _JobCommand("release", "released", _release).run,
    [*_CHOOSING, _REASON, *_SCHEDD],
)
VACATE_JOB = Verb(
    f"vacate-job {_JOBS}",
    "gridgate vacate-job 12.3",
    _JobCommand("vacate", "vacated", _vacate).run,
    [*_CHOOSING, Flag("-fast", "accepted, with a warning: the job still gets its time to stop"), *_SCHEDD],
)
CHECKPOINT = Verb(
    f"checkpoint {_JOBS}",
    "gridgate checkpoint 12.3",
    _JobCommand("checkpoint", "asked for a checkpoint", lambda arguments: Gateway()._front.checkpoint).run,
    [*_CHOOSING, *_SCHEDD],
)
SUSPEND = Verb(
    f"suspend {_JOBS}",
    "gridgate suspend 12.3",
    _JobCommand("suspend", "suspended", lambda arguments: partial(Gateway()._front.suspend, stopped=True)).run,
    [*_CHOOSING, *_SCHEDD],
)
CONTINUE = Verb(
    f"continue {_JOBS}",
    "gridgate continue 12.3",
    _JobCommand("continue", "continued", lambda arguments: partial(Gateway()._front.suspend, stopped=False)).run,
    [*_CHOOSING, *_SCHEDD],
)
TRANSFER_DATA = Verb(f"transfer-data {_JOBS}", "gridgate transfer-data 12", _transfer_data, [*_CHOOSING, *_SCHEDD])
