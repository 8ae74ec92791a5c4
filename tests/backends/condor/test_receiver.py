"""Spools that the real pool can't be made to show, filled by running the real commands here."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from backends import staging
from backends.base import Attempt, HoldCode, TransientError
from backends.condor.queue import Queue
from backends.condor.receiver import Receiver
from tests.support.submit_files import read_job
from translators.ad import Ad
from translators.htcondor import pool
from translators.job import NODE, Job
from translators.translation import Manifest, Order


class Spool:
    """Stands in for a PoolClient."""

    def __init__(self, folder):
        self.folder = folder
        self.jobs = folder / "jobs"
        self.ads = {}
        self.errors = {}

    def run(self, script, **fields):
        job = Job(
            executable="/bin/sh", transfer_executable=False, arguments=("-c", script), iwd=str(self.folder), **fields
        )
        token = f"{len(self.ads):024x}"
        description, *documents = pool.write([Order(job, token=token)], pool.PoolFacts())[0].documents
        remote = read_job(description.text)
        for node in range(job.nodes):
            sandbox = self.folder / f"execute-{token}-{node}"
            staging.place(Manifest(), documents, sandbox)
            environment = {"PATH": os.defpath, "_CONDOR_PROCNO": str(node)}
            subprocess.run([remote.executable, *remote.arguments], cwd=sandbox, env=environment)
            # Earlier releases sent parallel jobs, whose nodes left their archives so.
            name = f"nodes/{node}.tar" if job.universe == "parallel" else pool.OUTPUT_ARCHIVE
            (spooled := self.folder / "spool" / token / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(sandbox / pool.OUTPUT_ARCHIVE, spooled)
        self.ads[token] = {"GridgateToken": token, "JobStatus": 4}
        return Attempt(token, job)

    def call(self, name, constraint, **rest):
        tokens = [token for token in self.ads if token in constraint]
        if name == "query":
            return [self.ads[token] for token in tokens]
        for token in tokens:
            if token in self.errors:
                raise TransientError(self.errors[token])
            shutil.copytree(self.folder / "spool" / token, self.jobs / token, dirs_exist_ok=True)
        return None

    def collect(self, *attempts):
        results = Receiver(self, Queue(self, "00000000"), frozenset()).collect(attempts)
        return [results[attempt.token] for attempt in attempts]


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path)


def test_each_node_lands_and_node_0_gives_the_ending(spool, tmp_path):
    attempt = spool.run(f"echo node {NODE}; exit $((3 + {NODE}))", universe="parallel", nodes=3, stdout=f"{NODE}.out")
    (outcome,) = spool.collect(attempt)
    assert (outcome.exit_code, outcome.failure) == (3, None)
    assert [(tmp_path / f"{node}.out").read_text() for node in range(3)] == ["node 0\n", "node 1\n", "node 2\n"]


@pytest.mark.parametrize("universe", ["parallel", "grid"])
def test_nodes_land_as_at_any_site(spool, tmp_path, universe):
    script = f"echo {NODE}; echo {NODE} >same; [ {NODE} = 0 ] || {{ echo >result; exit 7; }}"
    attempt = spool.run(script, universe="parallel", nodes=2, stdout="all", outputs=("same", "result"))
    (outcome,) = spool.collect(attempt._replace(job=replace(attempt.job, universe=universe)))
    assert (outcome.exit_code, outcome.failure, outcome.note) == (0, None, "node 1 exited with 7")
    assert [(tmp_path / name).read_text() for name in ("all", "same", "result")] == ["0\n1\n", "0\n", "\n"]


@pytest.mark.parametrize(("policy", "fails"), [("WAIT_FOR_NODE0", False), ("WAIT_FOR_ALL", True)])
def test_a_node_that_sent_nothing_is_lost_only_if_the_job_waits_for_it(spool, tmp_path, policy, fails):
    attempt = spool.run("true", universe="parallel", nodes=2, ad=Ad({"ParallelShutdownPolicy": policy}))
    (tmp_path / "spool" / attempt.token / "nodes" / "1.tar").unlink()
    (outcome,) = spool.collect(attempt)
    assert (outcome.exit_code, "on node 1, the job was lost" in str(outcome.failure)) == (0, fails)


def test_one_bad_job_does_not_keep_the_others_back(spool):
    attempts = [spool.run(f"exit {code}") for code in range(4)]
    spool.errors = {attempts[0].token: "reading from file out.tar: (errno 2)", attempts[2].token: "broken pipe"}
    damaged, one, broken, three = spool.collect(*attempts)
    assert damaged.failure.code == HoldCode.OUTPUT_TRANSFER and isinstance(broken, TransientError)
    assert (one.exit_code, three.exit_code) == (1, 3)


def test_no_evidence_is_never_success(spool, tmp_path):
    emptied, forgotten, unsent = (spool.run("true") for _ in range(3))
    (tmp_path / "spool" / emptied.token / pool.OUTPUT_ARCHIVE).unlink()
    del spool.ads[forgotten.token]
    spool.ads[unsent.token]["SpooledOutputFiles"] = "out.tar,result"
    reasons = [str(outcome.failure) for outcome in spool.collect(emptied, forgotten, unsent)]
    assert "lost" in reasons[0] and "lost" in reasons[1] and "did not upload result" in reasons[2]


@pytest.mark.parametrize(("code", "fails"), [({"ExitCode": -1073741819, "ExitBySignal": False}, False), ({}, True)])
def test_a_windows_job_ends_as_the_pool_s_ad_says(spool, tmp_path, code, fails):
    job = Job(executable="run.bat", iwd=str(tmp_path), stdout="out", outputs=("sub\\x.txt",))
    (spooled := tmp_path / "spool" / "token").mkdir(parents=True)
    (spooled / "x.txt").write_text("x")
    (spooled / ".gridgate-stdout").write_text("said")
    spool.ads["token"] = {"GridgateToken": "token", "JobStatus": 4, "GridgateNoRunner": True, **code}
    (outcome,) = spool.collect(Attempt("token", job))
    assert (outcome.exit_code, bool(outcome.failure)) == (code.get("ExitCode"), fails)
    assert (tmp_path / "out").read_text() == "said" and (fails or (tmp_path / "x.txt").read_text() == "x")


def test_the_streams_that_tail_reads_are_left_empty_for_the_pool_to_send(spool, tmp_path):
    attempt = spool.run("echo said; cat .gridgate-stdout >seen; rm .gridgate-stderr", stdout="out")
    (outcome,) = spool.collect(attempt)
    assert (outcome.failure, (tmp_path / "seen").read_text()) == (None, "said\n")
    assert [path.lstat().st_size for path in tmp_path.glob("execute-*/.gridgate-std*")] == [0, 0]
