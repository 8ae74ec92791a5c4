"""Parallel jobs, in the built-in pool and across Slurm nodes. Each target gets all the cases at once."""

import contextlib
import shutil
from pathlib import Path

import pytest

from tests.support import places
from tests.support.user import User
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

EXAMPLE = places.REPOSITORY / "examples" / "mpi"
WAIT_FOR_ALL = '+ParallelShutdownPolicy = "WAIT_FOR_ALL"'
AWAIT_NODE_1 = 'until [ -e "$_CONDOR_REMOTE_SPOOL_DIR/up" ]; do sleep 0.1; done'
SIGN = 'echo >"$_CONDOR_REMOTE_SPOOL_DIR/up"'

# name: (node 0's script, node 1's, submit commands, other files)
CASES = {
    "numbers": (
        *['echo "$1|$V|$_CONDOR_PROCNO|$_CONDOR_NPROCS|$SLURMD_NODENAME"; echo "e$1" >&2; echo "$1" >made.$1'] * 2,
        f"arguments = $(Node)\nenvironment = \"V='it''s $(Node)'\"\n{WAIT_FOR_ALL}",
        {},
    ),
    "own-inputs": (
        *["cat - common part.* dir/same; echo changed >common"] * 2,
        f"input = in.$(Node)\ntransfer_input_files = common, part.$(Node), $(Node)/dir\n{WAIT_FOR_ALL}",
        {"common": "c"}
        | {f"{a}{n}{b}": f"{n}" for n in (0, 1) for a, b in (("in.", ""), ("part.", ""), ("", "/dir/same"))},
    ),
    "node-0-ends-it": (f"{AWAIT_NODE_1}; exit 3", f"echo up; echo >early; {SIGN}; exec sleep 1000", "", {}),
    "stubborn": (
        AWAIT_NODE_1,
        f"trap '' TERM; echo up | tee up; {SIGN}; exec sleep 1000",
        "job_max_vacate_time = 1",
        {},
    ),
    "wait-for-all": ("sleep 1000 &", "sleep 1000 & sleep 4; echo late; exit 7", WAIT_FOR_ALL, {}),
    "one-name": (
        "echo zero; echo 0 >same",
        "echo one; echo 1 >same",
        f"output = all\nshould_transfer_files = YES\n{WAIT_FOR_ALL}",
        {},
    ),
    "listed": ("echo >result", "echo >r.1", f"transfer_output_files = result, r.$(Node)\n{WAIT_FOR_ALL}", {}),
    "in-place": ("echo zero", 'echo one >"$PWD/here"', f"should_transfer_files = NO\n{WAIT_FOR_ALL}", {}),
    "cannot-start": (
        "exec sleep 1000",
        "",
        "transfer_executable = false\nexecutable = /bin/sh\narguments = run.sh\n"
        'transfer_input_files = run.sh, $(Node)/program\n+Cmd = "./program"',
        {"0/program": "#!/bin/sh\nexec sleep 1000\n", "1/program": "#!/no/such/shell\n"},
    ),
}


class Run:
    def __init__(self, user, place):
        self.user, self.place, self.clusters = user, place, {}
        resource = "" if place == "local" else f"grid_resource = site {place}"
        for name, (first, second, commands, files) in CASES.items():
            user.script(f"{name}/run.sh", f'if [ "$_CONDOR_PROCNO" = 0 ]; then\n{first}\nelse\n{second or ":"}\nfi')
            for file, text in files.items():
                user.write(f"{name}/{file}", text, 0o755)
            (user.folder / name).chmod(0o777)
            head = "universe = parallel\nmachine_count = 2\nexecutable = run.sh\noutput = o.$(Node)\nerror = e.$(Node)"
            self.clusters[name] = user.submit(f"{head}\n{resource}\n{commands}\nqueue\n", cwd=name)

    def ended(self, name):
        job = self.clusters[name]
        return eventually(lambda: (ad := self.user.job(job))["JobStatus"] > 2 and ad, 240, pause=0.5)

    def read(self, name, *files):
        self.ended(name)
        return [self.user.read(f"{name}/{file}") for file in files]


