"""Unchanged programs that DMTCP checkpoints. These tests skip unless dmtcp_launch is on the PATH."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from backends.local import processes
from tests.support import places
from tests.support.waiting import eventually
from translators.runner import checkpoints

LAUNCHER = shutil.which("dmtcp_launch")
pytestmark = [pytest.mark.timeout(300), pytest.mark.skipif(not LAUNCHER, reason="needs DMTCP: no dmtcp_launch")]

PROGRAMS = Path(__file__).with_name("standard")
JOB = "universe = standard\nexecutable = program\noutput = out\nerror = err\n"
SANDBOX = "should_transfer_files = YES\n"
# A script's way to show that it runs, and to wait for the test's word.
WAIT = 'echo >>"$1/starts"; until [ -e "$1/finish" ]; do echo >>"$1/steps"; sleep 0.05; done\n'


def at(*names):
    return [
        name if name == "local" else pytest.param(name, marks=[pytest.mark.sites, pytest.mark.long]) for name in names
    ]


def user_at(request, place):
    if place == "local":
        return request.getfixturevalue("user")
    user = request.getfixturevalue("grid_user")
    places.change(user, place, dmtcp=os.path.dirname(LAUNCHER))
    return user


class Run:
    """A job in the folder `name`, which tells of its progress in a folder beside that."""

    def __init__(self, user, name):
        self.user, self.folder, self.signs = user, user.folder / name, user.folder / f"{name}.signs"
        for folder in (self.folder, self.signs):
            folder.mkdir()
            folder.chmod(0o777)
        for sign in ("starts", "steps"):
            user.write(self.signs / sign, mode=0o666)

    def with_steps(self, language):
        if language == "c":
            subprocess.run(["cc", PROGRAMS / "steps.c", "-o", self.folder / "program"], check=True)
        else:
            self.user.write(self.folder / "program", (PROGRAMS / "steps.py").read_bytes(), 0o755)
        self.user.write(self.folder / "numbers", "".join(f"{number * 7}\n" for number in range(3000)))
        self.user.write(self.folder / "used-up")
        return self

    def submit(self, commands="", script=None, arguments=""):
        if script:
            self.user.script(self.folder / "program", script)
        else:
            commands += "\ninput = numbers"
        self.id = self.user.submit(f"{JOB}arguments = {self.signs} {arguments}\n{commands}\nqueue", cwd=self.folder)
        return self

    def count(self, sign):
        return (self.signs / sign).read_text().count("\n")

    def await_progress(self, start=1):
        def is_running():
            ad = self.user.job(self.id)
            assert ad["JobStatus"] in (1, 2), ad.get("HoldReason") or (self.folder / "err").read_text()[-500:]
            return (ad["JobStatus"], ad["NumJobStarts"]) == (2, start)

        eventually(is_running, 240, pause=0.2)
        before = self.count("steps")
        eventually(lambda: self.count("steps") > before + 25 or not is_running(), 120, pause=0.2)

    def vacate(self, times=1):
        for start in range(1, times + 1):
            self.await_progress(start)
            self.user.run("vacate-job", self.id)
        self.await_progress(times + 1)

    def finish(self):
        (self.signs / "finish").touch()
        eventually(lambda: self.user.job(self.id)["JobStatus"] not in (1, 2), 240, pause=0.2)
        ad = self.user.job(self.id)
        assert ad["JobStatus"] == 4, ad.get("HoldReason")
        return ad

    def files(self):
        ours = ("program", "job.sub", "numbers", "used-up", "static")
        return {path.name: path.read_text() for path in self.folder.iterdir() if path.name not in ours}

    def await_checkpoint(self):
        return eventually(lambda: list(self.user.home.glob(f"spool/{self.id}/checkpoints/0/checkpoint.tar")))[0]

    def pids(self, word):
        """The processes below this user's starters that have the word in their command line."""
        records = (path.read_text() for path in self.user.home.glob("sites/*/jobs/*.record"))
        starters = [int(text.partition("starter=")[2].split()[0]) for text in records if "starter=" in text]
        below = {pid for starter in starters for pid in processes.descendants(starter)}
        return [pid for pid in below if word.encode() in processes.read(f"/proc/{pid}/cmdline")]


def undisturbed(user, language, *arguments):
    """The files of a run with no gridgate and no DMTCP."""
    run = Run(user, "plain").with_steps(language)
    (run.signs / "finish").touch()
    command = ["sh", "-c", './program "$@" <numbers >out 2>err', "sh", run.signs, *arguments]
    assert subprocess.run(command, cwd=run.folder, env={"TMPDIR": str(run.folder)}).returncode == 7
    return run.files()


