import pytest

from gateway import Gateway, InputError

MERGE = "shell = cat part.* >merged\ntransfer_input_files = part.0, part.1\nqueue"


def sweep(user, lines=""):
    user.script("run.sh", f'[ "$1" = 0 ] || [ -e {user.folder}/mended ] && echo "$1"')
    return user.submit(f"executable = run.sh\narguments = $(Process)\noutput = part.$(Process)\n{lines}\nqueue 2")


def test_it_waits_through_a_failure_and_a_prune_until_a_retry_mends_that(user):
    sweep(user, "hold = true")
    user.submit(MERGE, "--after", 1)
    assert "waits at the gateway for all jobs of cluster 1 to succeed" in user.run("why", 2).stdout
    user.run("release", 1)
    assert "Job 1.1 exited with code 1" in user.run("wait", "--check", 1, status=1).stderr
    assert "Forgot 0 job(s)" in user.run("prune", "--older-than", 0).stdout
    assert "`gridgate retry 1`" in user.run("why", 2).stdout
    assert "1 of that cluster's jobs failed" in user.run("wait", "--check", 2, "-wait", 2, status=1).stderr
    assert user.job(2)["NumJobStarts"] == 0
    user.write("mended")
    user.run("retry", 1)
    user.run("wait", "--check", 2)
    assert user.read("merged") == "0\n1\n"


def test_it_waits_for_every_cluster_and_keeps_no_other_job_back(user):
    gate, true = Gateway(user.home), {"executable": "/bin/true"}
    first, second = (gate.submit(commands=true | {"hold": True}).cluster for _ in range(2))
    last, other = gate.submit(commands=true, after=[first, second]).cluster, gate.submit(commands=true).cluster
    gate.release(first)
    assert all(job.succeeded for job in gate.wait(first, other, timeout=120))
    assert f"cluster {second} to succeed" in gate.why(last).text
    gate.remove(second)
    answer = gate.why(last)
    assert (answer.can_start, answer.command) == (False, f"gridgate rm {last}.0") and "were removed" in answer.text


def test_it_follows_a_dag_that_fails_and_is_submitted_again(user):
    user.write("work.dag", "JOB a {\nshell = [ -e mended ] && echo made >made\n}\n")
    user.run("submit-dag", "work.dag", "--wait", status=1)
    merge = user.submit("shell = cat made\noutput = out\nqueue", "--after", 1)
    user.write("mended")
    user.run("submit-dag", "work.dag")
    user.run("wait", "--check", merge, "-wait", 120)
    assert user.read("out") == "made\n"


@pytest.mark.parametrize(
    ("cluster", "message"), [("1", "there is no job 1"), ("1.0", "number of a cluster"), ("x", "`x`")]
)
def test_it_must_name_a_cluster_that_is_there(user, cluster, message):
    user.write("job.sub", "executable = /bin/true\nqueue")
    assert message in user.run("submit", "job.sub", "--after", cluster, status=1).stderr
    with pytest.raises(InputError, match="after"):
        Gateway(user.home).submit(commands={"executable": "/bin/true"}, after=cluster)
    assert user.jobs() == {}


@pytest.mark.parametrize("lines", ["", "arguments = -c false", "hold = true", "periodic_remove = true\nhold = true"])
def test_a_check_says_and_exits_as_the_submit_that_waited(user, lines):
    user.write("job.sub", f"executable = /bin/sh\n{lines}\nqueue")
    waited = user.run("submit", "job.sub", "--wait", status=None)
    checked = user.run("wait", "--check", 1, status=waited.returncode)
    assert waited.returncode == bool(lines) == ("Job 1.0" in checked.stderr)
