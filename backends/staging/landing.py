"""Bringing streams and outputs from a sandbox to where the job file wants them."""

import errno
import hashlib
import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from backends import fingerprints
from backends.base import Attempt, HoldCode, Outcome, PermanentError
from backends.staging import abandoning, links, urls
from backends.staging.access import Access
from backends.staging.appending import append_once
from backends.staging.endings import outcome_of
from backends.staging.files import copy_file, failure, local_path, over_limit, size_limit
from translators import runner
from translators.classad import own_attributes
from translators.job import Job
from translators.reasons import Cause
from translators.runner.record import Record
from translators.runner.urls import at_node, encoded

MAX_LIST_BYTES = 256 << 20
_MAX_NAMES_SHOWN = 10
_OUTPUT_LIMIT = "max_transfer_output_mb"


@contextmanager
def landing_folder(attempt: Attempt, fallback: Path) -> Iterator[Path]:
    """A private, empty folder. Its name comes from the token, so a repeat clears what a crash left behind."""
    name = f"{runner.FOLDER}-{attempt.token}"
    folder = Path(attempt.job.iwd, name)
    try:
        _make_afresh(folder)
    except OSError:
        folder = fallback / name
        try:
            fallback.mkdir(parents=True, exist_ok=True)
            _make_afresh(folder)
        except OSError as error:
            raise failure(f"can't make a folder in {fallback}", error, HoldCode.OUTPUT_TRANSFER) from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Landing:
    """Moves one sandbox's streams and outputs to their destinations. A file that fails keeps no other back."""

    def __init__(self, job: Job, sandbox: str, sent_by_site: Iterable[str], elsewhere: Mapping[str, str]) -> None:
        """`elsewhere` has the real places of sandbox paths that are not in `sandbox`."""
        self.job = job
        self._sandbox = sandbox
        self._elsewhere = elsewhere
        self._sent = set(sent_by_site)  # and by the node
        self._landed: set[str] = set()
        self._remapped: dict[str, str] = {}  # files within output folders, with their destinations
        self.failure: PermanentError | None = None
        self.size = 0  # of all that has landed

    def conclude(self, record: Record | None, new_files: list[str], verdict: PermanentError | None) -> Outcome:
        """Land the files and return the outcome. Only a stopped job's streams land: its outputs may be half written."""
        outcome = outcome_of(self.job, record, verdict)
        missing: list[str] = []
        self._sent |= record.sent if record else set()
        if record and not outcome.failure and not record.in_place:
            missing = self.land_outputs(record, new_files)
        marks = self._fingerprints(record)
        for source, destination in self.streams():
            if outcome.failure and at_node(self.job, destination):  # it was not sent, and tells what went wrong
                destination = self.job.path(posixpath.basename(destination.partition("?")[0]))
            if not _was_written_there(record, stream := posixpath.basename(source), destination):
                # If the node has appended to a file of its own, that has the earlier text too.
                appends = bool(self.job.ad.value(own_attributes.APPENDS)) and stream not in _live(record)
                self.land_stream(source, destination, appends=appends)
        problem = outcome.failure or (missing_outputs(missing) if missing else self.failure)
        return replace(outcome, failure=problem, output_bytes=self.size, attributes=marks)

    def land_outputs(self, record: Record, new_files: list[str]) -> list[str]:
        """Land the outputs, and return the names of those that are missing."""
        new_files = [name for name in new_files if name not in ("", ".", "..") and "/" not in name]
        names = new_files if self.job.outputs is None else list(runner.output_paths(self.job).values())
        for name in names:
            if name not in self._elsewhere:  # else the user has named a place outside
                self._prune_links(name)
        if size_limit(self.job, _OUTPUT_LIMIT) is not None:
            size = sum(_size_of(self._source(name)) for name in names)
            if excess := over_limit(self.job, _OUTPUT_LIMIT, size, HoldCode.OUTPUT_TOO_LARGE):
                self.failure = excess
                return []
        missing = list(dict.fromkeys([*record.missing, *self._land_listed()]))
        if self.job.outputs is None:
            self._land_new(new_files)
        return missing

    def streams(self) -> Iterator[tuple[str, str]]:
        """The source and destination of stdout and stderr."""
        for path, name in runner.streams_of(self.job).items():
            if path not in self._sent:
                yield self._source(path), self.job.stream_destination(name)

    def land_stream(self, source: str, destination: str, *, appends: bool = False) -> None:
        if os.path.islink(source):
            return  # the job has put it in its stream's place, and it may lead anywhere
        if os.path.isfile(source) and (destination not in self._landed or os.path.getsize(source)):
            self._deliver(source, destination, trusted=True, appends=appends)

    def land_copy(self, source: str, destination: str) -> None:
        """Put a file, or a folder's contents, in a place that the user has named."""
        self._deliver(source, destination, trusted=True)

    def _fingerprints(self, record: Record | None) -> dict[str, str | None]:
        """The attributes by which `tail` knows this run's streams from what another job has put in their files."""
        at_end = dict(entry.partition(" ")[::2] for entry in record.wrote) if record else {}
        marks: dict[str, str | None] = dict.fromkeys(fingerprints.ATTRIBUTES.values())
        for path, name in runner.streams_of(self.job).items():
            stream, source = posixpath.basename(path), self._source(path)
            destination = self.job.stream_destination(name)
            is_outranked = destination in self._landed and not _size_of(source)  # by an output of its name
            if is_outranked or os.path.islink(source) or _was_written_there(record, stream, destination):
                source = destination
            marks[fingerprints.ATTRIBUTES[stream]] = at_end.get(stream) or fingerprints.of_file(source) or None
        return marks

    def _prune_links(self, name: str) -> None:
        try:
            links.prune(name, self._sandbox)
        except OSError as error:
            raise failure(f"can't read the output {name}", error, HoldCode.OUTPUT_TRANSFER) from None

    def _source(self, path: str) -> str:
        return self._elsewhere.get(path) or f"{self._sandbox}/{path}"

    def _may_link(self, source: str, status: os.stat_result) -> bool:
        """A file with other names, another owner or a home outside the sandbox could change after it has landed."""
        if status.st_mode & ~0o777 != stat.S_IFREG or status.st_nlink != 1 or status.st_uid != os.geteuid():
            return False
        if source in (self._source(runner.STDOUT), self._source(runner.STDERR)):
            return True
        folder = posixpath.dirname(source)
        return folder == self._sandbox or Path(folder).resolve().is_relative_to(os.path.realpath(self._sandbox))

    def _land_listed(self) -> Iterator[str]:
        """Land the outputs that the job file lists, and yield the names of those that are missing."""
        for output, path in runner.output_paths(self.job).items():
            if path in self._sent:
                continue
            source, destination = self._source(path), self.job.destination(output)
            if os.path.isdir(source):
                self._deliver_folder(source, destination, self.job.landing_name(output))
            elif os.path.isfile(source):
                self._deliver(source, destination, trusted=True)
            elif stream := runner.stream_named(self.job, output):
                # Unless it is sent elsewhere, the stream's own landing is all that was asked for.
                if destination != self.job.path(posixpath.basename(output)):
                    self._deliver(self._source(stream), destination, trusted=True)
            else:
                yield output

    def _land_new(self, names: list[str]) -> None:
        for name in names:
            if name not in self._sent and os.path.isfile(self._source(name)):
                self._deliver(self._source(name), self.job.destination(name), trusted=name in self.job.remaps)

    def _deliver_folder(self, source: str, destination: str, name: str) -> None:
        """As in HTCondor, a remap names a file in a folder by the path under which it would land."""
        prefix = name and f"{name}/"
        for inner, target in self.job.remaps.items():
            path = posixpath.normpath(f"{source}/{inner.removeprefix(prefix)}")
            if inner.startswith(prefix) and path.startswith(f"{source}/") and os.path.exists(path):
                self._remapped[path] = self.job.path(target)
        self._deliver(source, destination, trusted=True)

    def _within(self, folder: str) -> Iterator[str]:
        """The entries that land with their folder. The remapped ones are delivered on the way."""
        for entry in sorted(os.listdir(folder)):
            if target := self._remapped.get(f"{folder}/{entry}"):
                self._deliver(f"{folder}/{entry}", target, trusted=True)
            elif entry != runner.FOLDER:
                yield entry

    def _deliver(self, source: str, destination: str, trusted: bool, appends: bool = False) -> None:
        """`trusted`: the user chose this name, so a link of theirs that has it is followed."""
        self._landed.add(destination)
        destination = runner.escaped(self.job, destination)
        try:
            with abandoning.moving(self.job):
                if (path := local_path(destination)) and appends and (os.path.isfile(path) or not os.path.exists(path)):
                    self._make_folder(posixpath.dirname(path))
                    self.size += os.path.getsize(source)
                    append_once(self.job, source, path)
                elif path:
                    self._to_path(source, path, trusted, ())
                else:
                    self._to_url(source, destination, ())
        except PermanentError as error:
            self.failure = self.failure or error
        except OSError as error:
            doing = f"can't write the output {urls.shown(destination)}"
            problem = failure(doing, error, HoldCode.OUTPUT_TRANSFER, Cause.UNWRITABLE_OUTPUT)
            if not isinstance(problem, PermanentError):
                raise problem from None
            self.failure = self.failure or problem

    def _to_path(self, source: str, path: str, trusted: bool, above: tuple[str, ...]) -> None:
        abandoning.check()
        status = os.lstat(source)
        if stat.S_ISREG(status.st_mode) or os.path.isfile(source):
            if path.endswith("/"):
                path += posixpath.basename(source)
                trusted = False
            linkable = self._may_link(source, status)
            self.size += status.st_size if stat.S_ISREG(status.st_mode) else os.path.getsize(source)
            try:
                _land_file(self.job, source, path, trusted, linkable)
            except FileNotFoundError:
                self._make_folder(posixpath.dirname(path))
                _land_file(self.job, source, path, trusted, linkable)
        elif os.path.isdir(source) and (real := os.path.realpath(source)) not in above:
            if not trusted and os.path.islink(path):
                raise OSError(
                    errno.ELOOP, f"{path} is a link, and a folder named by the job is not written through one"
                )
            if path != os.devnull:
                self._make_folder(path)
                for entry in self._within(source):
                    self._to_path(f"{source}/{entry}", posixpath.join(path, entry), False, (*above, real))

    def _to_url(self, source: str, url: str, above: tuple[str, ...]) -> None:
        def within(name: str) -> str:
            base, mark, query = url.partition("?")
            return f"{base.rstrip('/')}/{encoded(url, name)}{mark}{query}"

        abandoning.check()
        if os.path.isfile(source):
            self.size += os.path.getsize(source)
            target = within(posixpath.basename(source)) if url.endswith("/") else url
            urls.upload(source, target, abandoning.check, Access.of(self.job))
        elif os.path.isdir(source) and (real := os.path.realpath(source)) not in above:
            for entry in self._within(source):
                self._to_url(f"{source}/{entry}", within(entry), (*above, real))

    def _make_folder(self, path: str) -> None:
        iwd = self.job.iwd
        if f"{path}/".startswith(posixpath.join(iwd, "")) and not os.path.isdir(iwd):
            reason = f"the job's folder {iwd} is gone, so its outputs can't land; make it again and release the job"
            raise PermanentError(reason, HoldCode.OUTPUT_TRANSFER, errno.ENOENT, cause=Cause.UNWRITABLE_OUTPUT)
        os.makedirs(path, exist_ok=True)


