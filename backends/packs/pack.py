"""One pack that its site may have, and its folder here. A member stays in its pack for good, so it can't run twice.

plan.json       its members, its shape and its files; written before the site hears of it
members.tar     the scripts, and each member's spec
stop            the list of stopped members as it is first sent: empty
journal         as much of its journal as we have
"""

import json
import os
import shutil
import threading
from collections.abc import Iterable
from pathlib import Path

from backends.base import Attempt, Outcome, Parcel, RemoteState, Report
from backends.packs.journal import CUT, Journal
from translators.classad.own_attributes import IN_UNSEEN_PACK
from translators.runner import packs
from translators.runner.packs import Shape
from translators.translation import Manifest, StagedFile

FOLDER = "packs"  # in the backend's own
PLAN = "plan.json"

_OVER = (RemoteState.ENDED, RemoteState.ABSENT)
_ENDED = Report(RemoteState.ENDED, "ended")
_NOT_STARTED = Report(RemoteState.ENDED, "not started")


class Pack:
    def __init__(self, folder: Path, members: list[str], shape: Shape, cpus: int, files: Iterable[StagedFile]) -> None:
        self.folder = folder
        self.token = folder.name
        self.members = members
        self.shape = shape
        self.cpus = cpus
        self.manifest = Manifest(tuple(files))
        self.journal = Journal(folder / "journal")
        self.lock = threading.RLock()  # held for each call that the backend gets about the pack, but for polls
        self.open = set(members)  # not yet cleaned
        self.stopped: set[str] = set()
        self.leaving: set[str] = set()  # to be cleaned once they surely can't run
        self.remote_id = ""
        self.parcel: Parcel | None = None  # until it has been started
        self.is_started = False
        self.report = Report(RemoteState.QUEUED)
        self.is_readable = False  # its journal has been seen as it runs
        self.read_at = 0.0
        self.ending: Outcome | None = None  # the carrier's
        self.has_whole_journal = False
        self.renewed: dict[str, bytes] = {}

    @classmethod
    def load(cls, folder: Path) -> "Pack":
        plan = json.loads((folder / PLAN).read_bytes())
        files = (StagedFile(*file) for file in plan["files"])
        return cls(folder, plan["members"], Shape(*plan["shape"]), plan["cpus"], files)

    def save(self, archive: bytes) -> None:
        """It must outlive a power cut, as the attempts' own phase does."""
        plan = {"members": self.members, "shape": self.shape, "cpus": self.cpus, "files": self.manifest.files}
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, content in ((packs.ARCHIVE, archive), (packs.STOP, b"\n"), ("draft", json.dumps(plan).encode())):
            with open(self.folder / name, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        (self.folder / "draft").rename(self.folder / PLAN)
        for folder in (self.folder, self.folder.parent):
            os.fsync(descriptor := os.open(folder, os.O_RDONLY))
            os.close(descriptor)

    def remove(self) -> None:
        (self.folder / PLAN).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.token, packs.bare_carrier(str(self.folder)), self.remote_id)

    @property
    def is_over(self) -> bool:
        return self.report.state in _OVER

    def has_result(self, token: str) -> bool:
        """False for a member that was cut short, since only the site can say why its pack ended."""
        result = self.journal.results.get(token)
        return result is not None and result.why != CUT

    def never_starts(self, token: str) -> bool:
        journal = self.journal
        return token not in journal.started and (journal.is_closed or token in journal.skipped)

    def may_still_run(self, token: str) -> bool:
        return not (self.is_over or token in self.journal.results or self.never_starts(token))

    def report_on(self, token: str) -> Report:
        """Where the journal can't be read, none counts as running, or a policy would judge it by its pack's time."""
        own = self.report
        if self.has_result(token) or self.is_over:
            return _ENDED
        if self.never_starts(token):
            return _NOT_STARTED
        if own.state is RemoteState.STUCK:
            return own._replace(detail=f"its pack is stuck: {own.detail}", usage=None)
        if usage := self.journal.started.get(token):
            return Report(RemoteState.RUNNING, "running", usage=usage)
        if own.state is not RemoteState.RUNNING:
            return own
        return Report(RemoteState.QUEUED, "waiting in its pack" if self.is_readable else IN_UNSEEN_PACK)


def stored_packs(site_folder: Path) -> list[Pack]:
    return [Pack.load(plan.parent) for plan in (site_folder / FOLDER).glob(f"*/{PLAN}")]
