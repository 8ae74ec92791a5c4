import re
import shlex
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.explain import site_facts
from gateway.explain.explanation import Explanation
from gateway.explain.file import why_file
from gateway.explain.job import why
from gateway.operations.job_file import JobFile
from gateway.store.home import Home
from tests.support import fake_site
from tests.support.waiting import eventually
from translators.errors import InputError

SLEEP = "executable = /bin/sleep\narguments = 600\n"


def explain(user, job):
    return why(Home.find(user.home), str(job))


def test_each_wait_in_the_built_in_pool_has_its_reason(user):
    user.submit(f"{SLEEP}max_materialize = 1\nrequest_cpus = 3\nqueue 2")
    user.await_job("1.0", JobStatus=2)
    user.submit(f"{SLEEP}request_cpus = 2\nqueue\nrequest_cpus = 64\nqueue\nhold = true\nqueue")
    running, throttled, crowded, huge, held = (explain(user, job) for job in ("1.0", "1.1", "2.0", "2.1", "2.2"))
    assert running.summary == "Job 1.0 is running at local." and "start" not in running.text
    assert "max_materialize lets only 1" in throttled.summary and throttled.can_start
    assert "1 of its 4 CPUs are free, and the job needs 2" in crowded.summary and "It can start." in crowded.text
    assert (huge.can_start, huge.command) == (False, "gridgate qedit 2.1 RequestCpus 4")
    assert held.command == "gridgate release 2.2" and explain(user, 2) == held
    assert all(time.time() - 300 < answer.since <= time.time() for answer in (running, crowded, held))

    user.run("rm", 1)
    user.wait(1)
    assert "was removed" in explain(user, 1).summary
    user.run("agent", "stop")
    user.submit(f"{SLEEP}queue")
    stopped = explain(user, 3)
    assert (stopped.summary, stopped.command) == ("Job 3.0 waits at the gateway for the agent.", "gridgate agent start")
    user.run("agent", "start")


def test_a_sites_limits_its_own_reason_and_its_outage_are_told(user, monkeypatch):
    (a,) = fake_site.install(user, "a", settings="max_jobs = 1")
    monkeypatch.syspath_prepend(user.home.parent / "packages")
    (b,) = fake_site.install(user, "b", settings="max_idle = 1")
    for site in (a, b):
        (site / "paused").touch()
    user.submit(f"{SLEEP}grid_resource = site a\nrequest_cpus = 64\nqueue\nrequest_cpus = 1\nqueue")
    user.submit(f"{SLEEP}grid_resource = site b\nqueue 2")
    user.submit(f"{SLEEP}grid_resource = auto a b\nqueue")
    for job in ("1.0", "2.0"):
        user.await_job(job, GridJobStatus="queued")
    assert "it has 1 of your jobs, and its max_jobs is 1" in explain(user, "1.1").summary
    assert "its max_idle is 1" in explain(user, "2.1").summary
    assert explain(user, "2.0").summary == "Job 2.0 waits in the queue of b."
    too_big = user.run("why", "1.0").stdout
    assert "It can't start as it is." in too_big and "Next: gridgate qedit 1.0 RequestCpus 4" in too_big
    brokered = user.run("why", 3).stdout
    assert "waits at the gateway for room" in brokered and "max_jobs" in brokered and "max_idle" in brokered

    (b / "down").touch()
    eventually(lambda: "connection refused" in explain(user, "2.0").text, pause=0.2)
    assert explain(user, "2.0").command == "gridgate sites check b"
    user.run("rm", "2.0")
    assert explain(user, "2.0").command == "gridgate rm -forcex 2.0"
    (b / "down").unlink()


def test_a_file_is_explained_and_nothing_is_queued_or_run(user):
    _, b = fake_site.install(user, "a", "b")
    (b / "down").touch()
    text = f"include command : touch {user.folder}/ran\n{SLEEP}queue 2\nrequest_memory = 900GB\nqueue\n"
    user.write("job.sub", text)
    huge, small = user.run("why", "job.sub", "--site", "auto").stdout.split("\n\n")
    assert "Job 2 of the file would wait" in huge and "the most there is 8192" in huge and "connection refused" in huge
    assert "run only by `submit`" in huge and "qedit" not in huge
    assert "with 1 like it, would go" in small and "Next: gridgate submit job.sub --site auto" in small
    assert "It can't start as it is." in user.run("why", "job.sub").stdout
    assert not user.jobs() and not (user.folder / "ran").exists() and not user.agent_pid


