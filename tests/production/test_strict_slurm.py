"""Slurm with accounting, limits and preemption. Its limits count all of one user's jobs, so these run in turn."""

import pytest

from tests.support import places
from tests.support.jobs import hold_of, send, settled, stdout_of
from tests.support.slurm import counting_commands
from tests.support.sweeps import Sweep
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("strict")


@pytest.fixture
def user(grid_user, sites):
    places.add(grid_user, sites, "strict")
    return grid_user


def test_a_missing_account_is_named_by_check_and_by_why(user, sites):
    places.add(user, sites, "strict", project=None)
    checked = user.run("sites", "check", "strict", status=1).stdout
    assert "FAILED  account" in checked and "`project` to an account that may submit: proj1" in checked
    cluster = send(user, "strict", "true", count=3)
    assert [ad["JobStatus"] for ad in settled(user, cluster)] == [5] * 3
    assert "`project`" in user.run("why", cluster).stdout
    places.add(user, sites, "strict")
    user.run("release", cluster)
    user.wait(cluster)


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, 0, "ok      options"),
        ({"extra_args": None}, 0, "warn    time limit"),
        ({"queue": "whole"}, 0, "gives a one-core job 16 CPUs"),
        ({"project": "nobodys"}, 1, "FAILED  account"),
    ],
)
def test_check_finds_the_traps(user, sites, settings, status, words):
    places.add(user, sites, "strict", **settings)
    assert words in user.run("sites", "check", "strict", status=status).stdout


def test_a_memory_kill_is_hold_34_and_is_retried_with_more(user):
    hog = "python3 -c 'import time; x = b\"x\" * (200 << 20); time.sleep(4)' && echo done"
    held, retried = (
        send(user, "strict", hog, f"request_memory = 100\n{more}") for more in ("", "retry_request_memory = 400")
    )
    assert hold_of(user, held)[0] == 34
    assert stdout_of(user, retried) == "done\n"


def test_jobs_over_the_submit_limit_wait_and_go_in_arrays(user, sites, scratch):
    programs, calls = counting_commands(scratch / "counted", "/usr/bin")
    places.add(user, sites, "strict", slurm_bin=programs, min_poll=None)
    cluster = send(
        user, "strict", f"echo >>{user.folder}/ran.$1; until [ -e {user.folder}/go ]; do sleep 1; done", count=45
    )
    eventually(lambda: user.run("q", "-af", "GridJobId").stdout.count("strict") == 20, pause=0.5)
    assert "takes no more of your jobs" in user.run("why", f"{cluster}.44").stdout
    assert "down" not in user.run("sites").stdout.split()
    user.write("go")
    assert [ad["JobStatus"] for ad in settled(user, cluster)] == [4] * 45
    assert {user.read(f"ran.{proc}") for proc in range(45)} == {"\n"}
    assert calls("sbatch") <= 20 and calls("squeue") <= 25 and 26 not in user.events(f"log.{cluster}")


def test_a_preempted_job_runs_again(user, sites):
    script = f"[ -e {user.folder}/again ] || {{ touch {user.folder}/again; sleep 200; }}; echo second"
    cluster = send(user, "strict", script, "batch_queue = scavenger")
    eventually((user.folder / "again").exists)
    sites.control("strict", "preempt")
    assert stdout_of(user, cluster) == "second\n"


def test_a_slurm_conf_that_only_the_login_profile_sets(user, sites, scratch):
    """The plain login node's own Slurm has no job_submit rule, so this refusal can only be the strict cluster's."""
    (scratch / ".bash_profile").write_text(f"echo Welcome; export SLURM_CONF={sites.env['STRICT_SLURM_CONF']}\n")
    (wrapped := scratch / "bin").mkdir()
    (wrapped / "bash").write_text(f'#!/bin/sh\nHOME={scratch} exec /bin/bash "$@"\n')
    ssh = 'for last; do :; done; n=$#; for word; do [ $((n -= 1)) = 0 ] || set -- "$@" "$word"; shift; done'
    forced = f'case $last in /bin/sh*) last="PATH={wrapped}:\\$PATH $last" ;; esac; exec /usr/bin/ssh "$@" "$last"'
    user.script(scratch / "here" / "ssh", f"{ssh}\n{forced}")
    (wrapped / "bash").chmod(0o755)
    user.env["PATH"] = f"{scratch}/here:{user.env['PATH']}"
    assert "Every job needs a time limit" in hold_of(user, send(user, "ssh", "true"))[1]


def test_the_slurm_conf_setting(user, sites):
    places.add(user, sites, "strict", slurm_conf="/etc/slurm/slurm.conf", project=None)
    assert stdout_of(user, send(user, "strict", "echo $SLURM_CLUSTER_NAME")) == "testsite\n"


@pytest.mark.long
@pytest.mark.timeout(600)
def test_2000_packed_jobs_fill_whole_nodes_within_the_limit_of_20(user, sites):
    places.add(user, sites, "strict", queue="whole")
    sweep = Sweep(user, "strict", 2000)
    packs = {ad["GridgatePack"] for ad in sweep.finish(timeout=500)}
    assert sweep.runs == dict.fromkeys(range(2000), 1) and len(packs) <= 20


@pytest.mark.parametrize("blow", ["preempt", pytest.param("time out", marks=pytest.mark.long)])
def test_a_pack_that_is_preempted_or_times_out_loses_nothing(user, sites, blow):
    places.add(user, sites, "strict", queue="scavenger", extra_args="--time=1", pack_cpus=2, max_jobs=1)
    sweep = Sweep(user, "strict", 8, stay="2|3")
    sweep.await_start(2, 3)
    if blow == "preempt":
        sites.control("strict", "preempt")
    eventually(lambda: sweep.runs[2] == 2, 300, pause=1)
    sweep.let_go()
    ads = sweep.finish()
    assert sweep.runs == {proc: 2 if proc in (2, 3) else 1 for proc in range(8)}
    assert [ad["NumJobStarts"] for ad in ads] == [1, 1, 2, 2, 1, 1, 1, 1]
