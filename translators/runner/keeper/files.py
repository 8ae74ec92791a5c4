"""A job's files as they were at a checkpoint.

All of a checkpoint's archive lies under the keeper's folder. So unpacking it changes nothing of the job's, and the
keeper puts the files in place only if it goes on from the images.
"""

import io
import json
import os
import shutil
import stat
import tarfile
from contextlib import suppress
from typing import Any, Collection, Dict, Iterator, List, Optional, Sequence, Tuple

from .tree import open_files

FOLDER = ".gridgate/keeper"
IMAGES = FOLDER + "/images"
STATE = FOLDER + "/state.json"
_COPIES = FOLDER + "/files"
_NOT_FILES = ("/proc/", "/sys/", "/dev/")

State = Dict[str, Any]


class Files:
    def __init__(self, sandbox: str, staying: Collection[str]) -> None:
        """Takes stock of the inputs. The `staying` names are the site's or the gateway's, and are left alone."""
        self._sandbox = sandbox
        self._staying = staying
        self._inputs = {name: _identity(status) for name, status in self._walk()}

    def saved_state(self) -> Optional[State]:
        """That of the checkpoint which came with the job, if one did."""
        try:
            with open(self._path(STATE)) as file:
                state: State = json.load(file)
        except FileNotFoundError:
            return None
        os.unlink(self._path(STATE))
        return state

    def save(self, archive: str, pids: Sequence[int], state: State) -> None:
        """Write the images and the files of these paused processes. Only a whole archive replaces the last."""
        part = archive + ".part"
        try:
            os.makedirs(os.path.dirname(archive), 0o700, exist_ok=True)
            with open(os.open(part, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                with tarfile.open(fileobj=file, mode="w", dereference=True) as tar:
                    tar.add(self._path(IMAGES), IMAGES, filter=_as_finished)
                    text = json.dumps({**state, **self._add_files(tar, pids)}).encode()
                    member = tarfile.TarInfo(STATE)
                    member.size = len(text)
                    tar.addfile(member, io.BytesIO(text))
                file.flush()
                os.fsync(file.fileno())
            os.rename(part, archive)
        finally:
            with suppress(OSError):
                os.unlink(part)

    def restore_streams(self, state: State) -> None:
        for descriptor, copy in state["streams"]:
            if _is_file(descriptor):
                os.ftruncate(descriptor, 0)
                with open(self._path(copy), "rb") as saved, open(descriptor, "ab", closefd=False) as stream:
                    shutil.copyfileobj(saved, stream)
        if _is_file(0):
            os.lseek(0, state["stdin"], os.SEEK_SET)

    def restore(self, state: State, has_run_since: bool) -> None:
        """If the job has not run since the checkpoint, what was appended outside is another job's, and stays."""
        for name in state["removed"]:
            _remove(self._path(name))
        for name, mode, time, content in state["changed"]:
            self._put_back(self._path(name), mode, content)
            if stat.S_ISREG(mode):
                os.utime(self._path(name), ns=(time, time))
        for name, mode, _, _ in reversed(state["changed"]):  # last, since a folder may be read-only
            if not stat.S_ISLNK(mode):
                os.chmod(self._path(name), stat.S_IMODE(mode))
        for path, copy in state["written"]:
            if has_run_since or not os.path.exists(path):  # it may be on another node's own disk
                shutil.copyfile(self._path(copy), path)
        for path, size in state["appended"] if has_run_since else ():
            if os.path.getsize(path) > size:
                os.truncate(path, size)
        _remove(self._path(_COPIES))

    def clear_images(self, but: Collection[str] = ()) -> None:
        """The folder itself stays, since DMTCP may have it open. An image that stays keeps its folder of files."""
        staying = {*but, *(image[: -len(".dmtcp.temp")] + "_files" for image in but)}
        os.makedirs(self._path(IMAGES), 0o700, exist_ok=True)
        for name in os.listdir(self._path(IMAGES)):
            if self._path(IMAGES + "/" + name) not in staying:
                _remove(self._path(IMAGES + "/" + name))

    def _path(self, name: str) -> str:
        return self._sandbox + "/" + name

    def _walk(self) -> Iterator[Tuple[str, os.stat_result]]:
        """The sandbox's entries, each folder before what it holds."""
        names = [name for name in os.listdir(self._sandbox) if not name.startswith(".gridgate")]
        names = [name for name in names if name not in self._staying]
        for name in names:
            status = os.lstat(self._path(name))
            yield name, status
            if stat.S_ISDIR(status.st_mode):
                names += [name + "/" + entry for entry in os.listdir(self._path(name))]

    def _add_files(self, tar: tarfile.TarFile, pids: Sequence[int]) -> State:
        copies: List[str] = []

        def add(path: str) -> str:
            copies.append("%s/%d" % (_COPIES, len(copies)))
            with open(path, "rb") as file:
                member = tarfile.TarInfo(copies[-1])
                member.size, member.mode = os.fstat(file.fileno()).st_size, 0o600
                tar.addfile(member, file)
            return member.name

        present, changed = dict(self._walk()), []
        for name, status in present.items():
            path, mode = self._path(name), status.st_mode
            if not _identity(status) or self._inputs.get(name) != _identity(status):
                content = add(path) if stat.S_ISREG(mode) else os.readlink(path) if stat.S_ISLNK(mode) else ""
                changed += [] if stat.S_ISSOCK(mode) else [(name, mode, status.st_mtime_ns, content)]
        streams = [number for number in (1, 2) if _is_file(number) and (number == 1 or not os.path.sameopenfile(1, 2))]
        outside = self._open_outside(pids)
        return {
            "changed": changed,
            "removed": [name for name in self._inputs if name not in present],
            "streams": [(number, add("/proc/self/fd/%d" % number)) for number in streams],
            "stdin": os.lseek(0, 0, os.SEEK_CUR) if _is_file(0) else 0,
            "written": [(path, add(path)) for path, appends in outside.items() if not appends],
            "appended": [(path, os.path.getsize(path)) for path, appends in outside.items() if appends],
        }

    def _open_outside(self, pids: Sequence[int]) -> Dict[str, bool]:
        """The other files that are open for writing, each with whether it is only appended to."""
        found: Dict[str, bool] = {}
        streams = [os.fstat(number) for number in (1, 2)]
        for pid in pids:
            for link, path, flags in open_files(pid):
                status = os.stat(link)
                is_written = stat.S_ISREG(status.st_mode) and status.st_nlink and flags & os.O_ACCMODE
                is_known = path.startswith((self._path(""), *_NOT_FILES)) or not os.path.isfile(path)
                if is_written and not is_known and not any(os.path.samestat(status, stream) for stream in streams):
                    found[path] = found.get(path, True) and bool(flags & os.O_APPEND)
        return found

    def _put_back(self, path: str, mode: int, content: str) -> None:
        if stat.S_ISDIR(mode) and os.path.isdir(path) and not os.path.islink(path):
            return
        _remove(path)
        if stat.S_ISDIR(mode):
            os.mkdir(path)
        elif stat.S_ISLNK(mode):
            os.symlink(content, path)
        elif stat.S_ISFIFO(mode):
            os.mkfifo(path)
        else:
            os.rename(self._path(content), path)


def _identity(status: os.stat_result) -> Tuple[int, ...]:
    """Empty where the disk's clock is too coarse to show a change that came right after the file was made."""
    if not status.st_ctime_ns % 10**9 and status.st_ctime - status.st_mtime < 2:
        return ()
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def _as_finished(member: tarfile.TarInfo) -> tarfile.TarInfo:
    if member.name.endswith(".dmtcp.temp"):
        member.name = member.name[: -len(".temp")]
    return member


def _is_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
