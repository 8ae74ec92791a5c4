"""A job file or its text, with all that changes how it is read."""

import itertools
import os
import resource
import select
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gateway.sites.config import Config
from translators import formats
from translators.ad import Ad
from translators.classad import own_attributes, spooled
from translators.errors import InputError
from translators.job import Description
from translators.reading import MAX_JOBS, DagNode, ReadContext
from translators.reasons import Cause, Reason
from translators.text import MAX_FILE_SIZE, decode

_COMMAND_SECONDS = 600
_NOWHERE = "/job"  # the folder that pasted text is taken to be in


@dataclass(frozen=True)
class JobFile:
    name: str
    text: str
    cwd: str = field(default_factory=os.getcwd)  # absolute; the submitter's folder
    environ: Mapping[str, str] = field(default_factory=os.environ.copy)  # the submitter's variables
    definitions: Sequence[str] = ()  # `key=value`, read before the file
    append: Sequence[str] = ()  # lines that are read before each queue statement
    queue: str = ""
    arguments: Sequence[str] = ()  # for a batch script
    items: Sequence[Mapping[str, str]] | None = None
    repeat: int | None = None  # in place of the queue statement's count
    first_proc: int = 0
    spool: bool = False  # its jobs wait until `spooling.spool` has copied their inputs
    pack: bool = False
    max_jobs: int = MAX_JOBS  # a file with more is refused
    first_jobs: int | None = None  # only so many are looked at, with a warning if there are more
    skim_after: int = MAX_JOBS  # see ReadContext
    language: formats.Format | None = None  # by default its content and name decide
    as_of: int | None = None  # a time; with it, every reading gives the same dates and random numbers
    interactive: bool = False  # the first job only, marked as HTCondor marks it
    sealed: bool = False  # see `pasted`
    node: DagNode | None = None

    @classmethod
    def pasted(cls, name: str, text: str, first_jobs: int) -> "JobFile":
        """Text that is read with no look at this machine's files, variables or configured sites."""
        return cls(name, text, _NOWHERE, {}, first_jobs=first_jobs, sealed=True)

    def read(
        self,
        warn: Callable[[Reason], None],
        now: int,
        cluster: int = 1,
        *,
        config: Config,
        run_commands: bool = False,
        keeps_cluster: bool = False,
    ) -> Iterator[Description]:
        """With `run_commands`, as for a real submit, a command that the file names for its items or includes is run."""
        context = ReadContext(
            file=self.name,
            cwd=self.cwd,
            cluster=cluster,
            first_proc=self.first_proc,
            repeat=self.repeat,
            keeps_cluster=keeps_cluster,
            arguments=tuple(self.arguments),
            limits={} if self.sealed else _soft_limits(),
            templates=config.templates,
            find_credential=self._usual_credential,
            host=os.uname().nodename if not self.sealed else "localhost",
            environ=self.environ,
            read_variables=not self.sealed,
            now=self.as_of or now,
            seed=self.as_of,
            warn=warn,
            read_files=not self.sealed,
            run_command=self._output_of if run_commands else None,
            max_jobs=self.max_jobs,
            skim_after=self.skim_after,
            node=self.node,
        )
        descriptions = self._read(context)
        if self.node:
            descriptions = map(self.node.around, descriptions)
        if config.rules:
            from translators import rules

            descriptions = rules.applied(config.rules, descriptions, context)
        if self.pack:
            descriptions = map(_to_be_packed, descriptions)
        if self.spool:
            descriptions = map(spooled.awaiting_inputs, descriptions)
        yield from itertools.islice(descriptions, 1 if self.interactive else self.first_jobs)
        if self.first_jobs and next(descriptions, None):
            warn(
                Reason(
                    Cause.OTHER, f"it has more jobs; only the first {self.first_jobs:,} were looked at", file=self.name
                )
            )

    def _read(self, context: ReadContext) -> Iterator[Description]:
        definitions = [*self.definitions, *["+InteractiveJob = true"] * self.interactive]
        if self.arguments and formats.format_of(self.name, self.text) not in formats.SCRIPTS:
            raise InputError("only a batch script takes arguments; put them in the file", self.name)
        if not (definitions or self.append or self.queue or self.items is not None):
            return formats.read(self.text, context, self.language)
        if formats.format_of(self.name, self.text) != "submit":
            cause = "only a submit file takes added commands or items; make one with `gridgate translate --to submit`"
            raise InputError(cause, self.name)
        from translators.htcondor.read import reader

        return reader.read(
            self.text, context, definitions=definitions, append=self.append, queue=self.queue, items=self.items
        )

    def _usual_credential(self, kind: str) -> str:
        from backends.credentials import places, tokens

        if self.sealed:
            return f"{_NOWHERE}/{kind}"
        if kind == "proxy":
            return places.default_proxy_file(self.environ)
        try:
            return tokens.find_token_file({}, Ad(), self.environ) or ""
        except InputError:
            return ""

    def _output_of(self, command: str) -> str:
        """HTCondor splits such a command into words itself, and uses no shell."""
        import shlex

        try:
            words = shlex.split(command)
            process = subprocess.Popen(
                words, cwd=self.cwd, env=self.environ, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, bufsize=0
            )
        except (OSError, ValueError, IndexError) as error:
            raise InputError(f"can't run `{command}`: {getattr(error, 'strerror', None) or error}") from None
        with process:
            try:
                output = _read_output(process, command)
            except subprocess.TimeoutExpired:
                raise InputError(f"`{command}` ran for longer than the limit of {_COMMAND_SECONDS} s") from None
            finally:
                process.kill()
        if process.returncode:
            raise InputError(f"`{command}` exited with {process.returncode}; run it by hand to see why")
        return decode(output, command)


def _to_be_packed(job: Description) -> Description:
    job.ad[own_attributes.PACKED] = True
    return job


def _read_output(process: "subprocess.Popen[bytes]", command: str) -> bytes:
    assert process.stdout is not None
    output, deadline = bytearray(), time.monotonic() + _COMMAND_SECONDS
    pipe = select.poll()
    pipe.register(process.stdout, select.POLLIN)
    while pipe.poll(max(0, deadline - time.monotonic()) * 1000):
        if not (part := process.stdout.read(1 << 20)):
            process.wait(deadline - time.monotonic())
            return bytes(output)
        output += part
        if len(output) > MAX_FILE_SIZE:
            raise InputError(f"`{command}` prints more than the limit of {MAX_FILE_SIZE:,} bytes")
    raise subprocess.TimeoutExpired(command, _COMMAND_SECONDS)


def _soft_limits() -> dict[str, int]:
    """Those that people set for their jobs. A login node's limits on time and memory are not meant for these."""
    return {name: resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))[0] for name in ("CORE", "STACK", "NOFILE")}
