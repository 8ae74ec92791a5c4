"""Our files' names on their way to and from a site that moves only plain files at the top of a job's folder.

An HTCondor-CE in front of Slurm copies no folder in, and an ARC CE in front of HTCondor brings none back. Started
under its top-level name, the runner moves the other files into its folder, and its results out again.
"""

from collections.abc import Iterable

from translators.translation import Document

_FOLDER, _PREFIX = ".gridgate/", ".gridgate-"


def name(path: str) -> str:
    """The top-level name of a file in the runner's folder."""
    return _PREFIX + path.removeprefix(_FOLDER)


def renamed(documents: Iterable[Document]) -> tuple[Document, ...]:
    return tuple(document._replace(name=name(document.name)) for document in documents)


def stand_ins(paths: Iterable[str]) -> dict[str, str]:
    """For each of these outputs that lies in a folder, the top-level name under which the runner leaves it too."""
    return {path: name(f"output-{index}") for index, path in enumerate(paths) if "/" in path}