@pytest.mark.parametrize("language", ["c", "python"])
@pytest.mark.parametrize("place", at("local", "slurm", "arc"))
def test_a_vacated_program_ends_as_if_undisturbed(request, place, language):
    user = user_at(request, place)
    commands = f"grid_resource = site {place}\ntransfer_input_files = used-up"
    run = Run(user, "a").with_steps(language).submit(commands, arguments="all")
    run.vacate(times=2)
    ad = run.finish()
    assert (ad["ExitCode"], ad["NumJobStarts"], run.count("starts"), run.count("steps")) == (7, 3, 1, 3000)
    assert run.files() == undisturbed(user, language, "all")
    assert not list(user.home.glob("spool/*/checkpoints/*/*"))
    assert ad["NumCkpts"] == 2 and ad["JobStartDate"] <= ad["LastCkptTime"] <= ad["CompletionDate"]
    assert "DMTCP made 2 checkpoint(s) of it, the last on" in user.run("why", run.id).stdout


@pytest.mark.sites
@pytest.mark.long
def test_a_vanilla_job_asks_for_it_and_goes_on_at_another_node_and_another_site(grid_user, sites):
    """One site finds DMTCP by its prologue's PATH, and the other by its setting."""
    user, folder = grid_user, os.path.dirname(LAUNCHER)
    places.change(user, "slurm", prologue=f"PATH={folder}:$PATH")
    places.change(user, "arc", dmtcp=folder)

    def node():
        return sites.run("squeue", "-h", "-o", "%N", "-j", user.job(run.id)["GridJobId"].split()[-1]).stdout.strip()

    commands = "universe = vanilla\nwant_checkpoint = true\ngrid_resource = site slurm\ntransfer_input_files = used-up"
    run = Run(user, "a").with_steps("c").submit(f"{commands}\nbatch_extra_submit_args = -w node1", arguments="all")
    run.await_progress()
    assert node() == "node1"
    user.run("hold", run.id)
    user.run("qedit", run.id, "BatchExtraSubmitArgs", '"-w node2"')
    user.run("release", run.id)
    run.await_progress(2)
    assert node() == "node2"
    user.run("hold", run.id)
    user.run("move", run.id, "arc")
    user.run("release", run.id, status=None)
    run.await_progress(3)
    assert (run.finish()["ExitCode"], run.count("starts")) == (7, 1)
    assert run.files() == undisturbed(user, "c", "all")


@pytest.mark.sites
@pytest.mark.production
@pytest.mark.xdist_group("strict")
def test_a_preempted_program_ends_as_if_undisturbed(grid_user, sites):
    places.add(grid_user, sites, "strict", queue="scavenger", dmtcp=os.path.dirname(LAUNCHER))
    commands = "grid_resource = site strict\ntransfer_input_files = used-up"
    run = Run(grid_user, "a").with_steps("python").submit(commands, arguments="all")
    run.await_progress()
    sites.control("strict", "preempt")
    run.await_progress(2)
    assert (run.finish()["ExitCode"], run.count("starts")) == (7, 1)
    assert run.files() == undisturbed(grid_user, "python", "all")


@pytest.mark.parametrize("place", at("slurm", "ssh", "arc"))
def test_a_site_s_job_that_is_killed_goes_on_from_the_checkpoint_that_was_asked_for(request, place):
    user = user_at(request, place)
    script = (
        f'echo first; echo "$TMPDIR" >"$1/sandbox"\n{WAIT}echo last\nmkdir "$1/again" 2>&- && kill -KILL $$; exit 0'
    )
    run = Run(user, "a").submit(f"grid_resource = site {place}\n{SANDBOX}max_retries = 1", script)
    run.await_progress()
    user.run("checkpoint", run.id)
    sandbox = (run.signs / "sandbox").read_text().strip()
    sites = request.getfixturevalue("sites")
    eventually(lambda: not sites.run("test", "-e", f"{sandbox}/{checkpoints.SAVED}", check=False).returncode, pause=0.5)
    ad = run.finish()
    assert (ad["ExitCode"], ad["NumJobStarts"], run.count("starts"), run.files()["out"]) == (0, 2, 1, "first\nlast\n")


@pytest.mark.sites
@pytest.mark.long
def test_it_needs_no_root(sites, scratch, login_node_program):
    user = places.LoginNodeUser(scratch, login_node_program, sites.run("id", "-u").stdout.strip())
    with contextlib.closing(user):
        user.configure(f'[pool]\ndmtcp = "{os.path.dirname(LAUNCHER)}"')
        run = Run(user, "a").with_steps("python").submit("transfer_input_files = used-up", arguments="all")
        run.vacate(times=2)
        assert (run.finish()["ExitCode"], run.count("starts")) == (7, 1)
        assert run.files() == undisturbed(user, "python", "all")


