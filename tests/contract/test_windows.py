"""Windows jobs, at a slot of the test pool that only says that it is Windows. Its programs are sh scripts."""

import re
import shlex

import pytest

from tests.support import places
from tests.support.waiting import eventually

WINDOWS = 'requirements = OpSys == "WINDOWS" || OpSys == "WINNT61"\n'
PROGRAM = r"""
    printf '%s\n' "$(basename "$0")" "$@" "$V" "$(cat - data/a)"
    grep -h -e '^OpSys =' -e ^RunAsOwner -e ^LoadProfile "$_CONDOR_MACHINE_AD" "$_CONDOR_JOB_AD" | sort
    ls -A | grep runner
    echo oops >&2
    echo new >new.txt
    until [ -e "$GO" ]; do sleep 0.1; done
    exit 3
"""
WHOLE = r"""
    executable = run.bat
    arguments = "C:\data\ 'two words' \\host\share ""q"" $(DOLLAR)(x)"
    environment = "V=C:\bin;D:\ GO={folder}/go"
    run_as_owner = true
    load_profile = true
    input = typed
    transfer_input_files = data
    output = out
    error = err
"""
SEEN = [
    *("run.bat", "C:\\data\\", "two words", r"\\host\share", '"q"', "$(x)", "C:\\bin;D:\\", "in a"),
    *("LoadProfile = true", 'OpSys = "WINDOWS"', "RunAsOwner = true"),
]


@pytest.mark.sites
def test_a_pool_runs_them_as_they_are_and_the_broker_finds_that_pool(grid_user, sites):
    user = grid_user
    user.script("run.bat", PROGRAM)
    user.write("typed", "in "), user.write("data/a", "a")

    def submit(lines, script="", site="condor"):
        if script:
            user.script("small.bat", script)
        return user.submit(f"{WINDOWS}executable = small.bat\n{lines}\nqueue", "--site", site)

    whole = submit(WHOLE.format(folder=user.folder), site="auto")
    lines = 'transfer_output_files = sub/x, d\ntransfer_output_remaps = "x = far"'
    listed = submit(lines, "mkdir sub d; echo x >sub/x; echo y >d/y; echo >unlisted")
    killed = submit("", "kill -9 $$")
    theirs = submit("executable = /bin/echo\ntransfer_executable = false\narguments = a\\b\noutput = echoed")
    either = 'requirements = OpSys == "WINDOWS" || OpSys == "LINUX"\nrank = OpSys == "WINDOWS"\noutput = either'
    either = submit(either, "grep '^OpSys =' $_CONDOR_MACHINE_AD")

    eventually(lambda: user.run("tail", "-auto-retry", whole, status=None).stdout.splitlines() == SEEN, 120, pause=0.3)
    user.write("go")
    user.wait(whole, listed, killed, theirs, either)
    # Last, since the pool can give a held job's slot to the next job too soon, and then takes minutes to recover.
    lacking = submit("transfer_output_files = never", "true")

    ad = user.job(whole)
    assert (ad["ExitCode"], user.read("out").splitlines()) == (3, SEEN)
    expected = {"err": "oops", "new.txt": "new", "far": "x", "d/y": "y", "echoed": "a\\b", "either": 'OpSys = "LINUX"'}
    assert {name: user.read(name).strip() for name in expected} == expected
    assert not [path for path in user.folder.iterdir() if path.name == "unlisted" or path.name.startswith(".")]
    assert user.job(killed)["ExitSignal"] == 9
    held = user.await_job(lacking, JobStatus=5)
    assert held["HoldReasonCode"] == 12 and "never" in held["HoldReason"]
    eventually(lambda: not places.leftovers(user, sites, "condor"), pause=0.5)


@pytest.mark.sites
def test_an_old_name_waits_and_is_told_today_s(grid_user):
    user = grid_user
    job = user.submit('executable = /bin/true\nrequirements = OpSys == "WINNT51"\nqueue', "--site", "auto")
    eventually(lambda: 'OpSys == "WINDOWS"' in user.run("why", job).stdout, 120, pause=0.5)
    assert user.job(job)["JobStatus"] == 1


@pytest.mark.parametrize("resource", ["site a", "auto a b"])
def test_batch_sites_refuse_them(user, resource):
    user.configure("".join(f'[sites.{name}]\nresource = "batch slurm {name}.invalid"\n' for name in "ab"))
    user.write("job.sub", f"executable = /bin/true\ngrid_resource = {resource}\n{WINDOWS}queue")
    assert "only a remote HTCondor pool" in user.run("submit", "job.sub", status=1).stderr
    assert not user.jobs()


def test_one_waits_in_the_built_in_pool_and_may_have_windows_line_ends(user):
    user.write("run.py", b"#!/usr/bin/python3\r\nprint(1)\r\n", 0o755)
    job = user.submit(f"executable = run.py\n{WINDOWS}queue")
    said = user.run("why", job).stdout
    assert "needs a remote pool" in said and "Next: gridgate sites add NAME condor" in said
    assert user.job(job)["JobStatus"] == 1
    user.configure('[sites.a]\nresource = "batch slurm a.invalid"\n[sites.b]\nresource = "condor b.invalid b.invalid"')
    assert f"Next: gridgate move {job}.0 b" in user.run("why", job).stdout
    assert f"gridgate move {job}.0 b" in user.run("q", "-better-analyze", job).stdout


@pytest.mark.sites
@pytest.mark.parametrize(("system", "site"), [("WINDOWS", "condor"), ('"WINDOWS"', "local")], ids=["quotes", "move"])
def test_the_next_step_takes_one_to_a_windows_machine(grid_user, system, site):
    user = grid_user
    user.script("run.bat", "grep '^OpSys =' $_CONDOR_MACHINE_AD; ls -A | grep runner")
    job = user.submit(f"executable = run.bat\nrequirements = OpSys == {system}\noutput = out\nqueue", "--site", site)
    step = eventually(lambda: re.search("Next: gridgate ((qedit|move) .*)", user.run("why", job).stdout), 60, pause=0.5)
    user.run(*shlex.split(step[1]))
    user.wait(job)
    assert user.read("out") == 'OpSys = "WINDOWS"\n'


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        (r"transfer_input_files = data\in.txt", "write / in place of"),
        (r"transfer_input_files = data\other.txt", "check the name"),
        (r"executable = C:\Windows\System32\cmd.exe", "transfer_executable = false"),
        (r"executable = C:\Program Files\R\R.exe", "transfer_executable = false"),
        (r"executable = \\host\share\a.exe", "transfer_executable = false"),
    ],
)
def test_a_windows_path_that_is_not_found_here_is_told_its_cure(user, line, cure):
    user.write("data/in.txt")
    user.write("job.sub", f"executable = /bin/true\n{line}\n{WINDOWS}queue")
    assert cure in user.run("submit", "job.sub", status=1).stderr
