"""`gridgate tail`, `gridgate ssh-to-job`, and the session of `gridgate submit -interactive`."""

import itertools
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

from gateway import api, debugging, news
from gateway.agent import control
from gateway.cli import printing
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.home import Home
from gateway.sources import Source
from gateway.states import Status
from translators.errors import InputError
from translators.job import Description
from translators.universes import containers

_DEFAULT_BYTES = 1024
_AUTO_RETRY = Flag("-auto-retry", "wait for a job that is not running yet")


class InteractiveSource(Source):
    """The first job only, marked as HTCondor marks it."""

    def read(self, cluster: int, now: int, warn: Callable[[str], None]) -> Iterator[Description]:
        marked = Source(**vars(replace(self, definitions=[*self.definitions, "+InteractiveJob = true"])))
        return itertools.islice(marked.read(cluster, now, warn), 1)


def attend(home: Home, cluster: int) -> int:
    """Give the shell of an interactive job, and see its files home. A job that nobody enters is removed."""
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if control.is_stopped(home):
        control.start(home)
    with debugging.inspected(home, str(cluster)) as inspection:
        try:
            print(f"Waiting for job {inspection.id} to start. Ctrl-C removes it.", file=sys.stderr, flush=True)
            inspection.await_start()
            status = _enter(inspection, "", own_session=True)
        except BaseException:
            api.act(home, [cluster], "", news.Remove("its interactive session was given up"))
            raise
        inspection.await_end()
    if inspection.status is Status.HELD:
        reason = inspection.job.ad.text("HoldReason")
        print(printing.one_line(f"Job {inspection.id} is held: {reason}"), file=sys.stderr)
    return status


def _tail(arguments: Arguments) -> int:
    job, *files = _words(arguments, "tail")
    names = [debugging.STDOUT] * ("-no-stdout" not in arguments) + [debugging.STDERR] * ("-stderr" in arguments)
    names += (name for word in files for name in word.split(",") if name)
    if not names:
        raise InputError("with -no-stdout, add -stderr or the name of a file")
    most = _DEFAULT_BYTES if (asked := arguments.number("-maxbytes")) is None else int(asked)
    with debugging.inspected(Home.find(), job) as inspection:
        if len(names) > 1 and names[0] == debugging.STDOUT and not inspection.job.stdout:
            del names[0]
        if "-auto-retry" in arguments:
            inspection.await_start()
        following = "-follow" in arguments
        for data in inspection.follow(names, most) if following else (inspection.tail(n, most).data for n in names):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    return 0


def _ssh_to_job(arguments: Arguments) -> int:
    job, *command = _words(arguments, "ssh-to-job")
    with debugging.inspected(Home.find(), job) as inspection:
        if "-auto-retry" in arguments:
            inspection.await_start()
        return _enter(inspection, " ".join(command))


def _enter(inspection: debugging.Inspection, command: str, own_session: bool = False) -> int:
    if inspection.is_running and (image := containers.image_of(inspection.job.ad)):
        print(printing.one_line(f"WARNING: this shell is outside the job's image, {image}"), file=sys.stderr)
    sys.stdout.flush()
    return inspection.enter(command, terminal=sys.stdin.isatty() and sys.stdout.isatty(), own_session=own_session)


def _words(arguments: Arguments, verb: str) -> list[str]:
    if not arguments.words:
        raise InputError(f"name a job, as in `gridgate {verb} 12.0`")
    return arguments.words


TAIL = Verb(
    "tail CLUSTER[.PROC] [FILE]... [FLAGS]",
    "gridgate tail -f 12.0",
    _tail,
    [
        Flag("-follow", "go on printing until the job ends", alias="-f"),
        Flag("-stderr", "show the job's stderr too"),
        Flag("-no-stdout", "do not show the job's stdout"),
        Flag("-maxbytes", f"how much of the end of each file to show; {_DEFAULT_BYTES} by default", "N"),
        _AUTO_RETRY,
    ],
)
SSH_TO_JOB = Verb(
    "ssh-to-job [FLAGS] CLUSTER[.PROC] [COMMAND]",
    "gridgate ssh-to-job 12.0 ls -l",
    _ssh_to_job,
    [_AUTO_RETRY],
    words_before_command=1,
)
