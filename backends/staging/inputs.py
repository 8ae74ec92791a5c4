"""From a job's input lists to a manifest, and from a manifest to a sandbox on this machine."""

import errno
import functools
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from backends.base import HoldCode, PermanentError
from backends.staging import abandoning, urls
from backends.staging.access import Access
from backends.staging.checkpoints import to_resume
from backends.staging.checks import clash, cure_for_scheme, name_fault
from backends.staging.files import copy_file, failure, local_path, over_limit, unreadable_input
from translators import runner
from translators.classad import own_attributes
from translators.classad.jobad import input_named
from translators.job import Job, url_scheme
from translators.reasons import Cause
from translators.runner import credentials, parallel
from translators.runner.urls import AT_GATEWAY, at_node, is_left_to_site, sources_of
from translators.translation import Document, Manifest, StagedFile

# Our own, which may come and go while a folder is read: the runner's folder, a landing, and a credential's draft.
_OURS = re.compile(re.escape(runner.FOLDER) + r"(-[0-9a-f]{16,}|-draft-\w{8})?")
_FOLDERS_KEPT = 256

_Listing = Callable[[str, str, bool, frozenset[str]], tuple[StagedFile, ...]]


def gather(job: Job, site_schemes: frozenset[str], cache: Path) -> Manifest:
    """Spell the inputs out. URLs that neither node nor site moves are fetched once, into `cache/CLUSTER`."""
    return Gatherer(site_schemes).gather(job, Path(cache, str(job.cluster)))


class Gatherer:
    """For jobs that are sent together. A folder that they share is read once, and they share its entries."""

    def __init__(self, site_schemes: frozenset[str]) -> None:
        self._site_schemes = site_schemes
        self._listing = functools.lru_cache(_FOLDERS_KEPT)(lambda *entry: tuple(_walk(*entry)))

    def gather(self, job: Job, cache: Path) -> Manifest:
        """Fetched files are kept in `cache`, which jobs of several clusters may share."""
        if fresh_at := job.ad.integer(own_attributes.FRESH_AT):
            cache /= f"fresh-{fresh_at}"
        if not os.path.isdir(job.iwd):
            cause = f"the job's folder {job.iwd} is gone; make it again and release the job"
            raise PermanentError(cause, HoldCode.BAD_IWD, errno.ENOENT)
        if not parallel.is_parallel(job) or not parallel.inputs_differ(job):
            return _gather(job, self._site_schemes, cache, self._listing)
        nodes = (parallel.on_node(job, node) for node in range(job.nodes))
        by_node = [_gather(each, self._site_schemes, cache, self._listing) for each in nodes]
        if any(manifest.urls != by_node[0].urls for manifest in by_node):
            cause = "a URL that the site fetches can't have $(Node) in it; give all nodes the same URLs"
            raise PermanentError(cause, HoldCode.INPUT_TRANSFER)
        return Manifest(parallel.merge_files([manifest.files for manifest in by_node]), by_node[0].urls)


def names_url(job: Job) -> bool:
    """Whether gathering its inputs may need the cache."""
    return any(map(url_scheme, sources_of(job)))


def movable_urls(job: Job) -> list[str]:
    """The URLs that the gateway could move, among its inputs and among those outputs whose names are known."""
    outputs = runner.bound_for(job, frozenset(AT_GATEWAY)).values()
    return [*movable_inputs(job), *(url for url in outputs if urls.can_move(url_scheme(url)) and not at_node(job, url))]


def movable_inputs(job: Job) -> tuple[str, ...]:
    return tuple(url for url in sources_of(job) if urls.can_move(url_scheme(url)) and not at_node(job, url))


def _gather(job: Job, site_schemes: frozenset[str], cache: Path, listing: _Listing) -> Manifest:
    gathering = _Gathering(job, site_schemes, cache, listing)
    try:
        if job.transfer_executable and job.executable:
            gathering.add_executable()
        for item in () if job.shared_filesystem else job.inputs:
            if fault := name_fault(item.name):
                raise PermanentError(fault, HoldCode.INPUT_TRANSFER)
            gathering.add(posixpath.normpath(item.name) if item.name else "", job.path(item.source))
        if job.stdin:
            gathering.add_stdin()
        checkpoint = to_resume(job)
        gathering.add_credentials()
    except OSError as error:
        raise unreadable_input(error.filename or "", error) from None
    size = sum(file.size for file in gathering.files.values())
    if excess := over_limit(job, "max_transfer_input_mb", size, HoldCode.INPUT_TOO_LARGE):
        raise excess
    return Manifest((*gathering.files.values(), *checkpoint), tuple(gathering.urls.items()))


def place(manifest: Manifest, documents: Iterable[Document], sandbox: Path) -> None:
    """Copy into a folder of this machine. It can be repeated. Inputs are never linked: a job may change them."""
    name = ""
    try:
        os.makedirs(sandbox / runner.FOLDER, exist_ok=True)
        for file in manifest.files:
            name, path = file.source, sandbox / file.name
            if file.is_folder:
                path.mkdir(exist_ok=True)
                path.chmod(file.mode)
            else:
                path.unlink(missing_ok=True)
                copy_file(file.source, str(path), file.mode)
        for document in documents:
            name, path = document.name, sandbox / document.name
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as writer:
                writer.write(document.content)
    except OSError as error:
        raise failure(f"can't copy {name or 'the inputs'} to {sandbox}", error, HoldCode.INPUT_TRANSFER) from None


