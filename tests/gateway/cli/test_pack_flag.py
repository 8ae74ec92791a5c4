import pytest

SITE = '[sites.hpc]\nresource = "batch slurm login.invalid"\n'


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("", ""),
        ("checkpoint_exit_code = 85", "it makes checkpoints"),
        ("universe = parallel\nmachine_count = 2", "it has several nodes or tasks"),
        ("notification = complete\nnotify_user = me@example.org", "the site sends its mail"),
    ],
)
@pytest.mark.parametrize(("flags", "setting"), [(["--pack"], ""), ([], "pack = true")])
def test_the_audit_says_why_a_job_goes_alone(user, lines, reason, flags, setting):
    user.configure(SITE + setting)
    user.write("job.sub", f"executable = /bin/true\n{lines}\nqueue 2")
    done = user.run("audit", "job.sub", "--site", "hpc", *flags)
    said = " ".join((done.stdout + done.stderr).split())
    assert f"not in a pack, since {reason}" in said if reason else "pack" not in said.replace(str(user.folder), "")


def test_the_built_in_pool_ignores_it(user):
    cluster = user.submit("executable = /bin/true\nqueue 3", "--pack", "--wait")
    assert [(ad["ExitCode"], "GridgatePack" in ad) for ad in user.jobs(cluster).values()] == [(0, False)] * 3
