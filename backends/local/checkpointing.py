"""A job that makes checkpoints, inside a starter.

Each goes straight to where the gateway keeps it, so it also outlasts a hold, or a restart of the machine.
"""

import errno
import os
import signal
from collections.abc import Iterator
from contextlib import suppress

from backends.local import processes
from backends.local.run import Run
from backends.local.sandbox import failed

_KEEPER = ".gridgate/keeper"


class CheckpointingRun(Run):
    _resumed = False

    def _prepare(self) -> None:
        super()._prepare()
        if os.path.exists(self._plan.checkpoint):
            try:
                self._restore()
            except OSError as error:
                raise failed("inputs", self._plan.checkpoint, error) from None
            self._resumed = True

    def _execute(self, started: float) -> list[str]:
        plan = self._plan
        self._first.spawn(append=self._resumed and plan.appends_on_resume)
        while not (reason := self._watch(started)) and self._asks_for_checkpoint():
            if problem := self._save():
                return ["problem=checkpoint", f"detail={problem}"]
            # A job that keeps restarting may never give `_watch` the time to look.
            if reason := self._stop_request(0) or self._overtime(started):
                return [reason]
            self._first.spawn(append=True)
        if reason:
            if reason != "problem=memory" and os.path.exists(f"{plan.sandbox}/{_KEEPER}/request"):
                self._stop_keeper()
                return [reason]
            self._stop(reason)
            # A job that has to be killed may be writing its files.
            has_left = self._first.ending not in ("", f"signal={signal.SIGKILL:d}")
            if self._asks_for_checkpoint() or (plan.saves_on_stop and has_left):
                self._save()
        return [reason]

    def _stop_keeper(self) -> None:
        """On SIGTERM, the keeper checkpoints the program and ends it."""
        processes.send([self._first.pid], signal.SIGTERM)
        processes.send_to_tree(os.getpid(), signal.SIGCONT)
        self._wait_while(lambda: not self._first.ending, self._plan.keeper_grace)

    def _asks_for_checkpoint(self) -> bool:
        return self._first.ending == f"exit={self._plan.checkpoint_code}"

    def _save(self) -> str:
        """Save a checkpoint. Returns why that failed, or an empty string."""
        import tarfile  # most starters never need it

        self._kill_all()
        plan = self._plan
        names = self._first.new_files() if plan.checkpoint_names is None else plan.checkpoint_names
        part = f"{plan.checkpoint}.part"
        try:
            os.makedirs(os.path.dirname(part), 0o700, exist_ok=True)
            with open(os.open(part, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                with tarfile.open(fileobj=file, mode="w", dereference=True) as tar:
                    for name in names:
                        if plan.needs_all_names and not os.path.exists(f"{plan.sandbox}/{name}"):
                            raise OSError(f"{name} is missing")
                        for member in _tree(plan.sandbox, name):
                            tar.add(f"{plan.sandbox}/{member}", member, recursive=False)
                    for name, path in plan.kept_streams:
                        tar.add(path, name)
                file.flush()
                os.fsync(file.fileno())
            os.rename(part, plan.checkpoint)
        except OSError as error:
            with suppress(OSError):
                os.unlink(part)
            return (error.strerror or str(error)).replace("\n", " ")
        return ""

    def _restore(self) -> None:
        """Files and folders only, and never outside the sandbox: the checkpoint may have come from a site."""
        import shutil
        import tarfile

        plan = self._plan
        streams = dict(plan.kept_streams)
        try:
            with tarfile.open(plan.checkpoint, "r:") as tar:
                for member in tar:
                    parts = member.name.split("/")
                    is_ours = member.name in streams or (plan.keeper and member.name.startswith(f"{_KEEPER}/"))
                    if ".." in parts or (parts[0] in ("", ".gridgate") and not is_ours):
                        continue
                    path = streams.get(member.name) or f"{plan.sandbox}/{member.name}"
                    os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
                    if member.isreg() and (reader := tar.extractfile(member)):
                        with suppress(FileNotFoundError):
                            os.unlink(path)  # an input of this name may be read-only
                        with open(os.open(path, os.O_WRONLY | os.O_CREAT, member.mode & 0o777), "wb") as writer:
                            shutil.copyfileobj(reader, writer)
        except tarfile.TarError as error:
            raise OSError(errno.EBADMSG, str(error)) from None


def _tree(sandbox: str, name: str) -> Iterator[str]:
    path = f"{sandbox}/{name}"
    if os.path.isfile(path):
        yield name
    elif os.path.isdir(path):
        yield name
        for entry in sorted(os.listdir(path)):
            yield from _tree(sandbox, f"{name}/{entry}")