def test_sites_that_hang_are_waited_for_together_and_not_for_long(user, monkeypatch):
    sites = fake_site.install(user, "a", "b", "c")
    monkeypatch.syspath_prepend(user.home.parent / "packages")
    monkeypatch.setattr(site_facts, "_PATIENCE", 2)
    for site in sites[:2]:
        (site / "hang").touch()
    file = user.write("job.sub", f"{SLEEP}grid_resource = auto a b c\nqueue")
    (answer,) = why_file(Home.find(user.home), JobFile(str(file), file.read_text()))
    for site in sites[:2]:
        (site / "hang").unlink()
    silent = "it is unreachable or unusable: it did not answer in 2 s"
    assert dict(answer.sites) == {"a": silent, "b": silent, "c": "it has room"}


def test_a_credential_that_has_gone_is_named(user):
    token = user.write("token", "opaque", 0o600)
    user.configure(f'[sites.ce]\nresource = "arc 127.0.0.1:9"\ntoken_file = "{token}"\n')
    user.run("agent", "stop")
    user.submit(f"{SLEEP}grid_resource = site ce\nqueue")
    token.unlink()
    assert str(token) in explain(user, 1).summary


@pytest.mark.parametrize(("days", "warns"), [(0.1, False), (5, True)])
def test_q_tells_of_old_news_and_of_outputs_that_a_ce_will_delete(user, days, warns):
    token = user.write("token", "opaque", 0o600)
    user.configure(f'[sites.ce]\nresource = "arc 127.0.0.1:9"\ntoken_file = "{token}"\n')
    user.run("agent", "stop")
    user.submit(f"{SLEEP}grid_resource = site ce\nqueue")
    then = int(time.time() - days * 86400)
    with closing(sqlite3.connect(user.home / "store.sqlite")) as store, store:
        store.execute(
            "INSERT INTO attempts (token, cluster, proc, route, since, phase, remote_id, stop, current, doubtful,"
            " running, detail, moved, began) VALUES ('t', 1, 0, 1, ?, 3, 'id', 0, 1, 0, 1, '', '', ?)",
            (then, then),
        )
        store.execute("UPDATE jobs SET token = 't'")
    for said in (user.run("q").stdout, explain(user, 1).text):
        assert "The last news from ce is from" in said and ("Outputs at ce may be deleted" in said) == warns


@pytest.mark.parametrize("words", [(), ("7",), ("no.sub",), ("7", "--site", "a"), ("1", "2"), (".",)])
def test_bad_input_gets_an_error(user, words):
    assert user.run("why", *words, status=1).stderr.startswith("ERROR: ")


def test_an_unknown_job_is_an_input_error(user):
    with pytest.raises(InputError, match=r"there is no job 7\.0"):
        explain(user, "7.0")


def test_a_sites_words_stay_on_their_line():
    assert Explanation(summary="held: a\nNext: rm -r\x1b[2J").text == "held: a Next: rm -r [2J"


@pytest.mark.sites
@pytest.mark.parametrize("seconds", [600, 9_000_000])
def test_the_edit_for_a_job_that_names_a_queue_at_several_sites_lets_it_run(grid_user, seconds):
    user = grid_user
    job = f"executable = /bin/true\nbatch_queue = short\nbatch_runtime = {seconds}"
    user.submit(f"grid_resource = auto ssh rest\n{job}\nqueue")
    edit = re.search(r"gridgate (qedit .*)", user.run("why", "1.0").stdout)[1]
    assert edit in user.run("q", "-better-analyze", "1.0").stdout
    user.run(*shlex.split(edit))
    user.wait()
    assert user.job(1)["ExitCode"] == 0
