import shutil

import pytest

JOB = """
    executable = run.sh
    input = words
    transfer_input_files = data, lib/, one
    transfer_output_files = made, kept
    transfer_output_remaps = "kept = results/kept.$(Process)"
    output = logs/out.$(Process)
    error = logs/out.$(Process)
    log = log
    queue 2
"""


def prepare(user, folder):
    user.script(
        f"{folder}/run.sh", "cat - data/a b one; echo err >&2; mkdir -p made/in; echo 1 >made/in/x; echo 2 >kept"
    )
    for name in ("words", "data/a", "lib/b", "one", "logs/.keep", "results/.keep"):
        user.write(f"{folder}/{name}", f"{name}\n")


def outputs(user, folder):
    found = (path for name in ("logs", "results", "made") for path in (user.folder / folder / name).rglob("[!.]*"))
    return {str(path.relative_to(user.folder / folder)): path.read_text() for path in found if path.is_file()}


def spool_and_fetch(user, *flags):
    prepare(user, "plain"), prepare(user, "spooled")
    plain = user.submit(JOB, cwd="plain")
    user.wait(plain)
    user.run("agent", "stop")
    cluster = user.submit(JOB, "-spool", *flags, cwd="spooled")
    for name in ("run.sh", "words", "one"):
        (user.folder / "spooled" / name).unlink()
    shutil.rmtree(user.folder / "spooled/data"), shutil.rmtree(user.folder / "spooled/lib")
    user.run("agent", "start")
    user.run("wait", "spooled/log")
    assert user.run("q", cluster, "-af", "JobStatus").stdout == "4\n4\n" and not outputs(user, "spooled")
    assert 13 not in user.events("spooled/log")
    for _ in range(2):
        assert user.run("transfer-data", cluster).stdout == "Fetching data files...\n"
        assert outputs(user, "spooled") == outputs(user, "plain") and len(outputs(user, "plain")) == 5
        user.write("spooled/logs/out.0", "changed here")
    user.run("rm", cluster)
    assert not (user.home / "spool" / str(cluster)).exists()


def test_a_spooled_job_needs_no_file_after_submit_and_gives_a_plain_job_s_outputs_when_asked(user):
    spool_and_fetch(user)


@pytest.mark.sites
def test_so_it_does_at_a_site(grid_user):
    spool_and_fetch(grid_user, "--site", "ssh")


def test_outputs_that_nobody_has_fetched_outlive_the_job_s_time_in_the_queue(user):
    cluster = user.submit(
        "executable = /bin/echo\narguments = hi\noutput = out\nleave_in_queue = false\nqueue", "-spool"
    )
    user.wait(cluster)
    user.await_idle()
    user.run("transfer-data", cluster)
    assert user.read("out") == "hi\n"


def test_a_job_whose_inputs_can_t_be_spooled_is_not_left_waiting(user):
    user.write("job.sub", "executable = /bin/true\ntransfer_input_files = gone\nskip_filechecks = true\nqueue")
    assert "gone" in user.run("submit", "-spool", "job.sub", status=1).stderr
    assert user.run("q", "-af", "JobStatus").stdout == ""
    assert "can't be submitted on hold" in user.run("submit", "-spool", "job.sub", "hold=true", status=1).stderr
