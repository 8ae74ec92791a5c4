"""The agent at work in the built-in pool."""

from pathlib import Path

from tests.support.waiting import eventually

# Says that it runs, then waits for leave to end.
GATED = """
echo "$CUDA_VISIBLE_DEVICES" >>{folder}/ran.$1
for tick in $(seq 2400); do [ -e {folder}/go ] || [ -e {folder}/go.$1 ] && break; sleep 0.05; done
echo "done $1"
"""


def submit_gated(user, statements, *flags):
    user.script("gated.sh", GATED.format(folder=user.folder))
    head = "executable = gated.sh\narguments = $(Cluster).$(Process)\noutput = out.$(Cluster).$(Process)\nlog = log\n"
    return user.submit(head + statements, *flags)


def await_running(user, *ids):
    eventually(lambda: user.run("q", "-run", "-af:j", "JobStatus").stdout == "".join(f"{job} 2\n" for job in ids))
    eventually(lambda: all((user.folder / f"ran.{job}").exists() for job in ids))


def test_jobs_are_packed_by_cpus(user):
    submit_gated(user, "request_cpus = $(Item)\nqueue in (3, 3, 1, 1)")
    await_running(user, "1.0", "1.2")
    user.write("go.1.0")
    await_running(user, "1.1", "1.2")


def test_jobs_are_packed_by_memory_and_each_gets_its_own_gpu(user):
    user.configure('[pool]\ncpus = 8\nmemory = "4GB"\ngpus = 2')
    submit_gated(user, "request_memory = 3GB\nqueue 2\nrequest_memory = 10\nrequest_gpus = 1\nqueue 3")
    await_running(user, "1.0", "1.2", "1.3")
    assert {user.read("ran.1.2"), user.read("ran.1.3")} == {"0\n", "1\n"}


def test_max_materialize_limits_a_cluster_and_no_other(user):
    submit_gated(user, "max_materialize = 2\nqueue 4")
    submit_gated(user, "queue")
    await_running(user, "1.0", "1.1", "2.0")
    user.write("go.1.1")
    await_running(user, "1.0", "1.2", "2.0")


def test_a_large_job_does_not_starve_behind_small_ones(user):
    submit_gated(user, "queue\nrequest_cpus = 4\nqueue")
    user.submit("executable = /bin/true\nqueue 20")
    await_running(user, "1.0")
    eventually(lambda: len(user.run("history", "-af", "ProcId").stdout.split()) == 4)
    user.write("go.1.0")
    await_running(user, "1.1")
    assert len(user.run("q", 2, "-af", "ProcId").stdout.split()) == 16


def test_a_job_that_fits_nowhere_says_so_and_blocks_nothing(user):
    user.submit("executable = /bin/true\nrequest_memory = 900GB\nqueue")
    user.submit("executable = /bin/true\nqueue", "--wait")
    assert "Job 1.0, and any like it, can't start: the job asks for 921600 MiB of memory" in user.run("q").stdout
    assert "can't start" not in user.run("q", 2).stdout + user.run("q", "-hold").stdout


def test_removal_ends_the_whole_tree_and_frees_the_slot(user):
    user.script(
        "tree.sh", f"(setsid sleep 300 & echo $! >{user.folder}/pid.tmp; cd {user.folder}; mv pid.tmp pid); sleep 300"
    )
    user.submit("executable = tree.sh\nrequest_cpus = 4\nqueue\nexecutable = /bin/true\nqueue")
    eventually((user.folder / "pid").exists)
    assert user.run("rm", "1.0").stdout == "Job 1.0 marked for removal\n"
    user.wait(1)
    assert not Path("/proc", user.read("pid").strip()).exists()
    assert [ad["JobStatus"] for ad in user.jobs().values()] == [3, 4]


def test_hold_stops_a_job_and_release_runs_it_afresh(user):
    submit_gated(user, "queue")
    await_running(user, "1.0")
    user.run("hold", 1, "-reason", "not now")
    assert user.job(1)["HoldReason"] == "not now"
    user.run("release", 1)
    eventually(lambda: user.read("ran.1.0") == "\n\n")
    user.write("go")
    user.run("wait", "log")
    assert user.events("log") == [0, 1, 4, 12, 13, 1, 5]


def test_jobs_outlive_a_killed_agent_and_any_command_revives_it(user):
    submit_gated(user, "queue 6")
    await_running(user, "1.0", "1.1", "1.2", "1.3")
    user.kill_agent()
    user.write("go")
    user.wait(1)
    assert [user.read(f"ran.1.{proc}") + user.read(f"out.1.{proc}") for proc in range(6)] == [
        f"\ndone 1.{proc}\n" for proc in range(6)
    ]
    assert sorted(user.events("log")) == [0] * 6 + [1] * 6 + [5] * 6


def test_a_stopped_agent_stays_stopped_and_q_says_so(user):
    user.run("agent", "stop")
    user.submit("executable = /bin/true\nlog = log\nqueue")
    assert "The agent is stopped" in user.run("q").stdout
    assert "The agent is stopped" in user.run("wait", "-wait", 3.5, "log", status=1).stderr
    assert '"running": false' in user.run("agent", "status", "--json").stdout
    assert user.run("agent", "start").stdout == user.run("agent", "start").stdout
    user.wait(1)
    user.await_idle()


def test_retry_runs_only_what_failed(user):
    user.script("run.sh", f"echo >>{user.folder}/ran.$1; [ $1 = 0 ] || [ -e {user.folder}/mended ]")
    user.submit("executable = run.sh\narguments = $(Process)\nlog = log\nqueue 2")
    user.wait(1)
    user.await_idle()
    user.write("mended")
    assert user.run("retry", 1).stdout.startswith("1 failed job(s) queued again")
    user.run("wait", "log")
    assert (user.read("ran.0"), user.read("ran.1"), user.job("1.1")["ExitCode"]) == ("\n", "\n\n", 0)
    user.await_idle()
    assert not [*user.home.glob("spool/[0-9]*"), *user.home.glob("spool/*/*")]


def test_periodic_policy_releases_and_removes(user):
    user.script("flaky.sh", f"echo >>{user.folder}/ran; [ $(wc -l <{user.folder}/ran) = 3 ]")
    policy = "on_exit_hold = ExitCode != 0\nperiodic_release = CurrentTime - EnteredCurrentStatus > 0"
    user.submit(f"executable = flaky.sh\n{policy}\nqueue", "--wait")
    assert (user.job(1)["NumJobStarts"], user.job(1)["NumHolds"]) == (3, 2)
    user.submit("executable = /bin/sleep\narguments = 300\nperiodic_remove = JobStatus == 2\nqueue")
    user.wait(2)
    assert "PeriodicRemove expression 'JobStatus == 2' evaluated to TRUE" in user.job(2)["RemoveReason"]
