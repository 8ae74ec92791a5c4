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
    assert f"not in a pack, since {reason}" in said if reason else "goes alone" not in said


def test_the_built_in_pool_ignores_it(user):
    cluster = user.submit("executable = /bin/true\nqueue 3", "--pack", "--wait")
    assert [(ad["ExitCode"], "GridgatePack" in ad) for ad in user.jobs(cluster).values()] == [(0, False)] * 3


def test_the_audit_says_what_a_pack_does_in_the_site_s_place(user):
    user.write("job.sub", "executable = /bin/true\nbatch_runtime = 4\nqueue 9")
    packed, alone = (user.run("audit", "job.sub", "--to", "slurm", *flag).stdout for flag in (["--pack"], []))
    assert ("its pack stops" in packed, "go in packs" in packed, "--time=1" in packed) == (True, True, False)
    assert "--time=1" in alone
