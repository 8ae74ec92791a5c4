"""Which jobs the built-in pool takes, in what order, and what happens to one that outgrows its memory."""

import json
import sys

from tests.support.waiting import eventually

POOL = '[pool]\ncpus = 4\nmemory = "4GB"\n'
EATER = f"#!{sys.executable}\nimport sys, time\nkept = b'x' * (150 << 20)\ntime.sleep(int(sys.argv[1]))\n"


def finished(user):
    return sorted(user.run("history", "-af:j", "ExitCode").stdout.split()[::2])


def test_the_machine_ad_has_the_config_s_attributes_for_status_and_for_the_job(user):
    user.configure(POOL + 'gpus = 1\nattributes = { Licence = "matlab", Racks = [1, 2] }')
    (machine,) = json.loads(user.run("status", "-json").stdout)
    assert {"Arch", "OpSys", "Disk", "Machine", "Name", "HasFileTransfer"} <= machine.keys()
    assert [machine[name] for name in ("Cpus", "Memory", "GPUs", "Licence", "Racks")] == [4, 4096, 1, "matlab", [1, 2]]
    user.script("job.sh", 'echo "$1"; cat "$_CONDOR_MACHINE_AD"')
    user.submit("executable = job.sh\narguments = $$(Licence)\nrequest_memory = 99\noutput = out\nqueue", "--wait")
    assert {"matlab", 'Licence = "matlab"', "Memory = 99"} <= set(user.read("out").splitlines())


def test_requirements_and_start_choose_the_jobs_and_follow_the_config(user):
    user.configure(POOL + "start = 'TARGET.Project =!= \"banned\"'\nattributes = { HasMatlab = true }")
    user.submit("""
        executable = /bin/true
        requirements = HasOctave
        queue
        requirements = Memory >= 51200
        queue
        requirements = HasMatlab && OpSys == "LINUX" && TARGET.Memory >= 4096
        +Project = "banned"
        queue
        +Project = "welcome"
        queue
    """)
    user.wait("1.3")
    assert finished(user) == ["1.3"]
    assert "START expression" in user.run("q", "-analyze", "1.2").stdout
    user.configure(POOL + "attributes = { HasMatlab = true, HasOctave = true }")
    user.wait("1.0", "1.2")
    assert finished(user) == ["1.0", "1.2", "1.3"]
    user.run("qedit", "1.1", "Requirements", "Memory >= 512")
    user.wait(1)


def test_jobs_start_by_priority_across_clusters_and_prio_reorders_them(user):
    user.configure(POOL + "start = false")
    user.script("job.sh", f"echo $1 >>{user.folder}/order")
    head = "executable = job.sh\nrequest_cpus = 4\narguments = $(name)\n"
    user.submit(head + "priority = $(rung)\nqueue name, rung from (\nlow, -1\nraised, -5\nfirst, 0\n)")
    user.submit(head + "priority = $(rung)\nqueue name, rung from (\nsecond, 0\nhigh, 3\n)")
    user.run("prio", "+10", "1.1")
    user.configure(POOL)
    user.wait()
    assert user.read("order").split() == ["raised", "high", "first", "second", "low"]


def test_a_job_over_its_memory_is_held_with_34_unless_a_retry_gives_it_enough(user):
    user.write("eat.py", EATER, 0o755)
    user.submit("""
        executable = eat.py
        request_memory = 50
        arguments = 200
        queue
        retry_request_memory = 80
        queue
        arguments = 5
        retry_request_memory = 80, 400MB, 2GB
        queue
    """)
    held = [user.await_job(job, JobStatus=5) for job in ("1.0", "1.1")]
    user.wait("1.2")
    rows = [(ad.get("HoldReasonCode"), ad["RequestMemory"], ad["NumJobStarts"]) for ad in (*held, user.job("1.2"))]
    assert rows == [(34, 50, 1), (34, 80, 2), (None, 400, 3)]
    user.run("qedit", "1.0", "RequestMemory", "400MB", "Arguments", '"0"')
    user.run("release", "1.0")
    eventually(lambda: finished(user) == ["1.0", "1.2"], 120, pause=0.2)
