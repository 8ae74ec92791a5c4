"""What can be known to be wrong with a job's files at submit. It runs for every job, so it walks no input folder."""

import contextlib
import os
import posixpath
import re
import stat
from typing import NamedTuple
from urllib.parse import urlsplit

from backends.staging import urls
from backends.staging.access import Access
from backends.staging.files import local_path, stays_inside
from translators import runner
from translators.arc import facts as arc
from translators.classad import own_attributes
from translators.errors import InputError
from translators.htcondor import facts as htcondor
from translators.job import Job, url_scheme
from translators.runner import checkpoints, parallel
from translators.runner.urls import AT_GATEWAY, WEB, at_node, is_left_to_site

_SURELY_SHORT_NAME = 63  # characters, of at most 4 bytes each
_FOLDERS_KEPT = 100
_WINDOWS_ROOT = re.compile(r"/(?:[A-Za-z]:[\\/]|\\\\)")  # a drive or a share, after the folder that was put before it
_TRANSFERRED_BY = {"an ARC CE": arc.SITE_SCHEMES, "a remote HTCondor pool": htcondor.SITE_SCHEMES}


def check(job: Job, site_schemes: frozenset[str], *, on_disk: bool = True) -> None:
    """Raises InputError for a missing input, a URL that nobody can transfer, or a destination that can't be written.

    Without `on_disk` it looks at no file, and judges only the names and URLs.
    """
    _Checks(job, site_schemes, on_disk).everything()


class StreamChecker:
    """For many jobs that are like one job but for their streams. A new name in a folder that passed needs no look."""

    def __init__(self, job: Job, site_schemes: frozenset[str], *, on_disk: bool = True) -> None:
        self._checks = _Checks(job, site_schemes, on_disk)
        self._taken: dict[str, set[str]] = {}  # for each folder that passed, the names in it

    def check(self, command: str, stream: str) -> None:
        folder = stream[: stream.rfind("/") + 1]
        taken, name = self._taken.get(folder), stream[len(folder) :]
        if not stream or (taken is not None and name not in taken and len(name) <= _SURELY_SHORT_NAME):
            return
        self._checks.stream(command, stream)
        if taken is None and len(self._taken) < _FOLDERS_KEPT:
            with contextlib.suppress(OSError):
                here = posixpath.dirname(local_path(self._checks.job.stream_destination(stream)) or "")
                self._taken[folder] = {"", ".", "..", *(os.listdir(here) if self._checks.on_disk else ())}


def name_fault(name: str) -> str:
    """Why an input can't have this path in the sandbox, if it can't."""
    if not stays_inside(name):
        return f"the input name {name!r} leads out of the job's sandbox; use a relative name without '..'"
    if posixpath.normpath(name).split("/")[0] == runner.FOLDER:
        return f"the name {runner.FOLDER} is reserved in the job's sandbox; rename the input"
    return ""


def cure_for_scheme(scheme: str, site_schemes: frozenset[str]) -> str:
    """What to do about a URL that neither the site nor the gateway can transfer."""
    if scheme == "gs":
        return "use a presigned https URL"
    on_node = f"name a command for `{scheme.lstrip('+')}` in the site's transfer_commands"
    if scheme in AT_GATEWAY:
        return f"{urls.INSTALL}, or {on_node}"
    usable = ", ".join(sorted(name for name in {"file", *AT_GATEWAY, *site_schemes} if "+" not in name))
    able = " or ".join(name for name, schemes in _TRANSFERRED_BY.items() if scheme in schemes)
    return f"use one of {usable}, or {on_node}" + (able and f", or send the job to {able}")


def clash(name: str, first: str, second: str) -> str:
    return (
        f"{urls.shown(first)} and {urls.shown(second)} would both be {name} in the job's sandbox;"
        " rename one, or set preserve_relative_paths = true"
    )


