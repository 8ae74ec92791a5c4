"""A job file or its text, with all that changes how it is read."""

import itertools
import os
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from translators import formats
from translators.errors import InputError
from translators.job import Description
from translators.reading import MAX_JOBS, ReadContext
from translators.reasons import Reason
from translators.text import decode

_COMMAND_SECONDS = 600


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    definitions: Sequence[str] = ()
    append: Sequence[str] = ()
    queue: str = ""
    items: Sequence[Mapping[str, str]] | None = None
    max_jobs: int = MAX_JOBS

    def read(self, cluster: int, now: int, warn: Callable[[Reason], None]) -> Iterator[Description]:
        """As for a real submit: a command that the file names for its items or includes is run."""
        context = ReadContext(
            file=self.name,
            cwd=os.getcwd(),
            cluster=cluster,
            environ=os.environ,
            now=now,
            warn=warn,
            run_command=_output_of,
            max_jobs=self.max_jobs,
        )
        if not (self.definitions or self.append or self.queue or self.items is not None):
            return formats.read(self.text, context)
        if formats.format_of(self.name, self.text) != "submit":
            cause = "only a submit file takes added commands or items; make one with `gridgate translate --to submit`"
            raise InputError(cause, self.name)
        from translators.htcondor.read import reader

        return reader.read(
            self.text, context, definitions=self.definitions, append=self.append, queue=self.queue, items=self.items
        )


class InteractiveSource(Source):
    """The first job only, marked as HTCondor marks it."""

    def read(self, cluster: int, now: int, warn: Callable[[Reason], None]) -> Iterator[Description]:
        marked = Source(**vars(replace(self, definitions=[*self.definitions, "+InteractiveJob = true"])))
        return itertools.islice(marked.read(cluster, now, warn), 1)


def _output_of(command: str) -> str:
    """HTCondor splits such a command into words itself, and uses no shell."""
    import shlex

    try:
        done = subprocess.run(
            shlex.split(command), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=_COMMAND_SECONDS
        )
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired) as error:
        raise InputError(f"can't run `{command}`: {getattr(error, 'strerror', None) or error}") from None
    if done.returncode:
        raise InputError(f"`{command}` exited with {done.returncode}; run it by hand to see why")
    return decode(done.stdout, command)
