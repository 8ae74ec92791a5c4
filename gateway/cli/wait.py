"""`gridgate wait`."""

import os
import re
import sys

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.cli.progress import Notes
from gateway.errors import WaitTimeout
from gateway.explain.notices import notes
from gateway.lifecycle.events import EventCode
from gateway.lifecycle.states import JobId
from gateway.operations import query, waiting
from gateway.operations.records import Progress
from gateway.store import userlog
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.selection import Selection, is_id
from translators.errors import InputError

_HELD = "A job is held, and is waited for until it is released or removed; see `gridgate q -hold`."
_STATUS_WORDS: dict[int, str] = {
    EventCode.SUBMITTED: "submitted",
    EventCode.EXECUTING: "executing",
    EventCode.TERMINATED: "completed",
    EventCode.ABORTED: "aborted",
}


def _wait(arguments: Arguments) -> int:
    words = arguments.words
    try:
        with query.opened(Home.find()) as store:
            if words and (not is_id(words[0]) or os.path.isfile(words[0])):
                _wait_on_log(store, words[0], Selection.of(map(_without_node, words[1:])), arguments)
            elif "-num" in arguments:
                raise InputError("-num counts the jobs of a user log; name the log first")
            else:
                _wait_on_queue(store, query.known(store, words), arguments.number("-wait"))
    except WaitTimeout:
        print("Time expired.")
        return 1
    print(f"Specified number of jobs ({arguments.value('-num')}) done." if "-num" in arguments else "All jobs done.")
    return 0


def _without_node(job: str) -> str:
    """A user log writes 12.3 as 12.3.0."""
    return re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", job)


def _wait_on_queue(store: Store, selection: Selection, timeout: float | None) -> None:
    tell = Notes()

    def explain(state: Progress) -> None:
        tell(state.notes + (_HELD,) * bool(state.held))

    waiting.wait(store, selection, timeout=timeout, until_held=False, progress=explain)


def _wait_on_log(store: Store, log: str, selection: Selection, arguments: Arguments) -> None:
    def is_chosen(job: JobId) -> bool:
        return selection == Selection() or job.cluster in selection.clusters or job in selection.jobs

    if not os.path.isfile(log):
        raise InputError(f"there is no user log {log}; name the file of the job's `log` command, or a job id")
    enough = arguments.number("-num")
    userlog.flush(store)
    with open(log, "rb") as file:
        follower, warned, tell, noted_at = userlog.Follower(file), False, Notes(), 0.0
        for elapsed in waiting.polling(store, arguments.number("-wait")):
            if elapsed - noted_at > waiting.NOTES_EVERY:
                noted_at = elapsed
                tell(notes(store, Selection(tuple({job.cluster for job in follower.pending}))))
            for code, job, text in follower.read():
                if "-echo" in arguments and is_chosen(job):
                    print(f"{text}\n...", flush=True)
                if "-status" in arguments and is_chosen(job) and code in _STATUS_WORDS:
                    print(f"{job}.0 {_STATUS_WORDS[code]}", flush=True)
                if code == EventCode.HELD and is_chosen(job) and elapsed > 0.01 and not warned:
                    print(_HELD, file=sys.stderr)
                    warned = True
            if not any(map(is_chosen, follower.pending)):
                if not any(map(is_chosen, follower.ended)):
                    raise InputError(f"{log} tells of no such job")
                return
            if enough and sum(map(is_chosen, follower.ended)) >= enough:
                return


WAIT = Verb(
    "wait [LOG] [CLUSTER | CLUSTER.PROC]... [FLAGS]",
    "gridgate wait -wait 3600 job.log",
    _wait,
    [
        Flag("-wait", "give up after this long, with exit status 1", "SECONDS"),
        Flag("-num", "with a log: return once this many jobs have ended", "N"),
        Flag("-status", "with a log: print each job's start and end"),
        Flag("-echo", "with a log: print its events"),
    ],
)