class _Checks(NamedTuple):
    job: Job
    site_schemes: frozenset[str]
    on_disk: bool

    def everything(self) -> None:
        job = self.job
        if self.on_disk and not os.path.isdir(job.iwd):
            raise refusal(job, "initialdir", f"the folder {job.iwd} does not exist; make it, or change initialdir")
        if "\0" in "".join((job.executable, *job.arguments, *job.environment, *job.environment.values())):
            raise refusal(job, "arguments", "no program can be given a NUL character; remove it")
        first = self
        if parallel.is_parallel(job):
            for node in range(1, job.nodes if parallel.inputs_differ(job) else 1):
                self._replace(job=parallel.on_node(job, node)).inputs()
            first = self._replace(job=parallel.on_node(job, 0))
        first.inputs()
        first.outputs()

    def inputs(self) -> None:
        job, files = self.job, {}
        if job.transfer_executable and job.executable:
            self.source("executable", job.executable_copy or job.path(job.executable))
            files[runner.executable_name(job)] = job.path(job.executable)
        if job.stdin:
            self.source("input", job.path(job.stdin))
        command = "transfer_input_files"
        for item in job.inputs:
            source = job.path(item.source)
            if fault := name_fault(item.name):
                raise refusal(job, command, fault)
            if self.source(command, source, may_be_folder=True):
                continue
            if not item.name:
                raise refusal(job, command, f"{urls.shown(source)} names no file; add the file's name")
            first = files.setdefault(item.name, source)
            if first != source and not job.shared_filesystem and not self.is_same_file(first, source):
                raise refusal(job, command, clash(item.name, first, source))

    def outputs(self) -> None:
        job = self.job
        for name in checkpoints.listed_files(job):
            if not checkpoints.is_savable(name):
                cause = f"{urls.shown(name)!r} is not a file or folder in the job's sandbox; use a relative name"
                raise refusal(job, "transfer_checkpoint_files", cause)
        self.stream("output", job.stdout)
        self.stream("error", job.stderr)
        if job.output_destination:
            # A site sends only files whose names it is told beforehand.
            place = job.output_destination
            if job.outputs is None and is_left_to_site(job, place, self.site_schemes) and not _gateway_moves(place):
                cause = f"only the site can send to {urls.shown(job.output_destination)}, and it needs the files' names"
                raise refusal(job, "output_destination", f"{cause}; list them in transfer_output_files")
            self.destination("output_destination", job.path(posixpath.join(job.output_destination, "")))
        for destination in job.remaps.values():
            self.destination("transfer_output_remaps", job.path(destination))
        for output in job.outputs or ():
            self.output(output)

    def output(self, output: str) -> None:
        job, command = self.job, "transfer_output_files"
        if url_scheme(output) or "\0" in output or posixpath.normpath(output).split("/")[0] == runner.FOLDER:
            cause = f"{urls.shown(output)!r} is no name of a file that the job writes"
            raise refusal(job, command, f"{cause}; send files to URLs with transfer_output_remaps")
        destination = job.destination(output)
        if posixpath.basename(destination) == "..":
            raise refusal(job, command, f"{output} has no name to land under; name what is in it")
        if job.preserve_relative_paths and posixpath.normpath(output).startswith("../"):
            cause = f"{output} would land outside the job's folder"
            raise refusal(job, command, f"{cause}; turn preserve_relative_paths off")
        self.destination(command, destination)

    def stream(self, command: str, stream: str) -> None:
        if stream:
            self.destination(command, self.job.stream_destination(stream), is_file=True)

    def source(self, command: str, source: str, may_be_folder: bool = False) -> bool:
        """Whether it is a folder, or for all we know may be one."""
        if path := local_path(source):
            # As under DAGMan, a node's missing input holds its job, and so does not fail the node.
            # Nor are the inputs there yet of a job that waits for those which make them.
            is_later = self.job.ad.value("DAGManJobId") or self.job.ad.value(own_attributes.AFTER)
            looks = self.on_disk and (command == "executable" or not is_later)
            return _check_readable(self.job, command, path, may_be_folder) if looks else True
        _check_url(self.job, command, source, self.site_schemes, self.on_disk)
        return False

    def destination(self, command: str, place: str, is_file: bool = False) -> None:
        if not (path := local_path(place)):
            _check_url(self.job, command, place, self.site_schemes, self.on_disk)
        elif self.on_disk:
            _check_writable(self.job, command, path, is_file)

    def is_same_file(self, one: str, other: str) -> bool:
        return self.on_disk and os.path.realpath(one) == os.path.realpath(other)


