"""Rescue files go both ways between gridgate and the real DAGMan."""

import pytest

from tests.support import dags
from tests.support.dag_cases import done, lines, rescues, sub
from tests.support.waiting import eventually

pytestmark = pytest.mark.sites

# NOOP nodes keep DAGMan from waiting for its pool. Each run gets one node further, since a script fails only once.
DAG = """JOB A none.sub NOOP
JOB B none.sub NOOP
SPLICE S pair.dag
JOB Z none.sub NOOP
PARENT A B CHILD S
PARENT S CHILD Z
RETRY A 2 UNLESS-EXIT 3
SCRIPT PRE ALL_NODES once.sh $JOB
CONFIG quick.config
"""
FILES = {
    "pair.dag": "JOB c none.sub NOOP\nJOB d none.sub NOOP\nSCRIPT PRE ALL_NODES once.sh $JOB\n",
    "once.sh": '#!/bin/sh\necho "$1" >>trace\n! rm "fails.$1" 2>/dev/null\n',
    "quick.config": "DAGMAN_USER_LOG_SCAN_INTERVAL = 1\n",
    "none.sub": sub(),
    **dict.fromkeys(("fails.S+d", "fails.Z"), ""),
}


def test_each_goes_on_from_the_other_s_rescue_file(grid_user, sites):
    user = grid_user
    dags.lay_out(user, DAG, FILES)
    user.run("submit-dag", "x.dag", "--wait", status=1)
    assert done(user.folder) == {"A", "B", "S+c"}
    for path in user.folder.iterdir():
        path.chmod(path.stat().st_mode | 0o666)
    sites.run("sh", "-ec", f"cd {user.folder}; condor_submit_dag x.dag")
    eventually(lambda: len(rescues(user.folder)) == 2 and not (user.folder / "x.dag.lock").exists(), 240, 0.5)
    user.run("submit-dag", "x.dag", "--wait")
    ran = [name for name in lines(user.folder) if not name.startswith("_condor")]  # DAGMan's join node runs it too
    assert sorted(ran) == ["A", "B", "S+c", "S+d", "S+d", "Z", "Z"]
