"""`gridgate rm`, `hold`, `release`, `vacate-job` and `retry`, with the messages and exit codes of HTCondor's tools."""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gateway import Changes, Gateway
from gateway.api.ids import is_id
from gateway.cli import printing
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from translators.errors import InputError

_CHOOSING = [
    Flag("-all", "every job in the queue"),
    Flag("-constraint", "the jobs for which this expression is true", "EXPR"),
]
_REASON = Flag("-reason", "the reason to record", "TEXT")
_MOST_WARNINGS = 10
_JOBS = "[CLUSTER | CLUSTER.PROC | OWNER]... [FLAGS]"


class _JobCommand(NamedTuple):
    """A verb that changes the chosen jobs, and reports on each group of them as HTCondor does."""

    verb: str
    done: str
    change: Callable[[Arguments], Callable[..., Changes]]  # gives the Gateway method, with the flags applied

    def run(self, arguments: Arguments) -> int:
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
        change = self.change(arguments)
        return max([self._act(change, *group) for group in groups])

    def _act(self, change: Callable[..., Changes], which: str, ids: list[str], constraint: str) -> int:
        changes = change(*ids, constraint=constraint)
        if ids and "." in ids[0].rstrip("."):
            if changes.done:
                print(f"Job {ids[0]} {self.done}")
                return 0
            refusal = next(iter(changes.refused.values()), "not found")
            print(f"\nJob {ids[0]} {refusal}", file=sys.stderr)
            return 1
        if changes.done:
            print(f"All jobs{which} have been {self.done}")
            return 0
        print(f"\nCouldn't find/{self.verb} all jobs{which}", file=sys.stderr)
        return 1 if which else 0


def _retry(arguments: Arguments) -> int:
    if not arguments.words:
        raise InputError("name a cluster or a job, as in `gridgate retry 12`")
    if nodes := [use.values[0] for use in arguments.all("--node")]:
        if len(arguments.words) > 1:
            raise InputError("--node goes with one DAG, as in `gridgate retry 12 --node merge`")
        Gateway()._front.retry_nodes(arguments.words[0], nodes)
        print(f"{len(set(nodes))} failed node(s) will run again.")
        return 0
    changes = Gateway().retry(*arguments.words)
    if not changes.done and not changes.refused:
        raise InputError(f"there is no job {' or '.join(arguments.words)}; `gridgate history` lists them")
    print(f"{len(changes.done)} failed job(s) queued again; {len(changes.refused)} left as they are.")
    printing.warn(*changes.warnings[:_MOST_WARNINGS])
    return 1 if changes.warnings else 0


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
    [*_CHOOSING, _REASON, Flag("-forcex", "leave the queue now, without the site's word that the job has stopped")],
)
HOLD = Verb(
    f"hold {_JOBS}",
    "gridgate hold 12 -reason 'wrong input'",
    _JobCommand("hold", "held", _hold).run,
    [*_CHOOSING, _REASON, Flag("-subcode", "the HoldReasonSubCode to record", "N")],
)
RELEASE = Verb(
    f"release {_JOBS}",
    "gridgate release -constraint 'HoldReasonCode == 12'",
    _JobCommand("release", "released", _release).run,
    [*_CHOOSING, _REASON],
)
VACATE_JOB = Verb(
    f"vacate-job {_JOBS}",
    "gridgate vacate-job 12.3",
    _JobCommand("vacate", "vacated", _vacate).run,
    [*_CHOOSING, Flag("-fast", "accepted, with a warning: the job still gets its time to stop")],
)
RETRY = Verb(
    "retry CLUSTER | CLUSTER.PROC... [--node NAME]",
    "gridgate retry 12",
    _retry,
    [Flag("--node", "of a running DAG, only this failed node; by default all of them", "NAME")],
)
