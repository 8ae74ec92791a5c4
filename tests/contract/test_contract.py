"""One file, one result, anywhere: the same jobs at every real target, with nothing changed but `grid_resource`.

Sites are slow, so each target gets all the jobs at once and each test looks at its own.
"""

import contextlib
import http.server
from pathlib import Path

import htcondor2
import pytest

from tests.support import places
from tests.support.storage import serving
from tests.support.user import User
from tests.support.waiting import eventually
from translators.classad.words import join_environment, join_words

pytestmark = pytest.mark.timeout(600)

AWKWARD = ["two  words", "", "it's", '"q"', "$HOME", "`id`", "a\\b", "\\\\n", "x;y,z", "naïve 日本", "*", "%j #1", "-n"]
VARIABLES = {f"V{number}": value for number, value in enumerate(AWKWARD)}
NOT_A_SHELL_S_WORD = "fit(a,b) $HOME #1"
# It uses memory, CPU and disk, and then wrecks its sandbox.
SURROUNDINGS = """
    [ "$1 $V" = "$_CONDOR_SCRATCH_DIR/a $_CONDOR_SCRATCH_DIR" ] && [ "$TMPDIR" -ef . ] &&
        [ ${#TMPDIR} -le 75 ] && echo here
    grep -e ^Colour -e ^ProcId "$_CONDOR_JOB_AD" | sort; grep ^Cpus.= "$_CONDOR_MACHINE_AD"; ulimit -c
    date +%s >&2; head -c 3000000 /dev/urandom >large
    perl -e 'vec($x, 60e6, 8) = 1; 1 until (times)[0] >= 0.5'
    for name in * .[!.]*; do
        [ "$name" = large ] || { mv "$name" gone && rm -rf gone; }
    done 2>/dev/null
    echo still; echo made >result; chmod 0 large .; exit 3
"""


def quoted(words):
    return '"' + words.replace('"', '""') + '"'


