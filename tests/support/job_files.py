"""Hypothesis strategies for submit files whose jobs differ, in ways that some sites take and others don't."""

from hypothesis import strategies as st

# Each command, its attribute, and values as a submit file writes them.
VALUES = {
    "request_gpus": ("RequestGPUs", ["0", "2"]),
    "request_cpus": ("RequestCpus", ["1", "2", "64"]),
    "request_memory": ("RequestMemory", ["100", "200", "900000"]),
    "batch_queue": ("BatchQueue", ["main", "long", "nosuch"]),
    "batch_runtime": ("BatchRuntime", ["60", "7200"]),
    "transfer_input_files": (
        "TransferInput",
        [
            "a.dat",
            "sub",
            "missing.dat",
            "osdf:///ospool/t.bin",
            "root://localhost//t",
            "http://localhost:1/t",
            "http:///t",
        ],
    ),
    "transfer_output_files": ("TransferOutput", ["result", "sub/..", "http://localhost:1/r"]),
    "output": ("Out", ["out.txt", "logs/out.txt", "sub", "a.dat/out", "root://localhost//out"]),
    "log": ("UserLog", ["job.log", "nowhere/job.log"]),
    "should_transfer_files": ("ShouldTransferFiles", ["YES", "NO"]),
    "requirements": ("Requirements", ["OpSysMajorVer==9", "HasFoo", 'Arch=="X86_64"', "Memory>1000"]),
    "concurrency_limits": ("ConcurrencyLimits", ["licence"]),
    "arc_rte": ("ArcRte", ["APPS/A", "APPS/B"]),
    "gpus_minimum_capability": ("GPUsMinCapability", ["7.5"]),
}
SITES = ("local", "hpc", "ce", "gpu-ce", "pool", "plug-in")


def value_of(command):
    return st.sampled_from(VALUES[command][1])


@st.composite
def rows(draw, most_jobs=3):
    """Jobs that set the same commands, each a mapping to its values."""
    commands = draw(st.lists(st.sampled_from(sorted(VALUES)), min_size=1, max_size=3, unique=True))
    job = st.fixed_dictionaries({command: value_of(command) for command in commands})
    return draw(st.lists(job, min_size=1, max_size=most_jobs))


def text_of(jobs, head=""):
    """One queue statement that makes all these jobs."""
    lines = [f"{command} = $(v{index})" for index, command in enumerate(sorted(jobs[0]))]
    names = ",".join(f"v{index}" for index in range(len(jobs[0])))
    items = [" ".join(job[command] for command in sorted(job)) for job in jobs]
    return "\n".join(["executable = run.sh", head, *lines, f"queue {names} from (", *items, ")", ""])
