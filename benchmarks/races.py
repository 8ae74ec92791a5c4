"""The same work through gridgate, through its peers, and with no queue at all."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.bench import JOB, RUNS, SANDBOX, Bench, process_status, spread

# HTCondor holds a job for one failed connection, and its run would then never end.
HTCONDOR_AT_ARC = f"x509userproxy = {os.environ['X509_USER_PROXY']}\nperiodic_release = NumSystemHolds < 5\n"
HYPERQUEUE = """
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
with LocalCluster(worker_config=WorkerConfig(cores=16)) as cluster:
    client, job = cluster.client(), Job()
    for proc in range(1000):
        job.program(["./job.sh", str(proc)], stdout=f"out.{proc}", stderr=f"err.{proc}")
    client.wait_for_jobs([client.submit(job)])
"""


def job_file(resource: str, count: int, extra: str = "") -> str:
    where = f"universe = grid\ngrid_resource = {resource}\n" if resource else ""
    return f"{where}{JOB}{SANDBOX}{extra}queue {count}\n"


def ours(resource: str, count: int) -> tuple[float, int]:
    bench = Bench(count_calls=bool(resource) and count > 1)
    bench.write("job.sub", job_file(resource, count))
    seconds = bench.seconds("gridgate submit job.sub; gridgate wait -wait 900 log")
    bench.check_outputs(count)
    bench.settle()
    return seconds, bench.calls("POLL") if resource and count > 1 else 0


def htcondor(resource: str, count: int) -> float:
    bench = Bench()
    bench.write("job.sub", job_file(resource, count, HTCONDOR_AT_ARC if resource.startswith("arc") else ""))
    seconds = bench.seconds("condor_submit job.sub; condor_wait -wait 900 log")
    bench.check_outputs(count)
    await_empty_schedd(bench)
    return seconds


def await_empty_schedd(bench: Bench) -> None:
    deadline = time.monotonic() + 900
    while left := bench.output("condor_q -af:j JobStatus -limit 1"):
        if time.monotonic() > deadline:
            sys.exit(f"job {left.split()[0]} does not leave HTCondor's queue; run `tests/sites/sites ctl condor reset`")
        time.sleep(0.5)


def floor_xargs(count: int) -> float:
    bench = Bench()
    seconds = bench.seconds(f"seq 0 {count - 1} | xargs -P16 -n1 sh -c 'exec ./job.sh $0 >out.$0 2>err.$0'")
    bench.check_outputs(count)
    return seconds


def floor_array(count: int) -> float:
    bench = Bench()
    arrays = (  # Slurm's usual limit on an array's indexes is 1,000
        f"ids=$ids,$(sbatch --parsable -a 0-{min(count - start, 1000) - 1} -o /dev/null "
        f"--wrap 'n=$(({start} + SLURM_ARRAY_TASK_ID)); exec ./job.sh $n >out.$n 2>err.$n')\n"
        for start in range(0, count, 1000)
    )
    seconds = bench.seconds("".join(arrays) + 'while [ "$(squeue -h -j ${ids#,})" ]; do sleep 0.1; done')
    bench.check_outputs(count)
    return seconds


def floor_rest(count: int) -> float:
    """Jobs with no files at all, so there is nothing to check but their state."""
    import requests

    session, url = requests.Session(), "https://localhost:8443/arex/rest/1.0/jobs"
    session.cert, session.verify = os.environ["X509_USER_PROXY"], os.environ["X509_CERT_DIR"]
    session.headers["Accept"] = "application/json"
    began = time.perf_counter()
    made = session.post(f"{url}?action=new", data="+" + '(&(executable="/bin/true"))' * count, timeout=60).json()
    ids = {job["id"] for job in made["job"]}
    while time.perf_counter() - began < 900:
        reply = session.get(f"{url}?state=FINISHED", timeout=60)
        if ids <= {job["id"] for job in (reply.json() if reply.content else {}).get("job", [])}:
            seconds = time.perf_counter() - began
            session.post(f"{url}?action=clean", json={"job": [{"id": job} for job in ids]}, timeout=60)
            return seconds
        time.sleep(0.5)
    sys.exit("the bare ARC jobs did not finish")


def row(work: str, goal: float, mine: list[float], theirs: list[float], floor: list[float], remark: str = "") -> None:
    middle = statistics.median(mine)
    gain = statistics.median(theirs) / middle
    print(
        f"{work}: gridgate {spread(mine)} s; HTCondor {spread(theirs)} s, {gain:.1f}x"
        + f" (goal {goal:g}x, {'met' if gain >= goal else 'MISSED'})"
        + (f"; floor {spread(floor)} s, which we take {middle / statistics.median(floor):.2f} times" if floor else "")
        + remark,
        flush=True,
    )


def race(work: str, resource: str, count: int, goal: float, floor: Callable[[int], float] | None) -> None:
    """We and the floor take turns. HTCondor's long runs are made once."""
    turns = [(*ours(resource, count), floor and floor(count)) for _ in range(RUNS)]
    mine, polls, bare = map(list, zip(*turns, strict=True))
    remark = f"; {statistics.median(polls) / count:.2f} status calls a job" if any(polls) else ""
    theirs = [htcondor(resource, count) for _ in range(RUNS if count == 1 else 1)]
    row(work, goal, mine, theirs, bare if floor else [], remark)