# name: (script, submit commands, other files)
CASES = {
    "arguments": ("printf '%s\\0' \"$@\"", f"arguments = {quoted(join_words(AWKWARD))}", {}),
    "variables": (
        "printf '%s\\0' " + " ".join(f'"${{{name}-unset}}"' for name in VARIABLES),
        f"environment = {quoted(join_environment(VARIABLES))}",
        {},
    ),
    "old-syntax": ('printf "%s|" "$@" "$A" "$B"', "args = -l  two\nenvironment = A=1;B=x y", {}),
    "stdin": ("tr a-z A-Z", "input = in/words", {"in/words": "hello\n"}),
    "input-folder": (
        "cat data/a data/deep/b flat; ls -A data",
        "transfer_input_files = data, other/",
        {"data/a": "a", "data/deep/b": "b", "other/flat": "c"},
    ),
    "output-folder": (
        "mkdir -p sub/deep; echo x >sub/deep/x; echo y >sub/deep/y; echo >top; chmod 0 sub/deep/x sub/deep sub",
        'transfer_output_files = sub\ntransfer_output_remaps = "sub/deep/y = moved"',
        {},
    ),
    "output-links": (
        "mkdir -p o/a o/b o/run; echo >o/a/f; echo >o/b/f; echo 1 >o/run/f; echo 2 >kept; cd o\n"
        "ln -s ../a b/to; ln -s ../b a/to; ln -s run latest; ln -s ../kept in; ln -s /etc/passwd out; ln -s ../.. up",
        "transfer_output_files = o",
        {},
    ),
    "new-links": ("echo >file; ln -s file in; ln -s /etc/passwd outside", "should_transfer_files = YES", {}),
    "output-in-folder": ("mkdir d; echo x >d/x; echo >d/y", "transfer_output_files = d/x", {}),
    "url-input": (
        "cat web.txt here.txt",
        "transfer_input_files = {web}/web.txt, file://{folder}/a/here.txt",
        {"a/here.txt": "here"},
    ),
    "second-executable": ("./tool.sh", "transfer_input_files = tool.sh", {"tool.sh": "#!/bin/sh\necho tool\n"}),
    "remaps": (
        "echo a >a.txt; echo b >b.txt",
        'transfer_output_remaps = "a.txt = results/renamed.txt; b.txt = {folder}/absolute.txt"',
        {},
    ),
    "new-files": (
        "echo >top.txt; mkdir sub; echo >sub/x.txt; echo more >>changed",
        "transfer_input_files = in/changed, in/untouched",
        {"in/changed": "old\n", "in/untouched": ""},
    ),
    "odd-paths": (
        "cat 'in 5%.txt'; echo err >&2; echo made >'out 100%s.txt'",
        "initialdir = my runs/a\noutput = eff_95%j run 1.out\nerror = {folder}/abs 2.err\n"
        f"transfer_input_files = in 5%.txt\nbatch_name = {NOT_A_SHELL_S_WORD}",
        {"my runs/a/in 5%.txt": "odd"},
    ),
    "surroundings": (
        SURROUNDINGS,
        "should_transfer_files = YES\narguments = $$(CondorScratchDir)/a\n+Colour = 7\ncore_size = 4096\n"
        "request_memory = 300\nenvironment = V=$$(CondorScratchDir)",
        {},
    ),
    "exit-3": ("echo out; echo err >&2; exit 3", "", {}),
    "signal-9": ("kill -9 $$", "", {}),
    "exit-137": ("exit 137", "", {}),
    "exit-99": ("exit 99", "", {}),
    "exit-100": ("exit 100", "", {}),
    "directives": ("cat run.sh\n#SBATCH --nonsense\n#$ -nonsense\n#PBS -nonsense", "batch_name = #$ -h", {}),
    "missing-output": ("echo out; echo err >&2; echo >made; exit 2", "transfer_output_files = made, nope.dat", {}),
    "retries": ("exit 3", "max_retries = 2", {}),
    "retry-until": ("exit 7", "max_retries = 5\nretry_until = 7", {}),
    "hold-on-exit": ("exit 1", 'on_exit_hold = ExitCode != 0\non_exit_hold_reason = "bad exit"', {}),
    "too-long": ("sleep 200", "allowed_execute_duration = 2", {}),
    "resources": (
        'echo "$OMP_NUM_THREADS"\n'
        'if [ "$SLURM_JOB_ID" ]; then scontrol show job "$SLURM_JOB_ID"\n'
        'elif [ "$NSLOTS" ]; then echo "$NSLOTS slots, $(ulimit -v) KiB"\n'
        'elif [ "$PBS_JOBID" ]; then . /etc/pbs.conf; "$PBS_EXEC/bin/qstat" -f "$PBS_JOBID"\n'
        'else cat "${_CONDOR_MACHINE_AD%/*}/.job.ad"; fi',
        "request_cpus = 2\nrequest_memory = 600MB",
        {},
    ),
    "own-program": ("", "executable = /bin/echo\ntransfer_executable = false\narguments = theirs", {}),
    "cancel": ("sleep 200", "", {}),
}


