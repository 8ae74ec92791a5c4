"""`gridgate tail`, `gridgate ssh-to-job`, and the session of `gridgate submit -interactive`."""

import itertools
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

from gateway.cli import printing
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.lifecycle import inputs
from gateway.lifecycle.states import Status
from gateway.operations import attach, control
from gateway.operations.job_file import Source
from gateway.store import agent_lock
from gateway.store.home import Home
from translators.classad.universes import image_of
from translators.errors import InputError
from translators.job import Description
from translators.reasons import Reason

_DEFAULT_BYTES = 1024
_AUTO_RETRY = Flag("-auto-retry", "wait for a job that is not running yet")


class InteractiveSource(Source):
    """The first job only, marked as HTCondor marks it."""

    def read(self, cluster: int, now: int, warn: Callable[[Reason], None]) -> Iterator[Description]:
        marked = Source(**vars(replace(self, definitions=[*self.definitions, "+InteractiveJob = true"])))
        return itertools.islice(marked.read(cluster, now, warn), 1)


def attend(home: Home, cluster: int) -> int:
    """Give the shell of an interactive job, and see its files home. A job that nobody enters is removed."""
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if agent_lock.is_stopped(home):
        agent_lock.start(home)
    with attach.attached(home, str(cluster)) as attachment:
        try:
            print(f"Waiting for job {attachment.id} to start. Ctrl-C removes it.", file=sys.stderr, flush=True)
            attachment.await_start()
            status = _enter(attachment, "", own_session=True)
        except BaseException:
            control.act(home, [cluster], "", inputs.Remove("its interactive session was given up"))
            raise
        attachment.await_end()
    if attachment.status is Status.HELD:
        reason = attachment.job.ad.text("HoldReason")
        print(printing.one_line(f"Job {attachment.id} is held: {reason}"), file=sys.stderr)
    return status


def _tail(arguments: Arguments) -> int:
    job, *files = _words(arguments, "tail")
    names = [attach.STDOUT] * ("-no-stdout" not in arguments) + [attach.STDERR] * ("-stderr" in arguments)
    names += (name for word in files for name in word.split(",") if name)
    if not names:
        raise InputError("with -no-stdout, add -stderr or the name of a file")
    most = _DEFAULT_BYTES if (asked := arguments.number("-maxbytes")) is None else int(asked)
    with attach.attached(Home.find(), job) as attachment:
        if len(names) > 1 and names[0] == attach.STDOUT and not attachment.job.stdout:
            del names[0]
        if "-auto-retry" in arguments:
            attachment.await_start()
        following = "-follow" in arguments
        for data in attachment.follow(names, most) if following else (attachment.tail(n, most).data for n in names):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    return 0


def _ssh_to_job(arguments: Arguments) -> int:
    job, *command = _words(arguments, "ssh-to-job")
    with attach.attached(Home.find(), job) as attachment:
        if "-auto-retry" in arguments:
            attachment.await_start()
        return _enter(attachment, " ".join(command))


def _enter(attachment: attach.AttachedJob, command: str, own_session: bool = False) -> int:
    if attachment.is_running and (image := image_of(attachment.job.ad)):
        print(printing.one_line(f"WARNING: this shell is outside the job's image, {image}"), file=sys.stderr)
    sys.stdout.flush()
    return attachment.enter(command, terminal=sys.stdin.isatty() and sys.stdout.isatty(), own_session=own_session)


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
