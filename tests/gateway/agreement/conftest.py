"""Gateways whose agent is stopped, with a site of each kind that is never contacted."""

import itertools
import os

import pytest

from gateway.operations import submit
from gateway.operations.job_file import JobFile
from gateway.store import agent_lock
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.selection import Selection
from tests.support import fake_site
from tests.support.credentials import token as make_token
from tests.support.user import User
from translators.errors import InputError

CONFIG = """
[pool]
cpus = 4
memory = "4GB"
gpus = 0
[sites.hpc]
resource = "batch slurm localhost"
attributes = {{ OpSysMajorVer = 9 }}
[sites.ce]
resource = "arc localhost:1"
token_file = "{token}"
[sites.gpu-ce]
resource = "arc localhost:2"
token_file = "{token}"
gpu_queue = "gpu"
[sites.pool]
resource = "condor localhost localhost:1"
token_file = "{token}"
"""


class Bench:
    """One working folder, and as many fresh gateways as a test asks for."""

    def __init__(self, user):
        self.user = user
        self.config = (user.home / "config.toml").read_text()
        self._numbers = itertools.count()

    def home(self, extra=""):
        home = Home.find(self.user.home.parent / f"home-{next(self._numbers)}")
        home.create()
        home.config_file.write_text(f"{self.config}\n{extra}")
        agent_lock.stop(home)
        return home

    def file(self, text):
        return JobFile("job.sub", text, str(self.user.folder), {"PATH": os.environ["PATH"]})

    def submit(self, home, text, **options):
        """The Submission, or the InputError."""
        try:
            return submit.submit(home, self.file(text), **options)
        except InputError as error:
            return error

    def ads(self, home):
        with open_store(home) as store:
            return [job.ad for job in store.jobs.every(Selection())]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("agreement"))
    token = user.write("token", make_token(86400), 0o600)
    user.configure(CONFIG.format(token=token))
    fake_site.install(user, "plug-in")
    user.script("run.sh", "true")
    for name in ("a.dat", "b.dat", "sub/a.dat"):
        user.write(name, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(user.home.parent / "packages")
        yield Bench(user)