def _live(record: Record | None) -> dict[str, str]:
    return dict(entry.partition(" ")[::2] for entry in record.live) if record else {}


def _was_written_there(record: Record | None, stream: str, destination: str) -> bool:
    """Whether the node wrote a stream straight to the gateway's own file, to which others may have added since."""
    live = _live(record)
    try:
        return stream in live and live[stream] in ("shared", str(os.stat(destination).st_ino))
    except OSError:
        return live[stream] == "shared"


def _size_of(path: str) -> int:
    files = [path, *(f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)]
    return sum(os.path.getsize(file) for file in files if os.path.isfile(file))


def _land_file(job: Job, source: str, path: str, trusted: bool, linkable: bool) -> None:
    """The file appears whole or not at all."""
    if linkable:
        with suppress(OSError):
            os.link(source, path)
            return
    if trusted:
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null, which must not be replaced
            with open(source, "rb") as reader, open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb") as writer:
                os.set_blocking(writer.fileno(), True)
                shutil.copyfileobj(reader, writer)
            return
        if os.path.islink(path):
            path = os.path.realpath(path)
    # A landing that is repeated uses the same name, and so removes what a killed agent has left.
    digest = hashlib.sha256(os.fsencode(f"{job.id} {job.ad.text('GlobalJobId')} {path}")).hexdigest()
    temporary = posixpath.join(posixpath.dirname(path), f"{runner.FOLDER}-{digest[:16]}")
    try:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        if linkable:
            with suppress(OSError):
                os.link(source, temporary)
        if not os.path.exists(temporary):
            copy_file(source, temporary, os.stat(source).st_mode & 0o777)
        os.rename(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _make_afresh(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)


def missing_outputs(names: list[str]) -> PermanentError:
    more = len(names) - _MAX_NAMES_SHOWN
    shown = ", ".join(names[:_MAX_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
    reason = f"the job did not write its output {shown}; see its stderr, or correct transfer_output_files"
    return PermanentError(reason, HoldCode.OUTPUT_TRANSFER, errno.ENOENT, cause=Cause.MISSING_OUTPUT)
