"""The committed format-1 folders open whole, and their jobs go on."""

import json
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.user import User
from tests.upgrade import format_1

# Opens the store, and kills itself just before its Nth SQL statement.
KILLED_AT = """
import itertools, os, sqlite3, sys
from gateway.store.database import open_store
from gateway.store.home import Home

count, connect = itertools.count(1), sqlite3.connect

def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda sql: next(count) == int(sys.argv[1]) and os.kill(os.getpid(), 9))
    return connection

sqlite3.connect = traced
with open_store(Home.find()):
    pass
"""


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path)
    user.before = format_1.restore(user)
    yield user
    user.close()


def version(user):
    with closing(sqlite3.connect(user.home / "store.sqlite")) as store:
        return store.execute("PRAGMA user_version").fetchone()[0]


def assert_whole(user):
    """Only the job that the old agent's own fault had held is changed: it is released."""
    jobs, before, faulted = user.jobs(), dict(user.before), f"{format_1.HELD_BY_FAULT}.0"
    assert (before.pop(faulted)["JobStatus"], jobs.pop(faulted)["JobStatus"]) == (5, 1)
    assert jobs == before


def test_every_job_reads_as_the_release_showed_it(user):
    assert version(user) == 1
    assert_whole(user)
    sent = json.loads(user.run("audit", format_1.ENDED_AT_SITE, "--format", "json").stdout)
    assert "runner.sh" in json.dumps(sent)
    assert "held" in user.run("why", format_1.HELD).stdout


def test_the_release_s_jobs_have_their_failures_and_runs_in_a_report(user):
    ended = (format_1.DONE, format_1.FAILED, format_1.REMOVED)
    report = json.loads(user.run("report", *ended, "--json").stdout)
    ads = [ad for ad in user.before.values() if ad["ClusterId"] in ended]
    assert report["jobs"]["succeeded"] == sum(ad.get("ExitCode") == 0 for ad in ads) > 0
    blamed = {job.partition(".")[0] for failure in report["failures"] for job in failure["jobs"]}
    assert blamed == {str(format_1.FAILED), str(format_1.REMOVED)}
    assert sum(site["runs"] for site in report["sites"]) == sum(ad["NumJobStarts"] > 0 for ad in ads)


def test_every_job_goes_on_and_runs_once(user):
    user.run("release", format_1.HELD)
    user.run("retry", format_1.FAILED)
    user.run("agent", "start")
    user.wait()
    removed, failed = f"{format_1.REMOVED}.0", f"{format_1.FAILED}.0"
    ran = [job for job in user.before if job != removed]
    assert sorted(user.read("runs").split()) == sorted([*ran, failed])
    for job in ran:
        assert (user.read(f"out.{job}"), user.read(f"copy.{job}")) == (f"{job}\n", "input\n")
    assert user.events("log").count(5) == len(ran) + 1
    assert user.submit("executable = /bin/true\nqueue", "--wait") == format_1.BROKERED + 1
    user.await_idle()
    user.run("prune", "--older-than", "0")
    assert user.jobs() == {}
    assert [path for path in (user.home / "spool").rglob("*") if path.is_file()] == []


def test_a_kill_at_any_statement_of_the_migration_leaves_the_old_store_whole(user):
    old = format_1.dump(user)
    for statement in range(1, 500):
        opened = subprocess.run([sys.executable, "-c", KILLED_AT, str(statement)], env=user.env)
        if version(user) > 1:
            break
        assert opened.returncode == -signal.SIGKILL
        assert format_1.dump(user) == old
    assert statement > 15
    assert_whole(user)


def test_commands_that_race_to_migrate_all_succeed(user):
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: user.run("q", "-af:j", "JobStatus").stdout, range(4)))) == 1
    assert_whole(user)


def test_the_release_refuses_the_upgraded_store_and_leaves_it_alone(user, release):
    user.run("q")
    upgraded, user.command = format_1.dump(user), release.command
    assert "from a newer gridgate" in user.run("rm", "-all", status=1).stderr
    assert format_1.dump(user) == upgraded
