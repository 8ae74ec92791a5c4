"""Text that reads as something other than its author meant."""

import re

from translators.classad import known

_PATHS = frozenset(
    {"executable", "initialdir", "input", "output", "error", "log", "transfer_input_files", "transfer_output_files"}
)
_TEXTS = _PATHS | {"arguments", "environment", "batch_name", "batch_queue", "batch_project", "arc_rte", "notify_user"}
_COMMENT = re.compile(r"\s#+\s")
_HOME = re.compile(r"(?:^|,)\s*+~(?:/|$)")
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


def other_language(text: str) -> str:
    """What a text that could not be read is instead, if it is plainly no submit file."""
    found = (what for shape, what in _OTHER_LANGUAGES if re.search(shape, text, re.MULTILINE))
    return "" if _QUEUE.search(text) else next(found, "")
