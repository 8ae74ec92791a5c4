"""What clusters have in common is stored once, and lasts as long as one of them needs it."""

import sqlite3
from contextlib import closing

from gateway.store.database import open_store
from gateway.store.home import Home

HELD = "executable = run.sh\noutput = out.$(Cluster)\nhold = true\nqueue"


def copies(user):
    return sorted(path.read_text().split()[-1] for path in user.home.glob("spool/files/*/*"))


def count(user, table):
    with closing(sqlite3.connect(Home.find(user.home).database)) as connection:
        return connection.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0]


def test_one_program_in_many_clusters_is_kept_once_until_the_last_has_left(user):
    user.script("run.sh", "echo old")
    first, second = user.submit(HELD), user.submit(HELD)
    user.script("run.sh", "echo new")
    third = user.submit(HELD)
    assert copies(user) == ["new", "old"]
    user.run("rm", first)
    assert copies(user) == ["new", "old"]
    user.run("release", second, third)
    user.wait(second, third)
    assert (user.read(f"out.{second}"), user.read(f"out.{third}")) == ("old\n", "new\n")
    user.await_idle()
    assert copies(user) == []


def test_what_was_sent_outlives_the_pruning_of_a_cluster_that_shared_it(user):
    user.script("run.sh", "true")
    done = user.submit("executable = run.sh\nqueue")
    kept = user.submit("executable = run.sh\nqueue\nhold = true\nqueue")
    user.await_job(f"{kept}.0", JobStatus=4)
    user.wait(done)
    user.await_idle()
    assert count(user, "documents") < count(user, "document_uses")
    before = user.run("audit", f"{kept}.0").stdout
    assert "in 1 cluster" in user.run("prune", "--older-than", 0).stdout
    assert user.run("audit", f"{kept}.0").stdout == before
    user.run("rm", kept)
    user.run("prune", "--older-than", 0)
    assert count(user, "documents") == 0


def test_clusters_share_a_fetched_url_only_if_it_was_fetched_after_they_were_submitted(user):
    user.script("run.sh", "true")
    first, second = user.submit(HELD), user.submit(HELD)
    with open_store(Home.find(user.home)) as store:
        shared = store.spool.url_cache(first)
        later = user.submit(HELD)
        assert store.spool.url_cache(second) == shared != store.spool.url_cache(later)
        user.run("rm", first)
        assert shared.exists()
        user.run("rm", second)
        assert not shared.exists() and store.spool.url_cache(later).exists()
