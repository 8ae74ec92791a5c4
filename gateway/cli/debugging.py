"""`gridgate tail` and `gridgate ssh-to-job`."""

import sys

from gateway import Gateway
from gateway.cli import shell
from gateway.cli.flags import Arguments, Flag, Verb
from translators.errors import InputError
from translators.runner import STDERR, STDOUT

_DEFAULT_BYTES = 1024
_AUTO_RETRY = Flag("-auto-retry", "wait for a job that is not running yet")


def _tail(arguments: Arguments) -> int:
    job, *files = _words(arguments, "tail")
    names = [STDOUT] * ("-no-stdout" not in arguments) + [STDERR] * ("-stderr" in arguments)
    names += (name for word in files for name in word.split(",") if name)
    if not names:
        raise InputError("with -no-stdout, add -stderr or the name of a file")
    most = _DEFAULT_BYTES if (asked := arguments.number("-maxbytes")) is None else int(asked)
    with Gateway()._front.attach(job) as attachment:
        if len(names) > 1 and names[0] == STDOUT and not attachment.job.stdout:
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
    with Gateway()._front.attach(job) as attachment:
        if "-auto-retry" in arguments:
            attachment.await_start()
        return shell.enter(attachment, " ".join(command))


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