class Run:
    def __init__(self, user, place, web, packed):
        self.user, self.place, self.packed = user, place, packed
        self.hides_starts = packed and place in ("condor", "ce", "arc-scratch")
        if packed:  # so that the jobs are all there when it packs them
            user.run("agent", "stop")
        self.clusters = {name: self._submit(name, *case, web) for name, case in CASES.items()}
        if packed:
            user.run("agent", "start")
        sign = {"GridJobStatus": "packed in a job that runs"} if self.hides_starts else {"JobStatus": 2}
        user.await_job(self.clusters["cancel"], timeout=400, **sign)
        user.run("rm", self.clusters["cancel"])
        eventually(lambda: not user.run("q", "-af", "ProcId", "-constraint", "JobStatus != 5").stdout, 400, pause=2)
        self.ads = user.jobs()

    def _submit(self, name, script, commands, files, web):
        folder = self.user.folder / name
        if name == "cancel" and self.hides_starts:  # nor can it be stopped in a running pack
            script = "sleep 30"
        self.user.script(folder / "run.sh", script)
        for file, text in files.items():
            self.user.write(folder / file, text, 0o755 if file.endswith(".sh") else 0o644)
        if name == "input-folder":
            (folder / "data/.#a").symlink_to("an editor's lock")
        where = "" if self.place == "local" else f"universe = grid\ngrid_resource = site {self.place}\n"
        where += '+Route = "Slurm"\n' * (self.place == "ce-slurm")
        commands = commands.replace("{folder}", str(folder)).replace("{web}", web)
        text = f"{where}executable = run.sh\noutput = out\nerror = err\nlog = log\n{commands}\nqueue\n"
        return self.user.submit(text, *["--pack"] * self.packed, cwd=name)

    def ad(self, name):
        return self.ads[f"{self.clusters[name]}.0"]

    def finished(self, name):
        """The case's folder, once it is known to have succeeded."""
        ad = self.ad(name)
        assert (ad["JobStatus"], ad.get("ExitCode")) == (4, 0), ad.get("HoldReason")
        return self.user.folder / name

    def stdout(self, name):
        return (self.finished(name) / "out").read_text()

    def brought_home(self, name):
        folder = self.user.folder / name
        before = {"run.sh", "job.sub", "out", "err", "log", *CASES[name][2]}
        return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} - before


def _target(place, who="root", packed=False):
    marks = [] if (place, who) in (("local", "root"), ("own", "root")) else [pytest.mark.sites]
    marks += [pytest.mark.production] * (place in places.PRODUCTION)
    marks += [pytest.mark.long] * (place in places.PRODUCTION and place != "sge-ssh")
    marks += [pytest.mark.long] * (place == "arc-token" or (who != "root" and place != "slurm"))
    marks += [pytest.mark.long] * (packed and place != "ssh")
    name = (place if who == "root" else f"{place}-as-{who}") + "-packed" * packed
    return pytest.param((place, who, packed), id=name, marks=[*marks, pytest.mark.xdist_group(name)])