def hyperqueue() -> None:
    if Path("/proc/net/route").read_text().count("\n") > 1:
        sys.exit("HyperQueue listens on every address, so it must run in a network namespace of its own")
    commands = {
        "HyperQueue": f"{sys.executable} peer.py >peer.log 2>&1",
        "gridgate in place": "gridgate submit in-place.sub; gridgate wait -wait 900 log",
        "gridgate in sandboxes": "gridgate submit sandboxes.sub; gridgate wait -wait 900 log",
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for name in [*commands] * RUNS:
        bench = Bench()
        bench.write("peer.py", HYPERQUEUE)
        bench.write("in-place.sub", f"{JOB}queue 1000\n")
        bench.write("sandboxes.sub", job_file("", 1000))
        seconds[name].append(bench.seconds(commands[name]))
        bench.check_outputs(1000)
        bench.output("gridgate agent stop")
    print("1,000 local jobs:", "; ".join(f"{name} {spread(runs)} s" for name, runs in seconds.items()), flush=True)


def queue() -> None:
    submits: list[list[float]] = []
    listings: list[list[float]] = []
    columns = "-af ClusterId ProcId JobStatus"
    for _ in range(RUNS):
        bench, count = Bench(), 20_000
        bench.write("job.sub", job_file("", count, "hold = true\n"))
        submits.append([bench.seconds(f"{submit} job.sub") for submit in ("gridgate submit", "condor_submit")])
        if {len(bench.output(f"{q} {columns}").splitlines()) for q in ("gridgate q", "condor_q")} != {count}:
            sys.exit("a queue does not hold the jobs that were submitted")
        listings.append([bench.seconds(f"{q} {columns}") for q in ("gridgate q", "condor_q")])
        bench.output("condor_rm -all")
        await_empty_schedd(bench)
    for work, goal, pairs in (("Submit 20,000 held jobs", 3, submits), ("`q -af` of three attributes", 1, listings)):
        row(work, goal, [mine for mine, _ in pairs], [theirs for _, theirs in pairs], [])


def polite() -> None:
    """The poll clock is pure, so a day of it needs no waiting."""
    from gateway.agent.pacing import PollClock, status_budget

    for busy in (False, True):
        clock, times = PollClock(0, 0.25, status_budget()), [0.0]
        while times[-1] < 86400:
            clock.polled(times[-1])
            if busy:
                clock.changed(times[-1])
            times.append(clock.due)
        counts = [sum(moment < limit for moment in times) for limit in (60, 600, 3600, 86400)]
        print(f"Status calls to a {'busy' if busy else 'quiet'} Slurm in a minute, ten, an hour and a day: {counts}")


def big_file() -> None:
    for resource in ("", "batch slurm"):
        bench = Bench()
        bench.output("head -c 2G /dev/urandom >big")
        bench.write("job.sh", "#!/bin/sh\nmv big back\n")
        bench.write("job.sub", job_file(resource, 1, "transfer_input_files = big\n"))
        bench.output("gridgate submit job.sub")
        pid = bench.agent()
        seconds = bench.seconds("gridgate wait 1")
        peak = process_status(pid)[1]
        bench.output("cmp big back; rm big back")
        print(f"A 2 GB file to {resource or 'the pool'} and back: {seconds:.0f} s, agent {peak:.0f} MB", flush=True)
        bench.settle()