@pytest.fixture(
    scope="module", params=["local", *(pytest.param(way, marks=pytest.mark.sites) for way in ("slurm", "ssh", "rest"))]
)
def run(request, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        if request.param == "local":
            user = User(tmp_path_factory.mktemp("parallel"), "[pool]\ncpus = 8\n")
        else:
            sites = request.getfixturevalue("sites")
            user = places.connect(User(stack.enter_context(sites.scratch())), sites)
        stack.callback(user.close)
        yield Run(user, request.param)


def processes_of(user):
    """All that any of this user's jobs started."""
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"_CONDOR_REMOTE_SPOOL_DIR={user.home.parent}/".encode() in file.read_bytes():
                found.append(int(file.parent.name))
    return found


def test_each_node_has_its_number_and_brings_its_files_home(run):
    outputs = [text.strip().split("|") for text in run.read("numbers", "o.0", "o.1")]
    assert [words[:4] for words in outputs] == [[n, f"it's {n}", n, "2"] for n in "01"]
    assert {words[4] for words in outputs} == ({""} if run.place == "local" else {"node1", "node2"})
    assert run.read("numbers", "e.0", "e.1", "made.0", "made.1") == ["e0\n", "e1\n", "0\n", "1\n"]


def test_each_node_has_a_sandbox_with_its_own_inputs(run):
    assert run.read("own-inputs", "o.0", "o.1") == ["0c00", "1c11"]


def test_node_0_ends_the_job_and_the_others_still_bring_their_files(run):
    assert run.ended("node-0-ends-it")["ExitCode"] == 3
    assert run.read("node-0-ends-it", "o.1", "early") == ["up\n", "\n"]


def test_a_node_that_ignores_the_request_to_stop_is_killed(run):
    assert (run.ended("stubborn")["ExitCode"], run.read("stubborn", "o.1", "up")) == (0, ["up\n"] * 2)


def test_wait_for_all_waits_and_tells_of_a_node_that_failed(run):
    ad = run.ended("wait-for-all")
    assert (ad["ExitCode"], ad["GridgateExitNote"]) == (0, "node 1 exited with 7")
    assert run.read("wait-for-all", "o.1") == ["late\n"]


def test_streams_of_one_name_are_joined_and_node_0_s_file_wins(run):
    assert run.read("one-name", "all", "same") == ["zero\none\n", "0\n"]


def test_an_output_is_missing_only_if_no_node_wrote_it(run):
    ad = run.ended("listed")
    assert ad["HoldReasonCode"] == 12 and "its output r.0;" in ad["HoldReason"]
    assert run.read("listed", "result", "r.1") == ["\n", "\n"]


def test_nodes_can_run_in_initialdir(run):
    assert run.read("in-place", "o.0", "here") == ["zero\n", "one\n"]


def test_a_node_that_cannot_start_stops_the_others(run):
    assert run.ended("cannot-start")["HoldReasonCode"] == 6


def test_no_process_and_no_file_is_left(run, request):
    for name in CASES:
        run.ended(name)
    run.user.await_idle()
    assert not processes_of(run.user)
    sites = None if run.place == "local" else request.getfixturevalue("sites")
    assert not places.leftovers(run.user, sites, run.place)


PARALLEL = "universe = parallel\nexecutable = run.sh\noutput = o.$(Node)\nerror = e.$(Node)\n"
# The shape of the scripts that HTCondor's users have passed around for years.
CLASSIC = """
    libexec=`condor_config_val libexec`
    . $libexec/sshd.sh $_CONDOR_PROCNO $_CONDOR_NPROCS
    if [ $_CONDOR_PROCNO -ne 0 ]; then
        wait
        sshd_cleanup
        exit 0
    fi
    program=$1
    shift
    sort -n -k 1 <$_CONDOR_SCRATCH_DIR/contact | awk '{{print ${column}}}' >machines
    {launch}
    status=$?
    sshd_cleanup
    rm machines
    exit $status
"""


def write_classic(user, shell, column, launch):
    body = CLASSIC.format(column=column, launch=launch)
    user.write("run.sh", f"#!{shell}\n{body}", 0o755)


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_classic_script_reaches_every_node_whatever_its_own_arguments(user, shell):
    launch = (
        "for n in `cat machines`; do $libexec/condor_ssh -x $n -n echo $program $1 '$_CONDOR_PROCNO' '`cat id.*`'; done"
    )
    write_classic(user, shutil.which(shell) or pytest.skip(f"needs {shell}"), 1, launch)
    for node in range(3):
        user.write(f"id.{node}", f"folder{node}")
    commands = f"machine_count = 3\narguments = hello x\ntransfer_input_files = id.$(Node)\n{WAIT_FOR_ALL}"
    user.wait(user.submit(f"{PARALLEL}{commands}\nqueue"))
    assert user.read("o.0").splitlines() == [f"hello x {node} folder{node}" for node in range(3)]
    assert [user.read(f"e.{node}") for node in range(3)] == [""] * 3
    assert not (user.folder / "contact").exists()


def test_node_0_does_not_wait_for_a_node_that_has_died(user):
    user.script("run.sh", '[ "$_CONDOR_PROCNO" != 1 ] || exit 1\n. "$(condor_config_val LIBEXEC)/sshd.sh"; wait')
    # The second needs all the slots of the first.
    user.wait(*(user.submit(f"{PARALLEL}machine_count = 4\nqueue") for _ in range(2)))
    assert [ad["ExitCode"] for ad in user.jobs().values()] == [255, 255]
    assert "node 1 ended before it was ready" in user.read("e.0") and not processes_of(user)


def test_chirp_moves_files_and_reads_attributes(user):
    user.script(
        "run.sh",
        """
        set -e
        echo a | condor_chirp put -perm 0700 - "$_CONDOR_REMOTE_SPOOL_DIR/f"
        echo b | condor_chirp put -mode cwa - "$_CONDOR_REMOTE_SPOOL_DIR/f"
        condor_chirp fetch "$_CONDOR_REMOTE_SPOOL_DIR/f" copy
        condor_chirp put copy 'at home'
        condor_chirp remove "$_CONDOR_REMOTE_SPOOL_DIR/f"
        condor_chirp get_job_attr colour
        condor_chirp get_job_attr Nothing
        for words in "fetch $_CONDOR_REMOTE_SPOOL_DIR/f -" 'put -mode cwx copy run.sh' 'get_job_attr a/b' 'put' ''; do
            condor_chirp $words || echo $?
        done
        condor_config_val NO_SUCH || echo $?
        """,
    )
    user.wait(user.submit(f'{PARALLEL}machine_count = 1\n+Colour = "red"\nqueue'))
    assert user.read("o.0").split() == ['"red"', "UNDEFINED", *["255"] * 5, "1"]
    assert user.read("at home") == "a\nb\n"


def test_no_node_starts_unless_all_can(user):
    user.script("run.sh", "echo >ran")
    (user.folder / "o.1").mkdir()
    job = user.submit(f"{PARALLEL}machine_count = 2\nshould_transfer_files = NO\nqueue")
    assert user.await_job(job, JobStatus=5)["HoldReasonCode"] == 7
    assert not (user.folder / "ran").exists()


def test_submit_refuses_an_input_that_one_node_lacks(user):
    user.script("run.sh", ":")
    user.write("in.0")
    user.write("job.sub", f"{PARALLEL}machine_count = 2\ninput = in.$(Node)\nqueue")
    assert "in.1: No such file" in user.run("submit", "job.sub", status=1).stderr


@pytest.mark.parametrize("place", ["local", pytest.param("slurm", marks=pytest.mark.sites)])
def test_removing_a_job_ends_all_its_nodes(request, place):
    user = request.getfixturevalue("user" if place == "local" else "grid_user")
    user.script("run.sh", f"sleep 1000 & echo >{user.folder}/up.$_CONDOR_PROCNO; wait")
    job = user.submit(f"{PARALLEL}machine_count = 2\ngrid_resource = site {place}\nqueue")
    eventually(lambda: len(list(user.folder.glob("up.*"))) == 2, 120)
    assert processes_of(user)
    user.run("rm", job)
    user.await_idle()
    assert not processes_of(user)


@pytest.mark.sites
def test_arc_reserves_all_nodes_and_starts_node_0(grid_user):
    grid_user.script("run.sh", 'echo "$1 $_CONDOR_PROCNO $_CONDOR_NPROCS $SLURM_JOB_NUM_NODES"; cat')
    grid_user.write("in.0", "zero"), grid_user.write("in.1", "one")
    commands = "machine_count = 2\narguments = $(Node)\ninput = in.$(Node)\ngrid_resource = site arc"
    grid_user.wait(grid_user.submit(f"{PARALLEL}{commands}\nqueue"))
    assert grid_user.read("o.0") == "0 0 2 2\nzero"


@pytest.mark.sites
def test_open_mpi_says_hello_on_two_local_nodes_and_two_slurm_nodes(sites, scratch, login_node_program):
    user = places.connect(
        places.LoginNodeUser(scratch, login_node_program, sites.run("id", "-u").stdout.strip()), sites
    )
    with contextlib.closing(user):
        shutil.copytree(EXAMPLE, user.folder, dirs_exist_ok=True)
        user.folder.chmod(0o777)
        sites.run("mpicc", "-o", "hello", "hello.c", cwd=user.folder)
        mpirun = "mpirun --mca plm_rsh_agent $libexec/condor_ssh -n $_CONDOR_NPROCS -hostfile machines $program"
        write_classic(user, "/bin/dash", 2, mpirun)
        loopback = "environment = OMPI_MCA_btl=self,tcp;OMPI_MCA_btl_tcp_if_include=lo"  # the nodes are one host
        variants = {"local": [], "classic": ["executable = run.sh"], "slurm": ["grid_resource = site slurm"]}
        for name, lines in variants.items():
            more = [
                word for line in (*lines, loopback, f"output = {name}", f"error = {name}.err") for word in ("-a", line)
            ]
            user.run("submit", "hello.sub", *more)
        user.wait(1, 2, 3)
        for name in variants:
            greetings = [f"Hello from rank {rank} of 2; the ranks add up to 1" for rank in (0, 1)]
            assert sorted(user.read(name).splitlines()) == greetings, user.read(f"{name}.err")
        assert [ad["ExitCode"] for ad in user.jobs().values()] == [0, 0, 0]


@pytest.mark.parametrize("kind", ["universe = parallel", "want_parallel_scheduling = true"])
@pytest.mark.parametrize("queues", ["queue\narguments = worker\nqueue", "queue 2"])
def test_a_job_of_several_queued_parts_is_refused(user, kind, queues):
    user.write("job.sub", f"{kind}\nexecutable = /bin/true\nmachine_count = 2\n{queues}")
    assert "queue once" in user.run("submit", "job.sub", status=1).stderr
    assert not user.jobs()
