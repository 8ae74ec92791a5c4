"""What can be known to be wrong with a job's files at submit. It runs for every job, so it walks no input folder."""

import contextlib
import os
import posixpath
import stat
from urllib.parse import urlsplit

from backends.staging import urls
from backends.staging.files import local_path, stays_inside
from translators import runner
from translators.errors import InputError
from translators.job import Job, url_scheme
from translators.runner import checkpoints, parallel

_SURELY_SHORT_NAME = 63  # characters, of at most 4 bytes each
_FOLDERS_KEPT = 100


def check(job: Job, site_schemes: frozenset[str]) -> None:
    """Raises InputError for a missing input, a URL that nobody can transfer, or a destination that can't be written."""
    if not os.path.isdir(job.iwd):
        raise _refusal(job, "initialdir", f"the folder {job.iwd} does not exist; make it, or change initialdir")
    if "\0" in "".join((job.executable, *job.arguments, *job.environment, *job.environment.values())):
        raise _refusal(job, "arguments", "no program can be given a NUL character; remove it")
    if parallel.is_parallel(job):
        for node in range(1, job.nodes if parallel.inputs_differ(job) else 1):
            _check_inputs(parallel.on_node(job, node), site_schemes)
        job = parallel.on_node(job, 0)
    _check_inputs(job, site_schemes)
    for name in checkpoints.listed_files(job):
        if not checkpoints.is_savable(name):
            cause = f"{urls.shown(name)!r} is not a file or folder in the job's sandbox; use a relative name"
            raise _refusal(job, "transfer_checkpoint_files", cause)
    _check_stream(job, "output", job.stdout, site_schemes)
    _check_stream(job, "error", job.stderr, site_schemes)
    if job.output_destination:
        # A site sends only files whose names it is told beforehand.
        unnamed = job.outputs is None and url_scheme(job.output_destination) in site_schemes - urls.SCHEMES - {"file"}
        if unnamed:
            cause = f"only the site can send to {urls.shown(job.output_destination)}, and it needs the files' names"
            raise _refusal(job, "output_destination", f"{cause}; list them in transfer_output_files")
        _check_destination(
            job, "output_destination", job.path(posixpath.join(job.output_destination, "")), site_schemes
        )
    for destination in job.remaps.values():
        _check_destination(job, "transfer_output_remaps", job.path(destination), site_schemes)
    for output in job.outputs or ():
        if url_scheme(output) or "\0" in output or posixpath.normpath(output).split("/")[0] == runner.FOLDER:
            cause = f"{urls.shown(output)!r} is no name of a file that the job writes"
            raise _refusal(job, "transfer_output_files", f"{cause}; send files to URLs with transfer_output_remaps")
        destination = job.destination(output)
        if posixpath.basename(destination) == "..":
            raise _refusal(job, "transfer_output_files", f"{output} has no name to land under; name what is in it")
        if job.preserve_relative_paths and posixpath.normpath(output).startswith("../"):
            cause = f"{output} would land outside the job's folder"
            raise _refusal(job, "transfer_output_files", f"{cause}; turn preserve_relative_paths off")
        _check_destination(job, "transfer_output_files", destination, site_schemes)


class StreamChecker:
    """For many jobs that are like one job but for their streams. A new name in a folder that passed needs no look."""

    def __init__(self, job: Job, site_schemes: frozenset[str]) -> None:
        self._job = job
        self._site_schemes = site_schemes
        self._taken: dict[str, set[str]] = {}  # for each folder that passed, the names in it

    def check(self, command: str, stream: str) -> None:
        folder = stream[: stream.rfind("/") + 1]
        taken, name = self._taken.get(folder), stream[len(folder) :]
        if taken is not None and name not in taken and len(name) <= _SURELY_SHORT_NAME:
            return
        _check_stream(self._job, command, stream, self._site_schemes)
        if stream and taken is None and len(self._taken) < _FOLDERS_KEPT:
            with contextlib.suppress(OSError):
                here = posixpath.dirname(local_path(self._job.stream_destination(stream)) or "")
                self._taken[folder] = {"", ".", "..", *os.listdir(here)}


def _check_stream(job: Job, command: str, stream: str, site_schemes: frozenset[str]) -> None:
    if stream:
        _check_destination(job, command, job.stream_destination(stream), site_schemes, is_file=True)


def name_fault(name: str) -> str:
    """Why an input can't have this path in the sandbox, if it can't."""
    if not stays_inside(name):
        return f"the input name {name!r} leads out of the job's sandbox; use a relative name without '..'"
    if posixpath.normpath(name).split("/")[0] == runner.FOLDER:
        return f"the name {runner.FOLDER} is reserved in the job's sandbox; rename the input"
    return ""


