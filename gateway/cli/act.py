"""`gridgate rm`, `hold`, `release`, `vacate-job` and `retry`, with the messages and exit codes of HTCondor's tools."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from backends.base import HoldCode
from gateway.api.gateway import Gateway
from gateway.cli import printing
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.lifecycle import inputs
from gateway.operations import control
from gateway.store.home import Home
from gateway.store.selection import is_id
from translators.errors import InputError

_CHOOSING = [
    Flag("-all", "every job in the queue"),
    Flag("-constraint", "the jobs for which this expression is true", "EXPR"),
]
_REASON = Flag("-reason", "the reason to record", "TEXT")
_JOBS = "[CLUSTER | CLUSTER.PROC | OWNER]... [FLAGS]"


class Action(NamedTuple):
    verb: str
    done: str
    order: Callable[[Arguments], inputs.Action]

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
        order = self.order(arguments)
        return max([self._act(order, *group) for group in groups])

    def _act(self, order: inputs.Action, which: str, ids: list[str], constraint: str) -> int:
        changes = control.act(Home.find(), ids, constraint, order)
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
    changes = Gateway().retry(*arguments.words)
    if not changes.done and not changes.refused:
        raise InputError(f"there is no job {' or '.join(arguments.words)}; `gridgate history` lists them")
    print(f"{len(changes.done)} failed job(s) queued again; {len(changes.refused)} left as they are.")
    return 0


def _hold(arguments: Arguments) -> inputs.Action:
    reason = arguments.value("-reason") or control.by_user("hold")
    return inputs.Hold(reason, HoldCode.USER, int(arguments.number("-subcode") or 0))


def _remove(arguments: Arguments) -> inputs.Action:
    return inputs.Remove(arguments.value("-reason") or control.by_user("rm"), force="-forcex" in arguments)


def _vacate(arguments: Arguments) -> inputs.Action:
    if "-fast" in arguments:
        print("WARNING: -fast has no effect: a job still gets its job_max_vacate_time to stop", file=sys.stderr)
    return inputs.Vacate()


def _release(arguments: Arguments) -> inputs.Action:
    return inputs.Release(arguments.value("-reason") or control.by_user("release"))


RM = Verb(
    f"rm {_JOBS}",
    "gridgate rm 12.3",
    Action("remove", "marked for removal", _remove).run,
    [*_CHOOSING, _REASON, Flag("-forcex", "leave the queue now, without the site's word that the job has stopped")],
)
HOLD = Verb(
    f"hold {_JOBS}",
    "gridgate hold 12 -reason 'wrong input'",
    Action("hold", "held", _hold).run,
    [*_CHOOSING, _REASON, Flag("-subcode", "the HoldReasonSubCode to record", "N")],
)
RELEASE = Verb(
    f"release {_JOBS}",
    "gridgate release -constraint 'HoldReasonCode == 12'",
    Action("release", "released", _release).run,
    [*_CHOOSING, _REASON],
)
VACATE_JOB = Verb(
    f"vacate-job {_JOBS}",
    "gridgate vacate-job 12.3",
    Action("vacate", "vacated", _vacate).run,
    [*_CHOOSING, Flag("-fast", "accepted, with a warning: the job still gets its time to stop")],
)
RETRY = Verb("retry CLUSTER | CLUSTER.PROC...", "gridgate retry 12", _retry)
