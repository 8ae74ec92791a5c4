"""DAGs beside a tuned DAGMan, and one of 100,000 nodes."""

import contextlib
import sys
import time
from pathlib import Path

from benchmarks.bench import RUNS, SANDBOX, Bench, process_status
from benchmarks.races import row

TUNED = """DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_MAX_SUBMITS_PER_INTERVAL = 1000
DAGMAN_AGGRESSIVE_SUBMIT = true
DAGMAN_MAX_JOBS_IDLE = 0
"""
NODE = f"executable = job.sh\narguments = $(JOB)\noutput = out.$(JOB)\nerror = err.$(JOB)\n{SANDBOX}queue\n"
_MIDDLE = " ".join(map(str, range(1, 201)))
# Each has its number of nodes, its edges, and the goal.
SHAPES = {
    "A chain of 10 nodes": (10, "".join(f"PARENT {node} CHILD {node + 1}\n" for node in range(9)), 8),
    "A diamond, 200 nodes wide": (202, f"PARENT 0 CHILD {_MIDDLE}\nPARENT {_MIDDLE} CHILD 201\n", 5),
}


def _seconds(nodes: int, edges: str, submit: str, wait: str) -> float:
    bench = Bench()
    bench.write("node.sub", NODE)
    bench.write("tuned.config", TUNED)
    bench.write("x.dag", "".join(f"JOB {node} node.sub\n" for node in range(nodes)) + f"{edges}CONFIG tuned.config\n")
    seconds = bench.seconds(f"{submit} x.dag; {wait} -wait 900 x.dag.dagman.log")
    bench.check_outputs(nodes)
    bench.output("gridgate agent stop")
    return seconds


def beside_dagman() -> None:
    for name, (nodes, edges, goal) in SHAPES.items():
        mine = [_seconds(nodes, edges, "gridgate submit-dag", "gridgate wait") for _ in range(RUNS)]
        row(name, goal, mine, [_seconds(nodes, edges, "condor_submit_dag", "condor_wait")], [])


def large() -> None:
    """100 layers of 1,000 nodes, each with two variables, a RETRY and, below the top, two parents."""
    bench, count = Bench(), 100_000
    nodes = (
        f'JOB {node} node.sub\nVARS {node} item="{node}" part="part-{node}.txt"\nRETRY {node} 2\n'
        for node in range(count)
    )
    edges = (
        f"PARENT {node - 1000} {node // 1000 * 1000 - 1000 + (node + 1) % 1000} CHILD {node}\n"
        for node in range(1000, count)
    )
    bench.write("x.dag", "".join([*nodes, *edges]))
    bench.write("node.sub", "executable = /bin/true\narguments = $(item) $(part)\n")
    began, log = time.perf_counter(), bench.folder / "x.dag.nodes.log"
    bench.output("gridgate submit-dag x.dag")
    while not (log.exists() and "Job executing" in log.read_text()):
        if time.perf_counter() > began + 120:
            sys.exit(f"the DAG in {bench.folder} does not start")
        time.sleep(0.05)
    started, pid, peak = time.perf_counter() - began, int((bench.folder / "x.dag.lock").read_text().split()[0]), 0.0
    while Path(f"/proc/{pid}").exists():
        with contextlib.suppress(OSError, IndexError):
            peak = process_status(pid)[1]
        time.sleep(0.5)
    if bench.output("gridgate wait 1 >/dev/null; gridgate history 1.0 -af DAG_NodesDone") != f"{count}\n":
        sys.exit(f"the DAG in {bench.folder} did not succeed")
    seconds = time.perf_counter() - began
    print(
        f"A DAG of {count:,} nodes: first job after {started:.1f} s, all after {seconds:.0f} s; {peak:.0f} MB",
        flush=True,
    )
    bench.output("gridgate agent stop")
