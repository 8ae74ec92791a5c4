"""`gridgate translate`."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.operations import translate
from gateway.operations.translate import Translated
from translators.audit.wording import counted, printable
from translators.errors import InputError, located
from translators.job import FateKind
from translators.targets import TARGETS
from translators.translation import Document

_LOSSES = (FateKind.APPROXIMATE, FateKind.DROPPED)


def _translate(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one job file, as in `gridgate translate job.sub --to slurm`")
    file = arguments.words[0]
    warnings: set[str] = set()

    def warn(message: str) -> None:
        warnings.add(message.lower())
        _tell(message)

    jobs = translate.translate(file, arguments.choice("--to", TARGETS), site=arguments.value("--site"), warn=warn)
    jobs = _with_losses_told(jobs, file, warnings)
    if not (first := next(jobs, None)):
        raise InputError("it describes no jobs; add a queue statement", file)
    if "--out" in arguments:
        _save(itertools.chain([first], jobs), Path(arguments.value("--out")), Path(file))
    else:
        _print(first, jobs)
    return 0


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _with_losses_told(jobs: Iterable[Translated], file: str, warnings: set[str]) -> Iterator[Translated]:
    """Each loss once, however many jobs suffer it, and not if the reader has warned of it."""
    told = set()
    for job in jobs:
        if refusal := job.translation.refusal:
            raise InputError(f"job {job.job} can't be written as {job.translation.target}: {refusal}", file)
        for fate in job.translation.fates:
            if fate.kind in _LOSSES and fate[:4] not in told:
                told.add(fate[:4])
                if located(f"{fate.command}: {fate.reason}", fate.file, fate.line).lower() not in warnings:
                    _tell(located(f"{fate.command} is {fate.kind}: {fate.reason}", fate.file, fate.line))
        yield job


def _print(first: Translated, others: Iterator[Translated]) -> None:
    """xRSL and submit files can hold many jobs. For the other languages, each job is a file of its own."""
    text, *side_files = first.translation.documents
    if side_files:
        raise InputError(f"the job needs {side_files[0].name} beside it; add --out DIR to write both")
    if not (second := next(others, None)):
        _put(text.text)
        return
    jobs = [first, second, *others]
    languages = {job.translation.target for job in jobs}
    texts = [job.translation.documents[0].text for job in jobs]
    if languages == {"xrsl"}:
        _put("+" + "".join(f"({text.strip()})\n" for text in texts))
        return
    if languages != {"submit"}:
        _tell(f"These are {len(jobs):,} separate descriptions; add --out DIR to get a file for each.")
    elif carried := _carried_over(texts):
        raise InputError(
            f"in one submit file, a job would inherit `{carried}` from the job before it; "
            "add --out DIR to get a file for each"
        )
    _put("\n".join(texts))


def _carried_over(submit_files: list[str]) -> str:
    """A command that one job has and the next lacks. Unsetting it won't do: HTCondor's jobs inherit from the first."""
    commands = ({line.partition(" ")[0].lower() for line in text.split("\n")} for text in submit_files)
    return next((min(before - after) for before, after in itertools.pairwise(commands) if before - after), "")


def _put(text: str) -> None:
    """The bytes that --out would write, whatever the locale."""
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


def _save(jobs: Iterable[Translated], folder: Path, source: Path) -> None:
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
        Flag("--to", ", ".join(TARGETS), "TARGET"),
        Flag("--out", "write a file for each job into this folder", "DIR"),
        Flag("--site", "use this configured site's settings, and its language unless --to names one", "NAME"),
    ],
)