def _check_readable(job: Job, command: str, path: str, may_be_folder: bool) -> bool:
    """Whether it is a folder."""
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise refusal(job, command, f"can't read {path}: {cause}; {_cure_for_name(command, path)}") from None
    is_folder = stat.S_ISDIR(mode)
    if not stat.S_ISREG(mode) and not (is_folder and may_be_folder):
        raise refusal(job, command, f"{path} is not a regular file; check the name in `{command}`")
    if not os.access(path, os.R_OK):
        raise refusal(job, command, f"can't read {path}: Permission denied; change its mode")
    return is_folder


def _cure_for_name(command: str, path: str) -> str:
    if '"' in path:
        return f"write the name in `{command}` without quotes"
    if "\\" in path and os.path.exists(path.replace("\\", "/")):
        return f"this is a path on this machine, so write / in place of \\ in `{command}`"
    if command == "executable" and _WINDOWS_ROOT.search(path):
        return "if the program is on the Windows machine, set transfer_executable = false"
    if command == "executable" and " " in posixpath.basename(path):
        return "name only the program here, and put the rest in `arguments`"
    return f"check the name in `{command}`"


def _check_writable(job: Job, command: str, path: str, is_file: bool) -> None:
    if "/~/" in path and not os.path.isdir(path.partition("/~/")[0] + "/~"):
        # The obvious way to remove such a folder removes the user's home.
        raise refusal(job, command, f"{path} would make a folder named ~; write $ENV(HOME) in `{command}`")
    nearest = path
    while True:
        try:
            mode = os.stat(nearest).st_mode
            break
        except FileNotFoundError:
            nearest = posixpath.dirname(nearest)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise refusal(job, command, f"can't write {path}: {cause}; change `{command}`") from None
    if is_file and (path.endswith("/") or (nearest == path and stat.S_ISDIR(mode))):
        raise refusal(job, command, f"{path} is a folder; give `{command}` the name of a file")
    if stat.S_ISREG(mode):
        nearest = posixpath.dirname(nearest)  # it is replaced by renaming
    if not os.access(nearest, os.W_OK):
        raise refusal(job, command, f"can't write {path}: {nearest} is not writable; change `{command}`")


def _check_url(job: Job, command: str, url: str, site_schemes: frozenset[str], on_disk: bool) -> None:
    scheme = url_scheme(url)
    if scheme == "file":
        raise refusal(job, command, f"{urls.shown(url)} is no file of this machine; write file:///absolute/path")
    if at_node(job, url) or (scheme not in WEB and is_left_to_site(job, url, site_schemes)):
        return
    if not urls.can_move(scheme):
        kind = f"SERVICE{scheme}" if scheme.startswith("+") else scheme
        cause = f"{kind} URLs such as {urls.shown(url)} can't be transferred for this target"
        raise refusal(job, command, f"{cause}; {cure_for_scheme(scheme, site_schemes)}")
    if scheme.startswith("s3"):
        _check_keys(job, on_disk)
    try:
        parts = urlsplit(url.partition(";")[0] if scheme not in WEB else url)
        usable_host = scheme.endswith(("osdf", "stash")) or (parts.hostname and parts.port != 0)
    except ValueError:
        usable_host = False
    if not usable_host:
        raise refusal(job, command, f"{urls.shown(url)} has no usable host and port; correct the URL")


def _gateway_moves(url: str) -> bool:
    return url_scheme(url) == "file" or urls.can_move(url_scheme(url))


def _check_keys(job: Job, on_disk: bool) -> None:
    access = Access.of(job)
    files = {"aws_access_key_id_file": access.key_file, "aws_secret_access_key_file": access.secret_file}
    for command, path in files.items():
        if path and not all(files.values()):
            raise refusal(job, command, f"{' and '.join(files)} go together; add the other")
        if path and on_disk:
            _check_readable(job, command, path, may_be_folder=False)


def refusal(job: Job, meaning: str, cause: str) -> InputError:
    for command in reversed(job.commands):
        if meaning in command.means:
            return InputError(cause, command.file, command.line)
    return InputError(cause, job.commands[0].file if job.commands else None)
