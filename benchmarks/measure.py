"""The benchmarks themselves. `compare.py` runs this on the login node, as the user who also runs HTCondor's tools."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

GRIDGATE = str(Path(sys.executable).with_name("gridgate"))
JOB = "executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nerror = err.$(Process)\nlog = log\n"
JOB += "should_transfer_files = YES\n"
POOL = f"condor {os.environ['CONDOR_SCHEDD']} {os.environ['CONDOR_POOL']}"
# We poll each second, as the tuned gridmanager does.
CONFIG = f"""[pool]
cpus = 16
[sites]
pool = {{ resource = "{POOL}", min_poll = 1, token_file = "{os.environ["POOL_TOKEN"]}" }}
slurm = {{ resource = "batch slurm", min_poll = 1 }}
arc = {{ resource = "arc localhost:8443", min_poll = 1 }}
"""
# HTCondor holds a job for one failed connection, and its run would then never end.
HTCONDOR_AT_ARC = f"x509userproxy = {os.environ['X509_USER_PROXY']}\nperiodic_release = NumSystemHolds < 5\n"

# Counts the agent's status calls from outside the product.
COUNTER = """
import os, sys
if "gateway.agent" in sys.orig_argv:
    from gateway.agent import calls
    def counted(call, *rest, perform=calls.perform):
        with open(os.environ["GRIDGATE_HOME"] + "/calls", "a") as file:
            print(call.name, file=file)
        return perform(call, *rest)
    calls.perform = counted
"""


class Bench:
    """A fresh folder and gateway, so the agent starts cold."""

    def __init__(self, *, count_calls: bool = False) -> None:
        self.folder = Path(tempfile.mkdtemp(dir="."), ".").resolve()
        self.home = self.folder / "home"
        self.home.mkdir()
        (self.home / "config.toml").write_text(CONFIG)
        self.env = os.environ | {"GRIDGATE_HOME": str(self.home)}
        if count_calls:
            (self.folder / "sitecustomize.py").write_text(COUNTER)
            self.env["PYTHONPATH"] = str(self.folder)
        self.write("job.sh", '#!/bin/sh\necho "out $1"; echo "err $1" >&2\n').chmod(0o755)

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def output(self, command: str) -> str:
        shell = ["sh", "-ec", command.replace("gridgate ", f"{GRIDGATE} ")]
        return subprocess.run(
            shell, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def seconds(self, command: str) -> float:
        began = time.perf_counter()
        self.output(command)
        return time.perf_counter() - began

    def check_outputs(self, count: int) -> None:
        for name in (f"{stream}.{proc}" for proc in range(count) for stream in ("out", "err")):
            if (self.folder / name).read_text() != name.replace(".", " ") + "\n":
                sys.exit(f"{self.folder / name} is wrong")

    def agent(self) -> int | None:
        return json.loads(self.output("gridgate agent status --json"))["pid"]

    def settle(self) -> None:
        while self.agent():
            time.sleep(0.5)

    def calls(self, name: str) -> int:
        return (self.home / "calls").read_text().split().count(name)


def job_file(resource: str, count: int, extra: str = "") -> str:
    where = f"universe = grid\ngrid_resource = {resource}\n" if resource else ""
    return f"{where}{JOB}{extra}queue {count}\n"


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
    while bench.output("condor_q -af ProcId"):
        time.sleep(0.5)
    return seconds


def floor_xargs(count: int) -> float:
    bench = Bench()
    seconds = bench.seconds(f"seq 0 {count - 1} | xargs -P16 -n1 sh -c 'exec ./job.sh $0 >out.$0 2>err.$0'")
    bench.check_outputs(count)
    return seconds


def floor_array(count: int) -> float:
    bench = Bench()
    seconds = bench.seconds(
        f"id=$(sbatch --parsable -a 0-{count - 1} -o out.%a -e err.%a --wrap './job.sh $SLURM_ARRAY_TASK_ID')\n"
        'while [ "$(squeue -h -j $id)" ]; do sleep 0.1; done'
    )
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


def row(work: str, mine: float, theirs: float, goal: float, floor: float | None = None, remark: str = "") -> None:
    verdict = "met" if theirs / mine >= goal else "MISSED"
    cells = [work, f"{theirs:.2f} s", f"{floor:.2f} s" if floor else "", f"{mine:.2f} s", f"{theirs / mine:.1f}x"]
    print(f"| {' | '.join(cells)} | {goal:g}x, {verdict} | {remark}", flush=True)


def race(work: str, resource: str, count: int, goal: float, floor: Callable[[int], float] | None, runs: int) -> None:
    """Medians. HTCondor's long runs are made once."""
    results = [ours(resource, count) for _ in range(runs)]
    polls = statistics.median(polls for _, polls in results)
    remark = f"runs {[round(seconds, 2) for seconds, _ in results]}"
    remark += f", {polls / count:.2f} status calls a job" if polls else ""
    bare = statistics.median(floor(count) for _ in range(runs)) if floor else None
    theirs = statistics.median(htcondor(resource, count) for _ in range(runs if count == 1 else 1))
    row(work, statistics.median(seconds for seconds, _ in results), theirs, goal, bare, remark)