TARGETS = [_target(place, who) for place in ("local", *places.REMOTE) for who in ("root", "griduser")]
TARGETS += map(_target, places.PRODUCTION)
TARGETS += [
    _target(place, packed=True) for place in (*places.REMOTE, *places.GRID_ENGINE, "strict", "ce", "arc-scratch")
]
TARGETS += [_target("sge", "griduser"), *(_target("own", packed=each) for each in (False, True) if places.OWN_CLUSTER)]


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    (folder / "web.txt").write_text("web")

    class Files(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(folder / Path(path).name)  # a CE asks with the whole URL

        def log_message(self, *_):
            pass

    with serving(Files) as server:
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture(scope="module", params=TARGETS)
def run(request, tmp_path_factory, web):
    place, who, packed = request.param
    pool = '[pool]\ncpus = 8\nmemory = "4GB"\n'
    with contextlib.ExitStack() as stack:
        if place == "own":
            sites, user = None, places.add_own(User(tmp_path_factory.mktemp("contract")))
        elif (place, who) == ("local", "root"):
            sites, user = None, User(tmp_path_factory.mktemp("contract"), pool)
        else:
            sites = request.getfixturevalue("sites")
            base = stack.enter_context(sites.scratch())
            if who == "root":
                user = User(base)
            else:
                program = request.getfixturevalue("login_node_program")
                user = places.LoginNodeUser(base, program, sites.run("id", "-u").stdout.strip())
            places.connect(user, sites, pool)
        if place in places.PRODUCTION:
            places.add(user, sites, place)
        if place == "mfa":
            places.log_in(user, sites, place)
        if place == "arc-token":
            del user.env["X509_USER_PROXY"]
        if packed:
            places.change(user, place, pack_cpus=3)
        stack.callback(user.close)
        done = Run(user, place, web, packed)
        done.sites = sites
        yield done


def test_arguments_arrive_exactly(run):
    assert run.stdout("arguments").split("\0")[:-1] == AWKWARD


def test_variables_arrive_exactly(run):
    assert run.stdout("variables").split("\0")[:-1] == AWKWARD


def test_the_old_syntaxes_work_and_the_program_s_name_is_no_argument(run):
    assert run.stdout("old-syntax") == "-l|two|1|x y|"


def test_stdin(run):
    assert run.stdout("stdin") == "HELLO\n"


def test_input_folders_without_their_dangling_links(run):
    assert run.stdout("input-folder") == "abca\ndeep\n"


def test_an_unreadable_output_folder_with_a_remap_inside(run):
    assert (run.finished("output-folder") / "sub/deep/x").read_text() == "x\n"
    assert run.brought_home("output-folder") == {"sub/deep/x", "moved"}


def test_links_neither_multiply_nor_lead_outside(run):
    assert (run.finished("output-links") / "o/latest/f").read_text() == "1\n"
    assert run.brought_home("output-links") == {"o/a/f", "o/b/f", "o/run/f", "o/latest/f", "o/in"}
    assert run.finished("new-links") and run.brought_home("new-links") == {"file", "in"}


def test_an_output_inside_a_folder_lands_by_its_last_name(run):
    assert (run.finished("output-in-folder") / "x").read_text() == "x\n"
    assert run.brought_home("output-in-folder") == {"x"}


def test_url_inputs(run):
    assert run.stdout("url-input") == "webhere"
    assert run.brought_home("url-input") == set()


def test_a_second_executable_keeps_its_mode(run):
    assert run.stdout("second-executable") == "tool\n"


def test_remaps(run):
    assert (run.finished("remaps") / "results/renamed.txt").read_text() == "a\n"
    assert run.brought_home("remaps") == {"results/renamed.txt", "absolute.txt"}


def test_new_and_changed_top_level_files_come_home_and_nothing_else(run):
    assert (run.finished("new-files") / "changed").read_text() == "old\nmore\n"
    assert run.brought_home("new-files") == {"top.txt", "changed"}


def test_spaces_and_percent_signs_in_paths_and_shell_words_in_a_name(run):
    folder = run.finished("odd-paths")
    assert (folder / "my runs/a/eff_95%j run 1.out").read_text() == "odd"
    assert (folder / "abs 2.err").read_text() == "err\n"
    assert (folder / "my runs/a/out 100%s.txt").read_text() == "made\n"
    assert run.ad("odd-paths")["JobBatchName"] == NOT_A_SHELL_S_WORD


def test_a_job_finds_its_ad_and_a_short_tmpdir_and_may_wreck_its_sandbox(run):
    assert (run.ad("surroundings")["JobStatus"], run.ad("surroundings")["ExitCode"]) == (4, 3)
    *told, cpus, core, last = run.user.read("surroundings/out").splitlines()
    assert (*told, last) == ("here", "Colour = 7", "ProcId = 0", "still")
    assert cpus == "Cpus = 1" or (run.packed and run.place in ("condor", "ce"))  # it may get a slot that a pack had
    assert core == ("0" if run.place == "ce" else "8")  # a CE's router drops CoreSize
    assert run.brought_home("surroundings") == {"large", "result"}
    modes = {(run.user.folder / "surroundings" / name).stat().st_mode & 0o777 for name in ("out", "result")}
    assert modes == {0o644}


def test_what_was_used_and_when_is_in_the_ad_and_the_log(run):
    ad, log = run.ad("surroundings"), htcondor2.JobEventLog(str(run.user.folder / "surroundings/log"))
    assert 57 <= ad["MemoryUsage"] < 100 and 2900 < ad["DiskUsage"] < 4000 and 0.4 < ad["RemoteUserCpu"] < 5
    assert 3_000_000 < ad["BytesSent"] < 3_001_000 and ad["BytesRecvd"] == len(run.user.read("surroundings/run.sh"))
    assert 0 <= int(run.user.read("surroundings/err")) - ad["JobStartDate"] <= 3
    assert ad["CompletionDate"] - ad["JobStartDate"] == ad["RemoteWallClockTime"] == ad["CommittedTime"]
    *_, size, end = log.events(0)
    assert size["MemoryUsage"] == end["MemoryUsage"] == ad["MemoryUsage"] and end.timestamp == ad["CompletionDate"]
    assert (end["RequestMemory"], end["DiskUsage"], end["SentBytes"]) == (300, ad["DiskUsage"], ad["BytesSent"])


def test_exit_code_3_completes_with_its_streams(run):
    ad = run.ad("exit-3")
    assert (ad["JobStatus"], ad["ExitCode"], ad["ExitBySignal"], ad["NumJobStarts"]) == (4, 3, False, 1)
    assert (run.user.read("exit-3/out"), run.user.read("exit-3/err")) == ("out\n", "err\n")
    assert [code for code in run.user.events("exit-3/log") if code != 27] == [0, 1, 5]


def test_signal_9_is_told_from_exit_137(run):
    killed, exited = run.ad("signal-9"), run.ad("exit-137")
    assert (killed["JobStatus"], killed["ExitBySignal"], killed["ExitSignal"]) == (4, True, 9)
    assert (exited["JobStatus"], exited["ExitBySignal"], exited["ExitCode"]) == (4, False, 137)


def test_what_a_batch_system_would_act_on_is_only_the_job_s_own(run):
    for code in (99, 100):
        assert [run.ad(f"exit-{code}")[name] for name in ("JobStatus", "ExitCode", "NumJobStarts")] == [4, code, 1]
    assert run.stdout("directives") == run.user.read("directives/run.sh")


def test_a_missing_output_holds_the_job_and_the_rest_comes_home(run):
    ad = run.ad("missing-output")
    assert (ad["JobStatus"], ad["HoldReasonCode"], ad["ExitCode"]) == (5, 12, 2)
    assert "nope.dat" in ad["HoldReason"]
    assert (run.user.read("missing-output/out"), run.user.read("missing-output/err")) == ("out\n", "err\n")
    assert run.brought_home("missing-output") == {"made"}


def test_retries(run):
    assert [run.ad("retries")[name] for name in ("JobStatus", "ExitCode", "NumJobStarts")] == [4, 3, 3]
    assert [run.ad("retry-until")[name] for name in ("JobStatus", "ExitCode", "NumJobStarts")] == [4, 7, 1]


def test_policy_holds(run):
    assert [run.ad("hold-on-exit")[name] for name in ("JobStatus", "HoldReasonCode", "HoldReason")] == [
        5,
        3,
        "bad exit",
    ]
    assert [run.ad("too-long")[name] for name in ("JobStatus", "HoldReasonCode")] == [5, 47]


def test_cpus_and_memory_as_the_site_sees_them(run):
    threads, *record = run.stdout("resources").split("\n")
    assert threads == "2"
    if run.place in ("local", "condor", "ce", "arc-condor", "arc6"):  # the last has no batch system to ask
        assert {"RequestCpus = 2", "RequestMemory = 600"} <= set(record)
    elif run.place in places.GRID_ENGINE or (run.place == "own" and "slots" in record[0]):
        assert record[0] == f"2 slots, {600 * 1024} KiB"
    elif run.place == "own" and record[0].startswith("Job Id"):
        assert {"Resource_List.ncpus = 2", "Resource_List.mem = 600mb"} <= set(map(str.strip, record))
    else:
        assert "AllocTRES=cpu=2,mem=600M,node=1" in "".join(record)


def test_a_program_of_the_site_s_own(run):
    assert run.stdout("own-program") == "theirs\n"


def test_jobs_that_ask_the_same_of_the_site_share_packs_only_when_asked_to(run):
    in_packs = {name for name in CASES if "GridgatePack" in run.ad(name)}
    assert in_packs >= {"arguments", "stdin", "output-links", "signal-9", "exit-3"} if run.packed else not in_packs


def test_cancel(run):
    assert run.ad("cancel")["JobStatus"] == 3
    assert run.user.events("cancel/log")[-2:] == [27 if run.hides_starts else 4, 9]


def test_nothing_is_left_at_the_site(run):
    run.user.await_idle()
    eventually(lambda: not places.leftovers(run.user, run.sites, run.place), pause=1)
