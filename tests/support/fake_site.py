"""A site in a folder, added as another package would add it, for faults that no real site can be made to show.

`resource = "folder PATH"`. Jobs really run, through the runner. A file in PATH turns a fault on:

    down      every call fails, having done nothing     refuse    `create` refuses each job
    hang      every call waits until the file is gone   paused    jobs stay queued, and no CPU is free
    mute-X    call X acts, once, and its answer is lost broken    `collect` raises a bug's exception for job 1.0

Each call is noted in PATH/calls.
"""

import shutil
import subprocess
import time
from pathlib import Path
from typing import ClassVar

from backends import staging
from backends.base import (
    CheckStep,
    FullError,
    Outcome,
    PermanentError,
    RemoteState,
    Report,
    TransientError,
    UnsureError,
)
from translators import runner
from translators.ad import Ad
from translators.ledger import Ledger
from translators.translation import Document, Translation

REPOSITORY = Path(__file__).parent.parent.parent


def install(user, *names, settings=""):
    """Add sites of these names to the user's config. Gives their folders."""
    packages = user.home.parent / "packages"
    user.write(packages / "folder_site-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: folder-site\nVersion: 1\n")
    user.write(
        packages / "folder_site-1.dist-info/entry_points.txt",
        "[gridgate.backends]\nfolder = tests.support.fake_site:FolderBackend\n",
    )
    user.env["PYTHONPATH"] = f"{packages}:{REPOSITORY}"
    folders = [user.home.parent / f"site-{name}" for name in names]
    config = (user.home / "config.toml").read_text()
    for name, folder in zip(names, folders, strict=True):
        (folder / "jobs").mkdir(parents=True)
        config += f'\n[sites.{name}]\nresource = "folder {folder}"\nmin_poll = 0.1\n{settings}\n'
    user.configure(config)
    return folders


class FolderBackend:
    settings: ClassVar = {"cpus": int}
    site_schemes = frozenset()
    max_jobs = 100
    min_poll = 0.1

    def __init__(self, site, login, context):
        self.root = Path(site.resource.partition(" ")[2])
        self.cpus = site.settings.get("cpus", 4)
        self.gateway_id = context.gateway_id

    @staticmethod
    def login(site, ad, environ):
        return {}

    def identity(self):
        return "tester"

    def translate(self, orders):
        translations = []
        for order in orders:
            ledger = Ledger(order, "folder")
            runner.claim(ledger, order)
            documents = (Document("job", order.token), *runner.documents(order, pack=False))
            translations.append(Translation("folder", documents, ledger.fates()))
        return translations

    def create(self, parcels):
        try:
            self._enter("create")
        except TransientError as error:
            return {parcels[0].attempt.token: error}  # as a backend does that sends several requests
        if self._has("refuse"):
            return {parcel.attempt.token: PermanentError("no room at the inn") for parcel in parcels}
        if self._has("limit"):
            with open(self.root / "offers", "a") as offers:
                print(len(parcels), file=offers)
            live = sum(not (folder / "ended").exists() for folder in (self.root / "jobs").iterdir())
            if live + len(parcels) > int((self.root / "limit").read_text()):
                return {parcel.attempt.token: FullError("the inn is full") for parcel in parcels}
        for parcel in parcels:
            self._folder(parcel.attempt).mkdir(exist_ok=True)
        return self._leave("create", {parcel.attempt.token: parcel.attempt.token for parcel in parcels})

    def find(self, attempts):
        self._enter("find")
        return {attempt.token: attempt.token for attempt in attempts if self._folder(attempt).exists()}

    def start(self, parcels):
        self._enter("start")
        for attempt, manifest, translation in parcels:
            if not (self._folder(attempt) / "ready").exists():
                shutil.rmtree(self._folder(attempt) / "sandbox", ignore_errors=True)
                staging.place(manifest, translation.documents[1:], self._folder(attempt) / "sandbox")
                (self._folder(attempt) / "ready").touch()
        return self._leave("start", {})

    def poll(self, attempts):
        self._enter("poll")
        return {attempt.token: Report(self._advance(self._folder(attempt))) for attempt in attempts}

    def collect(self, attempts):
        self._enter("collect")
        if self._has("broken") and any(attempt.job.id == "1.0" for attempt in attempts):
            raise OSError("the disk is on fire")
        return self._leave("collect", {attempt.token: self._outcome(attempt) for attempt in attempts})

    def cancel(self, attempts):
        self._enter("cancel")
        for folder in filter(Path.exists, map(self._folder, attempts)):
            (folder / "cancelled").touch()
            if (folder / "pid").exists() and not (folder / "ended").exists():
                subprocess.run(["sh", "-c", 'kill "$(cat pid)"'], cwd=folder, stderr=subprocess.DEVNULL)

    def clean(self, attempts):
        self._enter("clean")
        for attempt in attempts:
            shutil.rmtree(self._folder(attempt), ignore_errors=True)
        self._leave("clean", None)

    def sweep(self, keep):
        strays = [folder for folder in (self.root / "jobs").glob(f"{self.gateway_id}*") if not keep(folder.name)]
        for folder in strays:
            shutil.rmtree(folder)
        return [folder.name for folder in strays]

    def describe(self):
        self._enter("describe")
        free = 0 if self._has("paused") else self.cpus
        size = {"Cpus": self.cpus, "TotalCpus": self.cpus, "FreeCpus": free, "Memory": 8192, "GPUs": 0}
        return [Ad({"Name": self.root.name, "Machine": self.root.name, "Arch": "X86_64", "OpSys": "LINUX", **size})]

    def check(self):
        yield CheckStep("reach", not self._has("down"), str(self.root), "remove the file `down`")

    def close(self):
        pass

    def _advance(self, folder):
        if not folder.exists():
            return RemoteState.ABSENT
        if (folder / "started").exists():
            return RemoteState.ENDED if (folder / "ended").exists() else RemoteState.RUNNING
        if (folder / "cancelled").exists():
            return RemoteState.ENDED
        if self._has("paused") or not (folder / "ready").exists():
            return RemoteState.QUEUED
        job = f"(cd sandbox; exec sh {runner.SCRIPT}) & echo $! >pid; wait; : >ended"
        script = f"mkdir started && {{ ({job}) >/dev/null 2>&1 & }}"
        subprocess.run(["sh", "-c", script], cwd=folder, start_new_session=True)
        return RemoteState.RUNNING

    def _outcome(self, attempt):
        folder = self._folder(attempt)
        verdict = PermanentError("cancelled") if (folder / "cancelled").exists() else None
        if verdict and not (folder / "started").exists():
            return Outcome(failure=verdict, ran=False)
        return staging.land(attempt.job, folder / "sandbox")

    def _folder(self, attempt):
        return self.root / "jobs" / attempt.token

    def _has(self, fault):
        return (self.root / fault).exists()

    def _enter(self, call):
        with open(self.root / "calls", "a") as calls:
            print(call, file=calls)
        deadline = time.monotonic() + 300
        while self._has("hang") and time.monotonic() < deadline:
            time.sleep(0.05)
        if self._has("down"):
            raise TransientError("connection refused")

    def _leave(self, call, answer):
        if self._has(f"mute-{call}"):
            (self.root / f"mute-{call}").unlink()
            raise UnsureError("the answer was lost")
        return answer
