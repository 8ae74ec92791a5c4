"""The file name patterns of --output, --error and --input."""

import re
from collections.abc import Mapping
from shlex import quote

from translators.classad.own_attributes import PATTERNS
from translators.job import Job

_OF_THE_RUN = "jJN"  # the letters that only a running job can fill in

_PATTERN = re.compile(r"%(%|([0-9]{0,4})([A-Za-z]))")
_MOST_PADDING = 10
_SHORT_HOST = '"$(uname -n | cut -d . -f 1)"'


def literal(path: str) -> str:
    """The pattern that names exactly `path`. A backslash anywhere turns `%` expansion off."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def letters(pattern: str) -> list[str]:
    return [] if "\\" in pattern else [found[3] for found in _PATTERN.finditer(pattern) if found[3]]


def expand(pattern: str, meanings: Mapping[str, str]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[3] not in meanings:
            return "%" if found[1] == "%" else found[0]
        text = meanings[found[3]]
        return text if found[3] in "xuN" else text.zfill(min(int(found[2] or 0), _MOST_PADDING))

    if "\\" in pattern:
        return re.sub(r"\\(\\?)", r"\1", pattern)
    return _PATTERN.sub(replacement, pattern)


def left_for_the_run(pattern: str, meanings: Mapping[str, str], *, is_array: bool) -> str:
    """The pattern with all else filled in; empty if nothing is left. Outside an array, `%A` is `%j`."""
    later = _OF_THE_RUN if is_array else f"{_OF_THE_RUN}A"

    def replacement(found: re.Match[str]) -> str:
        if found[1] == "%" or found[3] in later:
            return found[0].replace("A", "j")
        return expand(found[0], meanings).replace("%", "%%")

    return _PATTERN.sub(replacement, pattern) if set(letters(pattern)) & set(later) else ""


def of_job(job: Job) -> dict[str, str]:
    """What `left_for_the_run` gave for `In`, `Out` and `Err`."""
    return {stream: pattern for stream, name in PATTERNS.items() if (pattern := job.ad.text(name))}


def at_node(job: Job) -> dict[str, str]:
    """For each of those, a shell word that gives its whole path in a job of Slurm's."""
    return {stream: _word(pattern, job.iwd) for stream, pattern in of_job(job).items()}


def as_run(job: Job, job_id: str, host: str) -> dict[str, str]:
    """The names that `at_node` gave."""
    meanings = {"j": job_id, "J": job_id, "N": re.sub(r"\..*|[^\w-]", "", host)}
    return {stream: expand(pattern, meanings) for stream, pattern in of_job(job).items()} if job_id else {}


def _word(pattern: str, folder: str) -> str:
    word, done = "" if pattern.startswith("/") else quote(f"{folder}/"), 0
    for found in _PATTERN.finditer(pattern):
        job_id = f'"$(printf %0{min(int(found[2] or 1), _MOST_PADDING)}d "$SLURM_JOB_ID")"'
        word += quote(pattern[done : found.start()]) + (
            "%" if found[1] == "%" else _SHORT_HOST if found[3] == "N" else job_id
        )
        done = found.end()
    return word + quote(pattern[done:])