@pytest.mark.parametrize("place", at("local", "slurm"))
def test_a_job_in_place_outlasts_a_hold_and_the_agent(request, place):
    user = user_at(request, place)
    run = Run(user, "a").with_steps("c").submit(f"grid_resource = site {place}\nshould_transfer_files = NO")
    run.await_progress()
    user.kill_agent()
    user.run("hold", run.id)
    run.await_checkpoint()
    user.kill_agent()
    user.run("release", run.id)
    run.await_progress(2)
    assert (run.finish()["ExitCode"], run.count("starts")) == (7, 1)
    assert run.files() == undisturbed(user, "c")


@pytest.mark.parametrize(
    ("commands", "arguments"),
    [("transfer_input_files = used-up", ["all"]), ("", []), ("checkpoint_interval = 1", [])],
    ids=["sandbox", "in place", "periodic"],
)
def test_what_was_written_after_the_last_checkpoint_is_undone(user, commands, arguments):
    run = Run(user, "a").with_steps("c").submit(f"{commands}\nmax_retries = 1", arguments=" ".join(arguments))
    run.await_progress()
    if "interval" not in commands:
        assert "asked for a checkpoint" in user.run("checkpoint", run.id).stdout
    run.await_checkpoint()
    run.await_progress()
    processes.send(run.pids("keeper.main"), signal.SIGKILL)
    run.await_progress(2)
    assert (run.finish()["ExitCode"], run.count("starts")) == (7, 1)
    assert run.files() == undisturbed(user, "c", *arguments)


@pytest.mark.parametrize("place", at("local", "slurm", "arc", "condor"))
def test_a_job_near_its_time_limit_goes_on_in_another_run(request, place):
    user = user_at(request, place)
    commands = f"grid_resource = site {place}\n{SANDBOX}batch_runtime = {10 if place == 'local' else 30}"
    run = Run(user, "a").submit(commands, f"echo first\n{WAIT}echo last")
    run.await_progress(2)
    assert (run.finish()["ExitCode"], run.count("starts"), run.files()) == (0, 1, {"out": "first\nlast\n", "err": ""})


def test_a_script_keeps_its_children_its_folder_and_its_own_signals(user):
    script = f"""
        trap 'echo usr1' USR1
        mkdir -p deep/er; cd deep; echo kept >er/file; ln -s er/file link
        sleep 1000 &
        (echo piped; {WAIT}) | cat
        mv "$TMPDIR/deep/link" "$PWD/moved"; cat moved
        kill $!; wait $! 2>/dev/null; echo $?; kill -USR1 $$; kill -TERM $$
    """
    run = Run(user, "a").submit(SANDBOX, script)
    run.vacate(times=2)
    assert (run.finish()["ExitSignal"], run.count("starts")) == (signal.SIGTERM, 1)
    assert run.files() == {"out": "piped\nkept\n143\nusr1\n", "err": ""}


def test_a_script_that_keeps_forking_outlasts_many_checkpoints(user):
    script = 'until [ -e "$1/finish" ]; do /bin/echo >>"$1/steps"; done; echo last'
    run, made = Run(user, "a").submit("checkpoint_interval = 1", script), set()
    archive = run.await_checkpoint()
    eventually(lambda: made.add(archive.stat().st_mtime_ns) or len(made) > 20, 200)
    assert (run.finish()["ExitCode"], run.files()["out"]) == (0, "last\n")


def test_a_child_s_crash_holds_the_job_only_if_it_comes_with_a_checkpoint(user):
    script = """ulimit -c 0; while :; do sh -c 'kill -SEGV $$'; echo >>"$1/steps"; done"""
    run = Run(user, "a").submit("", script)
    run.await_progress()
    user.run("checkpoint", run.id)
    user.await_job(run.id, JobStatus=5)
    assert "DMTCP failed" in user.job(run.id)["HoldReason"]


def test_a_restart_keeps_what_others_have_appended_and_puts_back_a_lost_file(user):
    both = "echo {0} >&3; echo {0} >&4\n".format
    run = Run(user, "a").submit("", f"exec 3>>shared 4>lost; {both('first')}{WAIT}{both('last')}")
    run.await_progress()
    user.run("hold", run.id)
    run.await_checkpoint()
    (run.folder / "lost").unlink()
    with (run.folder / "shared").open("a") as shared:
        shared.write("other\n")
    user.run("release", run.id)
    run.finish()
    assert (run.files()["shared"], run.files()["lost"]) == ("first\nother\nlast\n", "first\nlast\n")


