"""Text that reads as something other than its author meant."""

import itertools
import re
from collections.abc import Sequence

from translators.classad import known

_PATHS = frozenset(
    {"executable", "initialdir", "input", "output", "error", "log", "transfer_input_files", "transfer_output_files"}
)
_TEXTS = _PATHS | {"arguments", "environment", "batch_name", "batch_queue", "batch_project", "arc_rte", "notify_user"}
_COMMENT = re.compile(r"\s#+\s")
_HOME = re.compile(r"(?:^|,)\s*+~(?:/|$)")
_FOLDER_END = re.compile(r"[\w:%).\\]")
_COMMAND = re.compile(r"(\+?[\w.]++)\s*+=(?![=?!])|(queue)(?:\s|$)", re.IGNORECASE)
_QUEUE = re.compile(r"^[ \t]*+queue\b", re.MULTILINE | re.IGNORECASE)
_OTHER_LANGUAGES = (
    (r"^#BSUB +-", "a script for LSF; name it as `executable` in a submit file"),
    (r"\A#!", "a script; name it as `executable` in a submit file, or give it an #SBATCH line"),
    (r"\A\s*+<", "XML; gridgate writes ADL, but reads only submit files, xRSL and batch scripts"),
    (r"\A\s*+\[\s*+\w++\s*+=", "JDL or a ClassAd; gridgate reads only submit files, xRSL and batch scripts"),
    (r"^JOB +[^\s=]++ +[^\s=]", "a DAG; run it with `gridgate submit-dag`"),
)


def in_value(key: str, value: str) -> str:
    """What is doubtful in the value of a command, if anything."""
    command = known.canonical(key)
    if command in _TEXTS and _COMMENT.search(value) and not re.search("[\"']", value):
        return "the # and what follows it are part of the value; a comment needs a line of its own"
    if command in _PATHS and _HOME.search(value):
        return "~ is taken as a folder of that name; write $ENV(HOME) for your home folder"
    return ""


def in_continuation(key: str, parts: Sequence[str]) -> str:
    """The warning for a Windows folder whose last backslash takes in the command below it.

    It is for any job, since that command may be the `requirements` that ask for Windows.
    """
    for part, following in itertools.pairwise(parts):
        if _FOLDER_END.match(part[-1:]) and (command := _COMMAND.match(following)):
            name = command[1] or command[2]
            if command[2] or name.lower().startswith(("+", "my.")) or known.lookup(known.canonical(name.lower())):
                takes_quotes = known.canonical(key) in ("arguments", "environment")
                cure = "put the whole value in double quotes" if takes_quotes else "leave that backslash out"
                return f"a backslash at the end of a line continues it, so `{name}` below is part of the value; {cure}"
    return ""


def other_language(text: str) -> str:
    """What a text that could not be read is instead, if it is plainly no submit file."""
    found = (what for shape, what in _OTHER_LANGUAGES if re.search(shape, text, re.MULTILINE))
    return "" if _QUEUE.search(text) else next(found, "")
