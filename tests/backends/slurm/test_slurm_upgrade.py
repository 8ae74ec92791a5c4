"""Jobs that release 0.1.0 left at a site. The texts here are that release's formats, and must never be updated."""

from dataclasses import replace

import pytest

from backends.base import Attempt, RemoteState
from tests.support.attempts import finish
from tests.support.slurm import FakeSlurm, files_in
from translators.job import Job

GATEWAY = "6858959d"
WAITING, RUNNING, ENDED = (GATEWAY + rest for rest in ("a44d16953afb441e", "6be7658b0af47241", "0e03f4fd8ef5fcc7"))
TAG = "6858959d4c5c92592c850b42"
RECORD = "host=node1\nwaiter=perl\nexit=3\nuser=0\nsystem=0\nstarted=626.65\nended=626.66\nend\n"


@pytest.mark.parametrize("cluster", ["", "c1"])
def test_they_are_found_polled_cancelled_and_collected(tmp_path, cluster):
    slurm, on = FakeSlurm(tmp_path / "site"), cluster and f";{cluster}"
    slurm.context = replace(slurm.context, gateway_id=GATEWAY)
    ids = {WAITING: f"42_0{on}/{TAG}", RUNNING: f"42_1{on}/{TAG}", ENDED: f"43{on}/{ENDED}"}
    files = {
        f"jobs/{WAITING}/.gridgate/sent": f"{TAG}_0 {cluster}\n",
        f"jobs/{RUNNING}/.gridgate/sent": f"{TAG}_1 {cluster}\n",
        f"marks/{RUNNING}": f"42_1/{TAG} 44\n",
        f"logs/{TAG}_1": "slurmstepd: error: *** JOB 44 ON node1 CANCELLED AT 2026-01-01T00:00:00 ***\n",
        f"jobs/{ENDED}/.gridgate/sent": f"{ENDED} {cluster}\n",
        f"jobs/{ENDED}/.gridgate/record": RECORD,
        f"jobs/{ENDED}/.gridgate/stdout": "done\n",
        f"marks/{ENDED}": f"43/{ENDED} 43\n",
        f"logs/{ENDED}": "",
    }
    for name, text in files.items():
        (slurm.workdir / GATEWAY / name).parent.mkdir(parents=True, exist_ok=True)
        (slurm.workdir / GATEWAY / name).write_text(text)
    slurm.forget(f"42_0|PENDING|Priority|gridgate.{TAG}\n42_1|RUNNING|None|gridgate.{TAG}\n")
    job = Job(executable="job.sh", iwd=str(tmp_path), stdout="out")
    attempts = [Attempt(token, job, remote_id) for token, remote_id in ids.items()]

    assert slurm.backend().find([Attempt(token, job) for token in ids]) == ids
    states = [report.state for report in slurm.backend().poll(attempts).values()]
    assert states == [RemoteState.QUEUED, RemoteState.RUNNING, RemoteState.ABSENT]
    slurm.backend().cancel(attempts[:2])
    assert slurm.calls("scancel") == [f"scancel{cluster and ' -M c1'} 42_0 42_1"]
    slurm.forget()
    never, cancelled, ended = finish(slurm.backend(), attempts)
    assert not never.ran and "CANCELLED" in str(cancelled.failure)
    assert (ended.exit_code, ended.failure, (tmp_path / "out").read_text()) == (3, None, "done\n")
    assert files_in(slurm.workdir) == []
