"""HTCondor's stock openmpiscript, from the sites' own package, with the real Open MPI."""

import contextlib

import pytest

from tests.support import places

pytestmark = [pytest.mark.sites, pytest.mark.timeout(600)]

STOCK = "/usr/share/doc/condor/examples/etc/openmpiscript"
HELPERS = [f"/usr/libexec/condor/{name}" for name in ("orted_launcher.sh", "get_orted_cmd.sh")]
# The script rules out loopback, which is all that joins the test nodes.
RANK = """
    unset OMPI_MCA_btl_tcp_if_exclude
    export OMPI_MCA_btl=self,sm,tcp OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1
    [ -z "$SLURMD_NODENAME" ] || export OMPI_MCA_coll_han_priority=0  # as in the built-in pool, since they are one host
    [ ! -e orted_launcher.sh ] || OMPI_MCA_btl=self,tcp  # HTCondor's own does not keep their shared memory apart
    echo "$SLURMD_NODENAME $_CONDOR_SCRATCH_DIR" >"where.$OMPI_COMM_WORLD_RANK"
    ./hello && exit "${1:-0}"
"""
# Open MPI's daemons shun loopback, so they are shown it as the only interface, and as an ordinary one.
# mpirun then crashes unless the host has a domain.
ONLY_LOOPBACK = """
    #include <net/if.h>
    #include <string.h>
    #include <sys/syscall.h>
    #include <linux/sockios.h>
    #include <unistd.h>

    int ioctl(int descriptor, unsigned long request, struct ifconf *list) {
        int result = syscall(SYS_ioctl, descriptor, request, list);
        if (!result && request == SIOCGIFCONF && list->ifc_len && !strcmp(list->ifc_req->ifr_name, "lo"))
            list->ifc_len = sizeof *list->ifc_req;
        if (!result && request == SIOCGIFFLAGS)
            ((struct ifreq *)list)->ifr_flags &= ~IFF_LOOPBACK;
        return result;
    }

    int gethostname(char *name, size_t size) { return !strncpy(name, "localhost.localdomain", size); }
"""
JOB = """
    universe = parallel
    executable = openmpiscript
    arguments = rank.sh
    transfer_input_files = rank.sh, hello
    should_transfer_files = yes
    when_to_transfer_output = on_exit_or_evict
    environment = LD_PRELOAD={folder}/loopback.so;PMIX_MCA_pif=posix_ipv4
    output = out.$(NODE)
    error = err.$(NODE)
    machine_count = 2
    request_cpus = 2
    initialdir = {name}
    {lines}
    queue
"""


def prepare(user, sites):
    sites.run("cp", STOCK, *HELPERS, user.folder)
    user.write("hello.c", (places.REPOSITORY / "examples/mpi/hello.c").read_text())
    sites.run("mpicc", "-o", "hello", "hello.c", cwd=user.folder)
    user.write("loopback.c", ONLY_LOOPBACK)
    sites.run("gcc", "-shared", "-fPIC", "-o", "loopback.so", "loopback.c", cwd=user.folder)
    user.script("rank.sh", RANK)


def submit(user, name, lines, *flags):
    (user.folder / name).mkdir()
    (user.folder / name).chmod(0o777)
    for file in ("rank.sh", "hello"):
        (user.folder / name / file).symlink_to(user.folder / file)
    return user.submit(JOB.format(name=name, lines=lines, folder=user.folder), *flags)


def check_ranks(user, name, ranks):
    """Gives the node and the sandbox of each rank."""
    greetings = [f"Hello from rank {n} of {ranks}; the ranks add up to {sum(range(ranks))}" for n in range(ranks)]
    assert sorted(user.read(f"{name}/out.0").splitlines()) == greetings, user.read(f"{name}/err.0")
    return [user.read(f"{name}/where.{rank}").rstrip("\n").split(" ") for rank in range(ranks)]


def test_it_runs_on_two_slurm_nodes_and_ends_when_mpirun_cannot_start(grid_user, sites):
    user = grid_user
    prepare(user, sites)
    good = submit(user, "good", "", "--site", "slurm")
    lines = 'arguments = --no-such-flag\n+ParallelShutdownPolicy = "WAIT_FOR_ALL"'
    bad = submit(user, "bad", lines, "--site", "slurm")
    assert user.await_job(good, 400, JobStatus=4)["ExitCode"] == 0, user.read("good/err.0")
    nodes = [node for node, _ in check_ranks(user, "good", 4)]
    assert nodes[0] == nodes[1] != nodes[2] == nodes[3]
    assert user.await_job(bad, 400, JobStatus=4)["ExitCode"] != 0


@pytest.mark.long
def test_it_runs_with_htcondor_s_own_helpers_over_ssh_and_on_one_node(grid_user, sites):
    user = grid_user
    prepare(user, sites)
    user.write(
        "own", user.read("openmpiscript").replace("#ORTED_L", "ORTED_L").replace("#GET_ORTED", "GET_ORTED"), 0o755
    )
    sites.run("sed", "-i", "/--tmpdir/d", "orted_launcher.sh", cwd=user.folder)  # Open MPI 5 has no such flag
    inputs = "rank.sh, hello, ../orted_launcher.sh, ../get_orted_cmd.sh"
    own = submit(user, "helpers", f"executable = own\ntransfer_input_files = {inputs}", "--site", "ssh")
    one = submit(user, "one", "machine_count = 1\nrequest_cpus = 1\narguments = rank.sh 7", "--site", "rest")
    codes = [user.await_job(job, 400, JobStatus=4)["ExitCode"] for job in (own, one)]
    assert codes == [0, 7], user.read("helpers/err.0") + user.read("helpers/err.1") + user.read("helpers/out.0")
    assert {node for node, _ in check_ranks(user, "helpers", 4)} == {"node1", "node2"}
    check_ranks(user, "one", 1)


@pytest.mark.long
def test_it_runs_in_the_built_in_pool(sites, scratch, login_node_program):
    user = places.LoginNodeUser(scratch, login_node_program, sites.run("id", "-u").stdout.strip())
    with contextlib.closing(places.connect(user, sites, "[pool]\ncpus = 4\n")):
        prepare(user, sites)
        assert user.await_job(submit(user, "here", ""), 400, JobStatus=4)["ExitCode"] == 0, user.read("here/err.0")
        assert len({sandbox for _, sandbox in check_ranks(user, "here", 4)}) == 2
