"""`gridgate translate`."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Verb
from translators import targets
from translators.audit.wording import counted, printable
from translators.errors import InputError, located
from translators.job import FateKind
from translators.targets import TARGETS
from translators.translation import Document

if TYPE_CHECKING:
    from gateway.api.front_end import Translated

_LOSSES = (FateKind.APPROXIMATE, FateKind.DROPPED)


def _translate(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one job file, as in `gridgate translate job.sub --to slurm`")
    file = arguments.words[0]
    warnings: set[str] = set()

    def warn(message: str) -> None:
        warnings.add(message.lower())
        _warn(message)

    jobs = Gateway()._front.translate(file, arguments.value("--to"), arguments.value("--site"), warn)
    jobs = _warning_of_losses(jobs, file, warnings)
    if not (first := next(jobs, None)):
        raise InputError("it describes no jobs; add a queue statement", file)
    if "--out" in arguments:
        _save(itertools.chain([first], jobs), Path(arguments.value("--out")), Path(file))
    else:
        _print(first, jobs)
    return 0


def _warn(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _warning_of_losses(jobs: Iterable["Translated"], file: str, warnings: set[str]) -> Iterator["Translated"]:
    """Pass the jobs on, and warn once of each loss that the reader has not warned of already."""
    seen = set()
    for job in jobs:
        if refusal := job.translation.refusal:
            raise InputError(f"job {job.job} can't be written as {job.translation.target}: {refusal}", file)
        for fate in job.translation.fates:
            if fate.kind in _LOSSES and fate[:4] not in seen:
                seen.add(fate[:4])
                if located(f"{fate.command}: {fate.reason}", fate.file, fate.line).lower() not in warnings:
                    _warn(located(f"{fate.command} is {fate.kind}: {fate.reason}", fate.file, fate.line))
        yield job


def _print(first: "Translated", others: Iterator["Translated"]) -> None:
    """Print the jobs, as one file if their language allows that."""
    text, *side_files = first.translation.documents
    if side_files:
        raise InputError(f"the job needs {side_files[0].name} beside it; add --out DIR to write both")
    if not (second := next(others, None)):
        _put(text.text)
        return
    jobs = [job.translation for job in (first, second, *others)]
    try:
        whole = targets.joined(jobs)
    except InputError as error:
        raise InputError(f"{error.cause}; add --out DIR to get a file for each") from None
    if whole is None:
        _warn(f"These are {len(jobs):,} separate descriptions; add --out DIR to get a file for each.")
    _put(whole or "\n".join(job.documents[0].text for job in jobs))


def _put(text: str) -> None:
    """Print the same bytes that --out would write, whatever the locale."""
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


def _save(jobs: Iterable["Translated"], folder: Path, source: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    for job in jobs:
        text, *side_files = job.translation.documents
        _write(folder / f"{source.stem}.{job.job.partition('.')[2]}{Path(text.name).suffix}", text, source)
        for document in side_files:
            _write(folder / document.name, document, source)
        count += 1
    print(f"Wrote {counted(count, 'job')} to {folder}.")


def _write(path: Path, document: Document, source: Path) -> None:
    if path.exists() and os.path.samefile(path, source):
        raise InputError("it would be overwritten; choose another folder for --out", str(source))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(document.content)


TRANSLATE = Verb(
    "translate FILE --to TARGET [--out DIR] [--site NAME]",
    "gridgate translate job.sub --to slurm > job.sbatch",
    _translate,
    [
        Flag("--to", ", ".join(TARGETS), "TARGET", choices=TARGETS),
        Flag("--out", "write a file for each job into this folder", "DIR"),
        Flag("--site", "use this configured site's settings, and its language unless --to names one", "NAME"),
    ],
)