def queue() -> None:
    bench, count = Bench(), 20_000
    bench.write("job.sub", job_file("", count, "hold = true\n"))
    row("Submit 20,000 held jobs", bench.seconds("gridgate submit job.sub"), bench.seconds("condor_submit job.sub"), 3)
    columns = "-af ClusterId ProcId JobStatus"
    if {len(bench.output(f"{q} {columns}").splitlines()) for q in ("gridgate q", "condor_q")} != {count}:
        sys.exit("a queue does not hold the jobs that were submitted")
    mine, theirs = (
        statistics.median(bench.seconds(f"{q} {columns}") for _ in range(5)) for q in ("gridgate q", "condor_q")
    )
    row("`q -af` of three attributes on those", mine, theirs, 1)
    bench.output('condor_rm -all; while [ "$(condor_q -af ProcId -limit 1)" ]; do sleep 1; done')


def process_status(pid: int) -> tuple[float, float]:
    """CPU seconds so far, and peak memory in MB."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) * 1024 / 1e6


def scale() -> None:
    """2,000 jobs run from the head of a long queue; then the rest wait behind jobs that fill the pool."""
    for count in (20_000, 200_000):
        bench = Bench()
        sleepers = "executable = /bin/sleep\narguments = 600\nqueue 16\n"
        bench.write("job.sub", f"{JOB}queue 2000\n{sleepers}{JOB}queue {count - 2016}\n")
        bench.output("gridgate agent stop")
        submit = bench.seconds("gridgate submit job.sub 2>/dev/null")
        run = bench.seconds("gridgate agent start; gridgate wait 1.1999")
        time.sleep(2)
        bench.check_outputs(2000)
        pid = bench.agent()
        before = process_status(pid)[0]
        time.sleep(20)
        cpu, peak = process_status(pid)
        one = statistics.median(bench.seconds(f"gridgate q 1.{count - 1}") for _ in range(5))
        print(
            f"{count:,} queued: submit {submit / count * 1e6:.0f} us a job, run {run / 2:.2f} ms a job,"
            f" agent {peak:.0f} MB and {(cpu - before) / 20:.2%} of a core when idle, `q` of one job {one:.2f} s",
            flush=True,
        )
        bench.output(f"gridgate agent stop; gridgate rm {' '.join(f'1.{2000 + n}' for n in range(16))}")
        bench.write("home/config.toml", '[pool]\nstart = "false"\n')
        bench.output("gridgate agent start; gridgate wait 1.2000 1.2015; gridgate agent stop")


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


BENCHMARKS = {
    "local": lambda: race("1,000 local jobs, 16 slots", "", 1000, 15, floor_xargs, 3),
    "slurm": lambda: race("200 jobs to Slurm", "batch slurm", 200, 2, floor_array, 3),
    "arc": lambda: race("100 jobs to ARC", "arc localhost:8443", 100, 1.2, floor_rest, 1),
    "pool": lambda: race("200 jobs to a remote pool", POOL, 200, 1.5, None, 1),
    "one-slurm": lambda: race("One job to Slurm", "batch slurm", 1, 2.5, floor_array, 3),
    "one-arc": lambda: race("One job to ARC", "arc localhost:8443", 1, 2, floor_rest, 3),
    "queue": queue,
    "scale": scale,
    "polite": polite,
    "big-file": big_file,
}

if __name__ == "__main__":
    print("| Work | HTCondor | Floor | gridgate | Faster by | Goal |", flush=True)
    for chosen in sys.argv[1:]:
        BENCHMARKS[chosen]()
