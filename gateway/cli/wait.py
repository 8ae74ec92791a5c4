"""`gridgate wait`."""

import os
import re
import sys

from gateway import Gateway, Progress, WaitTimeout
from gateway.api.ids import is_id
from gateway.api.queue_view import QueueView
from gateway.cli import endings, progress
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.cli.progress import Notes
from translators.errors import InputError

_HELD = "A job is held, and is waited for until it is released or removed; see `gridgate q -hold`."
_STATUS_WORDS = {"submitted": "submitted", "executing": "executing", "terminated": "completed", "aborted": "aborted"}


def _wait(arguments: Arguments) -> int:
    words = arguments.words
    try:
        if "--check" in arguments:
            return _check(words, arguments)
        with Gateway()._front.queue() as queue:
            if words and (not is_id(words[0]) or os.path.isfile(words[0])):
                _wait_on_log(queue, words[0], list(map(_without_node, words[1:])), arguments)
            elif "-num" in arguments:
                raise InputError("-num counts the jobs of a user log; name the log first")
            else:
                _wait_on_queue(queue, words, arguments.number("-wait"))
    except WaitTimeout:
        print("Time expired.")
        return 1
    print(f"Specified number of jobs ({arguments.value('-num')}) done." if "-num" in arguments else "All jobs done.")
    return 0


def _check(ids: list[str], arguments: Arguments) -> int:
    if not ids or not all(map(is_id, ids)) or "-num" in arguments:
        raise InputError("--check takes clusters or jobs, and no log, as in `gridgate wait --check 12`")
    gate, ids = Gateway(), [name.rstrip(".") for name in ids]
    progress.rejoin(gate, ids, arguments.number("-wait"))
    return endings.exit_status(gate, ids)


def _without_node(job: str) -> str:
    """Drop the node from an id in a user log's form, where 12.3 is 12.3.0."""
    return re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", job)


def _wait_on_queue(queue: QueueView, ids: list[str], timeout: float | None) -> None:
    print_notes = Notes()

    def explain(state: Progress) -> None:
        print_notes(state.notes + (_HELD,) * bool(state.held))

    queue.wait(ids, until_held=False, timeout=timeout, progress=explain)


def _wait_on_log(queue: QueueView, log: str, ids: list[str], arguments: Arguments) -> None:
    timeout, enough, warned = arguments.number("-wait"), arguments.number("-num"), False
    for entry in queue.follow_log(log, ids, timeout=timeout, enough=enough, on_notes=Notes()):
        if "-echo" in arguments:
            print(f"{entry.text}\n...", flush=True)
        if "-status" in arguments and entry.kind in _STATUS_WORDS:
            print(f"{entry.job}.0 {_STATUS_WORDS[entry.kind]}", flush=True)
        if entry.kind == "held" and entry.is_new and not warned:
            print(_HELD, file=sys.stderr)
            warned = True


WAIT = Verb(
    "wait [LOG] [CLUSTER | CLUSTER.PROC]... [FLAGS]",
    "gridgate wait -wait 3600 job.log",
    _wait,
    [
        Flag("--check", "wait and exit as `submit --wait` does: with 1 if a job failed or is held"),
        Flag("-wait", "give up after this long, with exit status 1", "SECONDS"),
        Flag("-num", "with a log: return once this many jobs have ended", "N"),
        Flag("-status", "with a log: print each job's start and end"),
        Flag("-echo", "with a log: print its events"),
    ],
)
