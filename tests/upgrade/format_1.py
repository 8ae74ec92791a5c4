"""A gateway's folders as release 0.1.0 left them, kept in `format-1/` for every later migration to be tried on.

`python -m tests.upgrade.format_1` makes them anew with the release. The store is kept as SQL text, and a mark stands
for the base folder, so they can be put anywhere. `jobs.json` is what the release printed for `q` and `history`.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.user import User
from tests.support.waiting import eventually
from tests.upgrade.installs import PLUGIN, Install, add_plugin_site, export_release

FOLDER = Path(__file__).with_name("format-1")
BASE = "@BASE@"
# The cluster of each kind of job.
DONE, FAILED, REMOVED, HELD, ENDED_HERE, ENDED_AT_SITE, HELD_BY_FAULT, IDLE, IDLE_AT_SITE, BROKERED = range(1, 11)
_FAULT = f"""
from gateway.agent.guard import held_on_fault
from gateway.home import Home
from gateway.states import JobId
from gateway.store import open_store

with open_store(Home.find()) as store, store.transaction(), held_on_fault(store, JobId({HELD_BY_FAULT}, 0)):
    raise ImportError
"""


def restore(user):
    """Give the user these folders, with the agent stopped. Returns the jobs as the release showed them."""
    base = user.home.parent
    for file in filter(Path.is_file, FOLDER.rglob("*")):
        user.write(base / file.relative_to(FOLDER), file.read_bytes().replace(BASE.encode(), bytes(base)), _mode(file))
    with closing(sqlite3.connect(user.home / "store.sqlite")) as store:
        store.executescript(user.read(base / "store.sql"))
    user.env["PYTHONPATH"] = str(PLUGIN)
    return json.loads(user.read(base / "jobs.json"))


def dump(user):
    with closing(sqlite3.connect(user.home / "store.sqlite")) as store:
        names = ("application_id", "user_version", "journal_mode")
        pragmas = [f"PRAGMA {name} = {store.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        return "\n".join([*store.iterdump(), *pragmas, ""])


def _queue_jobs(user, release):
    def submit(cluster, lines="", word="ok", count=1):
        job = f"executable = run.sh\narguments = $(Cluster).$(Process) {word} {user.folder}\noutput = out.$(Cluster)"
        text = f"{job}.$(Process)\ntransfer_input_files = data\nlog = log\n{lines}\nqueue {count}"
        assert user.submit(text) == cluster

    user.command = release.command
    add_plugin_site(user, "hpc")
    user.write("data", "input\n")
    user.script(
        "run.sh",
        """
        echo "$1" >>"$3/runs"
        while [ "$2" = waits ] && [ ! -e "$3/open" ]; do sleep 0.1; done
        cp data "copy.$1"
        echo "$1"
        [ "$2" != fails ] || [ -e "$3/open" ]
        """,
    )
    submit(DONE, count=2)
    submit(FAILED, word="fails")
    user.wait()
    submit(REMOVED, "hold = true")
    user.run("rm", REMOVED)
    submit(HELD, 'hold = true\n+Project = "naïve"\nrequest_memory = 10 * (NumJobStarts + 1)\npriority = 5')
    submit(ENDED_HERE, word="waits")
    user.await_job(ENDED_HERE, JobStatus=2)
    user.run("agent", "stop")
    submit(ENDED_AT_SITE, "grid_resource = site hpc", word="waits")
    user.run("agent", "start")
    user.await_job(ENDED_AT_SITE, JobStatus=2)
    user.run("agent", "stop")
    submit(HELD_BY_FAULT)
    subprocess.run([release.python, "-P", "-c", _FAULT], env=user.env, check=True, stderr=subprocess.DEVNULL)
    user.write("open")
    eventually(lambda: list(user.home.parent.glob("site/*/ended")))
    eventually(lambda: "\nend\n" in next(user.home.glob("sites/*/jobs/*.record")).read_text())
    submit(IDLE, count=2)
    submit(IDLE_AT_SITE, "grid_resource = site hpc")
    submit(BROKERED, 'grid_resource = auto\nrank = SiteName == "hpc"', count=2)
    (user.folder / "run.sh").unlink()  # only the spool has it


def _save(user):
    base = user.home.parent
    rows = ",\n".join(f'"{job}": {json.dumps(ad)}' for job, ad in user.jobs().items())
    user.write(base / "jobs.json", f"{{\n{rows}\n}}\n")
    user.write(base / "store.sql", dump(user).encode())
    shutil.rmtree(FOLDER, ignore_errors=True)
    for file in filter(Path.is_file, base.rglob("*")):
        if not re.match(r"store\.sqlite|agent\.|start\.lock|host$|job\.sub", file.name):
            text = file.read_text().replace(str(base), BASE)
            text = re.sub(rf"\b{re.escape(os.uname().nodename)}\b", "login.example.org", text)
            text = re.sub(r"(?m)^boot=.*", "boot=0", text)
            user.write(FOLDER / file.relative_to(base), text.encode(), _mode(file))


def _mode(file):
    return 0o755 if file.stat().st_mode & 0o100 else 0o644


def remake():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "source").mkdir()
        source = export_release(folder / "source")
        user = User(folder / "base", '[pool]\ncpus = 4\nmemory = "4GB"\n', {"PATH": "/usr/bin:/bin"})
        try:
            _queue_jobs(user, Install(folder / "venv").copy_in(source))
        finally:
            user.write("open")
            user.kill_agent()
        _save(user)


if __name__ == "__main__":
    remake()