@pytest.mark.parametrize("script", [None, 'exec ./static "$@"', './static "$@"'], ids=["itself", "exec", "child"])
def test_a_static_program_runs_without_checkpoints(user, script):
    run = Run(user, "a")
    source = '#include <unistd.h>\nint main(int c, char **v) { chdir(v[1]); while (access("finish", 0)) usleep(9999); }'
    name = run.folder / ("static" if script else "program")
    subprocess.run(["cc", "-static", "-xc", "-", "-o", name], input=source, text=True, check=True)
    user.write(run.folder / "numbers")
    run.submit("checkpoint_interval = 1", script)
    user.await_job(run.id, JobStatus=2)
    if not script:
        eventually(lambda: "linked statically" in user.run("checkpoint", run.id, status=1).stderr)
    user.run("vacate-job", run.id)
    eventually(lambda: user.job(run.id).get("RemoteWallClockTime") is not None and user.job(run.id)["NumJobStarts"] > 1)
    ad = run.finish()
    assert (ad["ExitCode"], run.files()["out"], run.files()["err"]) == (0, "", "")
    assert script or "linked statically" in ad["GridgateExitNote"]


def test_why_tells_of_a_file_that_keeps_a_job_from_being_saved_again(user):
    run = Run(user, "a")
    opener = f"import tempfile, time; file = tempfile.TemporaryFile(); open('{run.signs}/open', 'w'); time.sleep(999)"
    run.submit(SANDBOX, f'{WAIT}python3 -c "{opener}"')
    run.await_progress()
    user.run("checkpoint", run.id)
    run.await_checkpoint()
    assert "Its last checkpoint to reach the gateway" in user.run("why", run.id).stdout
    (run.signs / "finish").touch()
    eventually((run.signs / "open").exists)
    user.run("hold", run.id)
    eventually(lambda: user.job(run.id)["NumCkpts"] == 1)
    answer = user.run("why", run.id, status=None).stdout
    assert "which DMTCP can't restore" in answer and "Its next run starts from the last checkpoint" in answer


@pytest.mark.parametrize("fault", ["damaged", "no DMTCP"])
def test_a_job_that_cannot_restart_is_held_with_a_cure_that_works(user, fault):
    run = Run(user, "a").submit(SANDBOX, f"echo first\n{WAIT}echo last")
    run.await_progress()
    user.run("hold", run.id)
    archive = run.await_checkpoint()
    user.await_idle()
    if fault == "damaged":
        archive.write_bytes(archive.read_bytes().replace(b"DMTCP_CHECKPOINT_IMAGE", b"DMTCP_SOMETHING_ELSE__"))
    else:
        user.configure('[pool]\ndmtcp = "/nowhere"')
    user.run("release", run.id)
    reason = user.await_job(run.id, JobStatus=5)["HoldReason"]
    assert "can't go on from its checkpoint" in reason
    assert archive.exists()
    user.run(*reason.split("`")[-2].split()[1:])
    user.run("release", run.id)
    assert (run.finish()["ExitCode"], run.count("starts"), run.files()["out"]) == (0, 2, "first\nlast\n")


def test_a_checkpoint_that_cannot_be_written_replaces_nothing_and_stops_nothing(user):
    run = Run(user, "a").submit(SANDBOX, f"echo first\n{WAIT}echo last")
    run.await_progress()
    user.run("checkpoint", run.id)
    archive = run.await_checkpoint()
    good = archive.read_bytes()
    (part := archive.with_suffix(".tar.part")).symlink_to("/dev/full")
    user.run("suspend", run.id)
    user.run("checkpoint", run.id, status=1)
    user.run("continue", run.id)
    with archive.open("rb") as old:
        user.run("checkpoint", run.id)
        eventually(lambda: not part.is_symlink())
        assert old.read() == good
    run.vacate()
    assert (run.finish()["ExitCode"], run.count("starts"), run.files()["out"]) == (0, 1, "first\nlast\n")


def test_the_job_listens_only_on_loopback(user):
    run = Run(user, "a").submit("", WAIT)
    run.await_progress()
    links = {str(link.resolve().name) for pid in run.pids("") for link in Path(f"/proc/{pid}/fd").glob("*")}
    rows = [row.split() for name in ("tcp", "tcp6") for row in Path("/proc/net", name).read_text().splitlines()]
    listening = {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links}
    assert listening == {socket.inet_aton("127.0.0.1")[::-1].hex().upper()}
