"""`gridgate compile`. There is no checkpoint library to link with, so it just runs the compiler."""

import os
import signal

from gateway.cli.flags import Arguments, Verb
from translators.errors import InputError


def _compile(arguments: Arguments) -> int:
    if not any(arguments.words[:1]):
        raise InputError("name a compiler and its arguments, as in `gridgate compile cc counter.c -o counter`")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the compiler would inherit that
    try:
        os.execvp(arguments.words[0], arguments.words)
    except OSError as error:
        raise InputError(f"can't run {arguments.words[0]}: {error.strerror}; check the compiler's name") from None


COMPILE = Verb(
    "compile COMPILER [ARGUMENT]...", "gridgate compile cc counter.c -o counter", _compile, words_before_command=1
)
