"""Which links among a job's outputs come home. The runner's `prune_links` has the same rules."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from translators import runner


def prune(name: str, root: str) -> None:
    """Remove an output's links that lead out of `root`, and those to folders that lie in a folder that a link leads to.

    Nothing outside `root` is touched: the search starts at the first link on the way to the output, if there is one.
    """
    ways = list(accumulate(name.split("/"), os.path.join, initial=root))[1:]
    links = [(link, os.path.realpath(link)) for link in _links(next(filter(os.path.islink, ways), ways[-1]))]
    root = os.path.realpath(root).rstrip("/") + "/" if links else ""
    for link, target in links:
        if not f"{target}/".startswith(root):
            _remove(link)
    for folder in {target for _, target in links if f"{target}/".startswith(root) and os.path.isdir(target)}:
        for link in list(_links(folder)):
            if os.path.isdir(link) or not f"{os.path.realpath(link)}/".startswith(root):
                _remove(link)


def _links(path: str) -> Iterator[str]:
    if os.path.islink(path):
        yield path
        return
    for folder, folders, files in os.walk(path):
        folders[:] = (name for name in folders if name != runner.FOLDER)
        yield from filter(os.path.islink, (f"{folder}/{name}" for name in (*folders, *files)))


def _remove(link: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(link)
