"""A parallel job as each of its nodes sees it."""

import dataclasses

from translators.job import NODE, Input, Job
from translators.ledger import Ledger
from translators.translation import Manifest, StagedFile

SANDBOXES = ".gridgate/nodes"  # where nodes share a disk, node 0 has the job's sandbox, and node N the folder N here
LINGER = 2  # seconds that the other nodes get to end by themselves once node 0 has
# What openmpiscript tells Open MPI 4, as Open MPI 5 needs it. rsh_agent is in libexec/.
OPEN_MPI_5 = {"PRTE_MCA_plm_ssh_agent": "rsh_agent", "PRTE_MCA_plm_ssh_no_tree_spawn": "1"}
ON_ONE_HOST = {"OMPI_MCA_coll_han_priority": "0"}  # that part of Open MPI hangs when two nodes have one name

_OWN_INPUTS = ".gridgate/node-"


def is_parallel(job: Job) -> bool:
    return job.universe == "parallel" or job.ad.value("WantParallelScheduling") is True


def has_several_tasks(job: Job) -> bool:
    return is_parallel(job) or job.nodes > 1 or (job.tasks_per_node or 1) > 1


def node_count(job: Job) -> int:
    """How many times the executable is started."""
    return job.nodes if is_parallel(job) else 1


def waits_for_all(job: Job) -> bool:
    return job.ad.text("ParallelShutdownPolicy").upper() == "WAIT_FOR_ALL"


def claim(ledger: Ledger, how: str) -> None:
    """For a target where gridgate starts every node."""
    for command in ("universe", "want_parallel_scheduling"):
        ledger.emulated(command, how)
    ledger.emulated("+parallelshutdownpolicy", "the job ends with node 0, or with WAIT_FOR_ALL with its last node")


def on_node(job: Job, node: int) -> Job:
    """The job with `$(Node)` filled in."""

    def named(text: str) -> str:
        return text.replace(NODE, str(node))

    return dataclasses.replace(
        job,
        arguments=tuple(map(named, job.arguments)),
        environment={name: named(value) for name, value in job.environment.items()},
        inputs=tuple(Input(*map(named, item)) for item in job.inputs),
        outputs=job.outputs and tuple(map(named, job.outputs)),
        remaps={named(name): named(path) for name, path in job.remaps.items()},
        executable=named(job.executable),
        stdin=named(job.stdin),
        stdout=named(job.stdout),
        stderr=named(job.stderr),
        output_destination=named(job.output_destination),
    )


def inputs_differ(job: Job) -> bool:
    return NODE in job.stdin or any(NODE in item.source for item in job.inputs)


def own_folder(node: int) -> str:
    """Where the inputs travel that not all nodes get."""
    return f"{_OWN_INPUTS}{node}"


def merge_files(by_node: list[tuple[StagedFile, ...]]) -> tuple[StagedFile, ...]:
    """One list for the whole job, in which an input that all nodes get appears once."""
    common = set(by_node[0]).intersection(*by_node[1:])
    merged = [file for file in by_node[0] if file in common]
    for node, files in enumerate(by_node):
        if own := [file for file in files if file.is_folder or file not in common]:
            merged.append(StagedFile(own_folder(node), "/", 0, 0o700, is_folder=True))
            merged += (file._replace(name=f"{own_folder(node)}/{file.name}") for file in own)
    return tuple(merged)


def split_files(manifest: Manifest) -> tuple[tuple[StagedFile, ...], dict[int, list[StagedFile]]]:
    """The inverse of `merge_files`: the inputs of all nodes, and each node's own under their names in its sandbox."""
    common = []
    own: dict[int, list[StagedFile]] = {}
    for file in manifest.files:
        node, _, name = file.name.removeprefix(_OWN_INPUTS).partition("/")
        if not file.name.startswith(_OWN_INPUTS):
            common.append(file)
        elif name:
            own.setdefault(int(node), []).append(file._replace(name=name))
    return tuple(common), own
