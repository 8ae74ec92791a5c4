"""A backend written against release 0.1.0. It stands for other people's plug-ins, so never change it to pass a test.

Its site is a folder, `pbs PATH`, where jobs run through the runner. The release refuses the name `pbs`, so the class
is also installed as `toy`.
"""

import shutil
import subprocess
from pathlib import Path
from typing import ClassVar

from backends import staging
from backends.base import CheckStep, Outcome, PermanentError, RemoteState, Report
from translators import runner
from translators.ad import Ad
from translators.ledger import Ledger
from translators.translation import Document, Translation


class PbsBackend:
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
            ledger = Ledger(order, "pbs")
            runner.claim(ledger, order)
            documents = (Document("job", order.token), *runner.documents(order, pack=False))
            translations.append(Translation("pbs", documents, ledger.fates()))
        return translations

    def create(self, parcels):
        for parcel in parcels:
            (self.root / parcel.attempt.token).mkdir(parents=True, exist_ok=True)
        return {parcel.attempt.token: parcel.attempt.token for parcel in parcels}

    def find(self, attempts):
        return {token: token for token, _, _ in attempts if (self.root / token).exists()}

    def start(self, parcels):
        for attempt, manifest, translation in parcels:
            folder = self.root / attempt.token
            if not (folder / "pid").exists():
                shutil.rmtree(folder / "sandbox", ignore_errors=True)
                staging.place(manifest, translation.documents[1:], folder / "sandbox")
                job = f"(cd sandbox; exec sh {runner.SCRIPT}) & echo $! >pid; wait; echo >ended"
                start = f"set -C; : >pid && {{ set +C; ({job}) >/dev/null 2>&1 & }}"
                subprocess.run(["sh", "-c", start], cwd=folder, start_new_session=True)
        return {}

    def poll(self, attempts):
        return {attempt.token: Report(self._state(self.root / attempt.token)) for attempt in attempts}

    def collect(self, attempts):
        return {attempt.token: self._outcome(attempt) for attempt in attempts}

    def cancel(self, attempts):
        for folder in (self.root / attempt.token for attempt in attempts):
            if self._state(folder) is RemoteState.RUNNING:
                subprocess.run(["sh", "-c", 'kill "$(cat pid)"'], cwd=folder, stderr=subprocess.DEVNULL)
            elif self._state(folder) is RemoteState.QUEUED:
                (folder / "ended").touch()

    def clean(self, attempts):
        for attempt in attempts:
            shutil.rmtree(self.root / attempt.token, ignore_errors=True)

    def sweep(self, keep):
        strays = [folder for folder in self.root.glob(f"{self.gateway_id}*") if not keep(folder.name)]
        for folder in strays:
            shutil.rmtree(folder)
        return [folder.name for folder in strays]

    def describe(self):
        size = {"Cpus": self.cpus, "TotalCpus": self.cpus, "FreeCpus": self.cpus, "Memory": 8192, "GPUs": 0}
        return [Ad({"Name": "node1", "Machine": "node1", "Arch": "X86_64", "OpSys": "LINUX", **size})]

    def check(self):
        yield CheckStep("reach", self.root.parent.is_dir(), str(self.root), "make its parent folder")

    def close(self):
        pass

    def _state(self, folder):
        if not folder.exists():
            return RemoteState.ABSENT
        if (folder / "ended").exists():
            return RemoteState.ENDED
        return RemoteState.RUNNING if (folder / "pid").exists() else RemoteState.QUEUED

    def _outcome(self, attempt):
        folder = self.root / attempt.token
        if folder.exists() and not (folder / "pid").exists():
            return Outcome(failure=PermanentError("cancelled"), ran=False)
        return staging.land(attempt.job, folder / "sandbox")