class _Gathering:
    def __init__(self, job: Job, site_schemes: frozenset[str], cache: Path, listing: _Listing) -> None:
        self._job = job
        self._listing = listing
        self._site_schemes = site_schemes
        self._cache = cache
        self._origins: dict[str, str] = {}  # sandbox path -> the path or URL that it stands for
        self.files: dict[str, StagedFile] = {}
        self.urls: dict[str, str] = {}

    def add_executable(self) -> None:
        job = self._job
        name, origin = runner.executable_name(job), job.path(job.executable)
        self.add(name, job.executable_copy or origin, executable=True)
        self._origins[name] = local_path(origin) or origin

    def add_stdin(self) -> None:
        name, source = input_named(self._job.stdin).name, self._job.path(self._job.stdin)
        taken = name in self._origins and not _same(self._origins[name], local_path(source) or source)
        self.add(runner.STDIN if taken or name_fault(name) else name, source)

    def add_credentials(self) -> None:
        """One that can't be read is left out. Submit has warned of it, and the job may not need it."""
        for name, path in credentials.files_of(self._job).items():
            if os.path.isfile(path) and os.access(path, os.R_OK) and _same(self._origins.get(name, path), path):
                if folder := posixpath.dirname(name):
                    self._add_folder(folder, self._job.iwd, 0o700, path)
                self.files[name] = StagedFile(name, path, os.path.getsize(path), 0o600)

    def add(self, name: str, source: str, executable: bool = False) -> None:
        parent = posixpath.dirname(name)
        if parent and name != runner.STDIN:
            self._add_implied_folder(parent, source)
        executable = executable or name in self._job.executable_inputs
        if path := local_path(source):
            self._add_path(name, path, executable)
        elif not self._take(name, source) or at_node(self._job, source):
            return
        elif is_left_to_site(self._job, source, self._site_schemes):
            self.urls[name] = source
        elif urls.can_move(url_scheme(source)):
            with abandoning.moving(self._job):
                path = urls.fetch(source, self._cache, abandoning.check, Access.of(self._job))
            if os.path.isdir(path):
                self.files |= {file.name: file for file in self._listing(name, path, False, frozenset())}
            else:
                self.files[name] = StagedFile(name, path, os.stat(path).st_size, 0o755 if executable else 0o644)
        else:
            cause = (
                f"this site can't fetch {urls.shown(source)}; {cure_for_scheme(url_scheme(source), self._site_schemes)}"
            )
            raise PermanentError(cause, HoldCode.INPUT_TRANSFER)

    def _add_implied_folder(self, name: str, source: str) -> None:
        if parent := posixpath.dirname(name):
            self._add_implied_folder(parent, source)
        self._add_folder(name, self._job.iwd, 0o755, source)

    def _add_folder(self, name: str, path: str, mode: int, origin: str) -> None:
        """Folders of one name merge."""
        known = self.files.get(name)
        if not (known and known.is_folder) and self._take(name, origin):
            self.files[name] = StagedFile(name, path, 0, mode | 0o700, is_folder=True)

    def _add_path(self, name: str, path: str, executable: bool) -> None:
        for file in self._listing(name, path, executable, frozenset(self._job.executable_inputs)):
            known = self.files.get(file.name)
            if not (file.is_folder and known and known.is_folder) and self._take(file.name, file.source):
                self.files[file.name] = file

    def _take(self, name: str, origin: str) -> bool:
        """False if this very input is there already."""
        if not name:
            raise PermanentError(f"{urls.shown(origin)} names no file; correct it", HoldCode.INPUT_TRANSFER)
        if name not in self._origins:
            self._origins[name] = origin
            return True
        if self._job.shared_filesystem or _same(self._origins[name], origin):
            return False
        reason = clash(name, self._origins[name], origin)
        raise PermanentError(reason, HoldCode.INPUT_TRANSFER, errno.EEXIST, cause=Cause.NAME_CLASH)


def _walk(
    name: str, path: str, executable: bool, executables: frozenset[str], above: tuple[tuple[int, int], ...] = ()
) -> Iterator[StagedFile]:
    status = os.stat(path)
    mode = status.st_mode & 0o777
    if stat.S_ISREG(status.st_mode):
        if not os.access(path, os.R_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
        yield StagedFile(name, path, status.st_size, mode | (0o755 if executable else 0o400))
    elif stat.S_ISDIR(status.st_mode):
        identity = (status.st_dev, status.st_ino)
        if identity in above:
            raise OSError(errno.ELOOP, "it is a link to a folder that holds it", path)
        if name:
            yield StagedFile(name, path, 0, mode | 0o700, is_folder=True)
        for entry in sorted(os.listdir(path)):
            if not _OURS.fullmatch(entry) and not _leads_nowhere(os.path.join(path, entry)):
                inner = posixpath.join(name, entry)
                yield from _walk(
                    inner, os.path.join(path, entry), inner in executables, executables, (*above, identity)
                )
    elif not above:
        raise OSError(errno.EINVAL, "it is neither a file nor a folder", path)


def _leads_nowhere(path: str) -> bool:
    """Such as an editor's lock. HTCondor passes it over too."""
    return os.path.islink(path) and not os.path.exists(path)


def _same(first: str, second: str) -> bool:
    return first == second or os.path.realpath(first) == os.path.realpath(second)
