"""A DAG's process, the agent or both are killed at each step of a DAG. See `make test-crashes`."""

import itertools
import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from gateway import Gateway
from tests.support import dags
from tests.support.dag_cases import events, lines, rescues, text
from tests.support.tally import ACTING, LONG, SABOTEUR
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(3600 if LONG else 900)

STRIDE = 1 if LONG else 47
AT_ONCE = 6
DAG = """JOB A run.sub
JOB B run.sub
JOB C run.sub
JOB D run.sub
FINAL F run.sub
PARENT A CHILD B C
PARENT B C CHILD D
VARS B code="$(RETRY) = 0"
VARS D code="1"
RETRY B 1
SCRIPT PRE A note.sh 0 pre $JOB
SCRIPT POST B note.sh $RETURN post $JOB $RETRY
JOBSTATE_LOG state.log
"""
FILES = {
    "run.sub": "executable = run.sh\narguments = $(JOB) $(RETRY) $(code)\nqueue\n",
    "run.sh": '#!/bin/sh\necho "job $1 $2" >>trace\nshift 2\n! [ "$@" ]\n',
}
JOBS = ["A 0", "B 0", "B 1", "C 0", "D 0", "F 0"]


def submit(user, name):
    dags.lay_out(user, DAG, FILES, folder=name)
    return Gateway(user.home).submit_dag("x.dag", cwd=user.folder / name, environ=user.env).cluster


def assert_all_ran_once(user, name, cluster):
    folder = user.folder / name
    eventually(lambda: not user.run("q", "-af", "ClusterId", f"{cluster}.0").stdout, 600, 0.5)  # `q` restarts the agent
    expected = [*(f"job {job}" for job in JOBS), "pre A", "post B 0", "post B 1"]
    assert Counter(lines(folder)) == Counter(expected), (name, text(folder, "x.dag.dagman.out"))
    logged = Counter(events(folder, "x.dag.nodes.log"))
    assert [logged[code] for code in ("000", "001", "005", "016")] == [6, 6, 6, 2], name
    records = Counter(line.split()[2] for line in lines(folder, "state.log"))
    assert [records[event] for event in ("SUBMIT", "JOB_TERMINATED", "POST_SCRIPT_TERMINATED")] == [6, 6, 2], name
    assert (rescues(folder), (folder / "x.dag.lock").exists()) == (["rescue001"], False), name
    assert (user.job(f"{cluster}.0")["ExitCode"], text(folder, "x.dag.lib.err")) == (0, ""), name


@pytest.mark.parametrize("victims", ["dag", "agent", "dag agent"] if LONG else ["dag", "dag agent"])
def test_a_kill_at_each_step_of_the_dag_s_process(user, victims):
    user.env["PYTHONPATH"] = str(SABOTEUR)
    steps, kills = itertools.count(1 if LONG else 10 + len(victims), STRIDE), 0
    while True:
        orders = {
            f"at{step}": user.write(f"at{step}/sabotage", f"{step} {victims}")
            for step in itertools.islice(steps, AT_ONCE)
        }
        for name, cluster in [(name, submit(user, name)) for name in orders]:
            assert_all_ran_once(user, name, cluster)
        kills += (met := sum(not order.exists() for order in orders.values()))
        if met < AT_ONCE:
            break
    print(f"{kills} kills of: {victims}")
    assert kills * STRIDE > 100


@pytest.mark.skipif(not LONG, reason="left to `make test-crashes`")
@pytest.mark.parametrize("point", [f"{when} {call}" for call in ACTING[1:] for when in ("before", "after")])
def test_a_kill_at_each_step_of_the_agent(user, point):
    user.env["PYTHONPATH"] = str(SABOTEUR)
    user.run("agent", "start")
    cluster = submit(user, "dag")
    eventually(lambda: lines(user.folder / "dag"))
    order = user.write(user.home / "sabotage", point)
    assert_all_ran_once(user, "dag", cluster)
    assert not order.exists()


@pytest.mark.parametrize("victim", ["process", "starter"])
def test_a_script_outlives_the_dag_s_process_and_is_not_run_again(user, victim):
    script = "#!/bin/sh\necho began >>trace\nuntil [ -e open ]; do sleep 0.05; done\necho ended >>trace\n"
    dags.lay_out(user, "JOB A say.sub\nSCRIPT POST A post.sh\n", {"post.sh": script})
    cluster = dags.submit(user)
    eventually(lambda: lines(user.folder))
    pid = int(user.read("x.dag.lock").split()[0])
    parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(pid if victim == "process" else parent, signal.SIGKILL)
    eventually(lambda: "RECOVERY" in user.read("x.dag.dagman.out"))
    user.write("open")
    user.wait(cluster)
    assert (lines(user.folder), user.job(f"{cluster}.0")["ExitCode"]) == (["began", "ended"], 0)


def test_a_dag_restarts_a_dead_agent_which_then_outlives_it(user):
    more = {"post.sh": "#!/bin/sh\ntouch began\nuntil [ -e open ]; do sleep 0.05; done\n"}
    dags.lay_out(user, "JOB A say.sub\nJOB B say.sub\nPARENT A CHILD B\nSCRIPT POST A post.sh\n", more)
    dags.submit(user)
    eventually((user.folder / "began").exists)
    assert user.kill_agent()
    agent = eventually(lambda: user.agent_pid)
    user.submit("executable = /bin/sleep\narguments = 600\nqueue")
    user.write("open")
    eventually(lambda: "005" in events(user.folder, "x.dag.dagman.log"))
    assert (user.agent_pid, user.job("3.0")["JobStatus"]) == (agent, 2)