def clash(name: str, first: str, second: str) -> str:
    return (
        f"{urls.shown(first)} and {urls.shown(second)} would both be {name} in the job's sandbox;"
        " rename one, or set preserve_relative_paths = true"
    )


def _check_inputs(job: Job, site_schemes: frozenset[str]) -> None:
    files: dict[str, str] = {}
    if job.transfer_executable and job.executable:
        _check_source(job, "executable", job.executable_copy or job.path(job.executable), site_schemes)
        files[runner.executable_name(job)] = job.path(job.executable)
    if job.stdin:
        _check_source(job, "input", job.path(job.stdin), site_schemes)
    command = "transfer_input_files"
    for item in job.inputs:
        source = job.path(item.source)
        if fault := name_fault(item.name):
            raise _refusal(job, command, fault)
        if _check_source(job, command, source, site_schemes, may_be_folder=True):
            continue
        if not item.name:
            raise _refusal(job, command, f"{urls.shown(source)} names no file; add the file's name")
        first = files.setdefault(item.name, source)
        if first != source and not job.shared_filesystem and os.path.realpath(first) != os.path.realpath(source):
            raise _refusal(job, command, clash(item.name, first, source))


def _check_source(job: Job, command: str, source: str, schemes: frozenset[str], may_be_folder: bool = False) -> bool:
    """Whether it is a folder."""
    path = local_path(source)
    if not path:
        _check_url(job, command, source, schemes)
        return False
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise _refusal(job, command, f"can't read {path}: {cause}; {_cure_for_name(command, path)}") from None
    is_folder = stat.S_ISDIR(mode)
    if not stat.S_ISREG(mode) and not (is_folder and may_be_folder):
        raise _refusal(job, command, f"{path} is not a regular file; check the name in `{command}`")
    if not os.access(path, os.R_OK):
        raise _refusal(job, command, f"can't read {path}: Permission denied; change its mode")
    return is_folder


def _cure_for_name(command: str, path: str) -> str:
    if '"' in path:
        return f"write the name in `{command}` without quotes"
    if command == "executable" and " " in posixpath.basename(path):
        return "name only the program here, and put the rest in `arguments`"
    return f"check the name in `{command}`"


def _check_destination(job: Job, command: str, place: str, schemes: frozenset[str], is_file: bool = False) -> None:
    path = local_path(place)
    if not path:
        _check_url(job, command, place, schemes)
        return
    if "/~/" in path and not os.path.isdir(path.partition("/~/")[0] + "/~"):
        # The obvious way to remove such a folder removes the user's home.
        raise _refusal(job, command, f"{path} would make a folder named ~; write $ENV(HOME) in `{command}`")
    nearest = path
    while True:
        try:
            mode = os.stat(nearest).st_mode
            break
        except FileNotFoundError:
            nearest = posixpath.dirname(nearest)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise _refusal(job, command, f"can't write {path}: {cause}; change `{command}`") from None
    if is_file and (path.endswith("/") or (nearest == path and stat.S_ISDIR(mode))):
        raise _refusal(job, command, f"{path} is a folder; give `{command}` the name of a file")
    if stat.S_ISREG(mode):
        nearest = posixpath.dirname(nearest)  # it is replaced by renaming
    if not os.access(nearest, os.W_OK):
        raise _refusal(job, command, f"can't write {path}: {nearest} is not writable; change `{command}`")


def _check_url(job: Job, command: str, url: str, site_schemes: frozenset[str]) -> None:
    scheme = url_scheme(url)
    if scheme == "file":
        raise _refusal(job, command, f"{urls.shown(url)} is no file of this machine; write file:///absolute/path")
    if scheme not in urls.SCHEMES | site_schemes:
        usable = ", ".join(sorted({"file", *urls.SCHEMES, *site_schemes}))
        cause = f"{scheme} URLs such as {urls.shown(url)} can't be transferred for this target"
        raise _refusal(job, command, f"{cause}; use one of {usable}, or send the job to an ARC CE")
    try:
        usable_host = scheme not in urls.SCHEMES or ((parts := urlsplit(url)).hostname and parts.port != 0)
    except ValueError:
        usable_host = False
    if not usable_host:
        raise _refusal(job, command, f"{urls.shown(url)} has no usable host and port; correct the URL")


def _refusal(job: Job, meaning: str, cause: str) -> InputError:
    for command in reversed(job.commands):
        if meaning in command.means:
            return InputError(cause, command.file, command.line)
    return InputError(cause, job.commands[0].file if job.commands else None)
