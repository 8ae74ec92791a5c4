"""What a job costs in a queue of each shape, and in one ten times as large."""

import contextlib
import functools
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.bench import JOB, RUNS, Bench, process_status, spread
from gateway import Gateway

Cost = tuple[float, float]  # CPU seconds, and the agent's peak memory in MB
TRUE = "executable = /bin/true\n"
_WAVES = 10


def stopped() -> Bench:
    bench = Bench()
    bench.write("home/config.toml", '[pool]\ncpus = 16\nmemory = "1TB"\n')
    bench.output("gridgate agent stop")
    return bench


def submit(bench: Bench, text: str, flags: str = "") -> float:
    """Gives the command's CPU seconds."""
    bench.write("job.sub", text)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    bench.output(f"gridgate submit job.sub {flags} 2>/dev/null")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run_all(bench: Bench) -> Cost:
    bench.output("gridgate agent start; gridgate wait -wait 900")
    cost = process_status(bench.agent())
    bench.output("gridgate agent stop")
    return cost


def different_requests(count: int) -> Cost:
    submit(bench := stopped(), f"{TRUE}request_memory = 100 + $(Process)\nqueue {count}\n")
    return run_all(bench)


def in_clusters(count: int, **commands: str | bool) -> Bench:
    bench = stopped()
    with contextlib.chdir(bench.folder):
        gateway = Gateway(bench.home)
        for number in range(count):
            gateway.submit(commands={"executable": "/bin/true", "arguments": str(number), **commands})
    return bench


def removal(count: int) -> Cost:
    """Scaled to the size, like the other shapes' totals."""
    gateway, began = Gateway(in_clusters(count).home), time.process_time()
    for cluster in (removed := range(1, min(count, 50) + 1)):
        gateway.remove(cluster)
    return (time.process_time() - began) / len(removed) * count * (count > 1), 0


def with_paper_site() -> Bench:
    bench = stopped()
    (bench.folder / "paper-1.dist-info").mkdir()
    bench.write("paper-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: paper\nVersion: 1\n")
    bench.write("paper-1.dist-info/entry_points.txt", "[gridgate.backends]\npaper = benchmarks.paper_site:PaperSite\n")
    bench.env["PYTHONPATH"] = f"{bench.folder}:{Path(__file__).parents[1]}"
    return bench


def at_paper_site(count: int, files: int = 0, *, pack: bool = False) -> Cost:
    """All are in flight together, and then end in waves."""
    bench = with_paper_site()
    (bench.folder / "inputs").mkdir()
    for number in range(files):
        bench.write(f"inputs/{number}", "")
    ended = bench.write("ended", "0")
    submit(
        bench, f"grid_resource = paper {ended}\n{TRUE}transfer_input_files = inputs\nqueue {count}\n", "--pack" * pack
    )
    bench.output("gridgate agent start")
    while bench.output(f"gridgate q 1.{count - 1} -af GridJobStatus") == "undefined\n":
        time.sleep(0.5)
    for last in sorted({count * wave // _WAVES for wave in range(1, _WAVES + 1)} - {0}):
        ended.write_text(str(last))
        bench.output(f"gridgate wait -wait 900 1.{last - 1}")
    return run_all(bench)


def queue_statements(count: int) -> Cost:
    statements = (f"v{number} = {number}\narguments = $(v{number})\nqueue\n" for number in range(count))
    return submit(stopped(), TRUE + "".join(statements)), 0


SHAPES: dict[str, tuple[int, Callable[[int], Cost]]] = {
    "A different request for each job": (400, different_requests),
    "One-job clusters": (200, lambda count: run_all(in_clusters(count))),
    "Brokered one-job clusters": (200, lambda count: run_all(in_clusters(count, grid_resource="auto local"))),
    "Jobs in flight at a site": (1000, at_paper_site),
    "Jobs that share a folder of 2,000 files": (50, functools.partial(at_paper_site, files=2000)),
    "A `queue` statement and a macro for each job": (300, queue_statements),
    "`rm` beside one-job clusters": (100, removal),
}


def shapes() -> None:
    """The cost of a queue of one job is taken off, since starting up would flatter the larger size."""
    for name, (size, cost) in SHAPES.items():
        start_up, cells, middles = cost(1)[0], [], []
        for count in (size, 10 * size):
            runs = [cost(count) for _ in range(RUNS)]
            each = [(seconds - start_up) * 1000 / count for seconds, _ in runs]
            middles.append(statistics.median(each))
            cells.append(f"{count:,}: {spread(each)} ms a job, {max(peak for _, peak in runs):.0f} MB")
        print(f"{name}: {'; '.join(cells)}; {middles[1] / middles[0]:.2f} times", flush=True)


def packed() -> None:
    for count in (10_000, 100_000):
        seconds, peak = at_paper_site(count, pack=True)
        print(f"{count:,} packed jobs in flight: {seconds * 1000 / count:.2f} ms a job, {peak:.0f} MB", flush=True)


def report(count: int = 100_000) -> None:
    """One job in ten fails, with a stderr file of its own."""
    bench = with_paper_site()
    for number in range(0, count, 10):
        bench.write(f"err.{number}", f"ValueError: bad sample {number}\n")
    lines = f"grid_resource = paper {bench.write('ended', str(count))}\nerror = err.$(Process)\n+FailEvery = 10"
    submit(bench, f"{TRUE}{lines}\nqueue {count}\n")
    run_all(bench)
    assert f"{count // 10:,}  exited with code 1" in bench.output("gridgate report 1")
    for flags in ("", " --json"):
        seconds = [bench.seconds(f"gridgate report 1{flags} >/dev/null") for _ in range(RUNS)]
        print(f"`report{flags}` of {count:,} jobs: {spread(seconds)} s", flush=True)


def one_program() -> None:
    program = Bench().write("program", "#!/bin/sh\n" + "#" * 1_000_000)
    spool = in_clusters(1000, executable=str(program)).home / "spool"
    size = sum(file.stat().st_size for file in spool.rglob("*") if file.is_file())
    print(f"A program of 1 MB in 1,000 clusters: {size / 1e6:.1f} MB in the spool", flush=True)


def policy_delay() -> None:
    delays = []
    for _ in range(RUNS):
        bench = stopped()
        policy = "periodic_remove = JobStatus == 2 && time() - EnteredCurrentStatus >= 5\n"
        submit(bench, f"executable = /bin/sleep\narguments = 60\nrequest_cpus = 16\n{policy}queue 100001\n")
        bench.output("gridgate agent start; gridgate wait -wait 900 1.0")
        ended = time.time()
        delays.append(ended - 5 - int(bench.output("gridgate history 1.0 -af JobCurrentStartDate")))
        bench.end_jobs("1.1")
    print(f"A running job's policy among 100,000 idle ones fires {spread(delays, 1)} s after it is true", flush=True)


def long_queue() -> None:
    """2,000 jobs run from the head of the queue; then the rest wait behind one that fills the pool."""
    for waiting in (0, 1_000_000):
        bench = stopped()
        blocker = "executable = /bin/sleep\narguments = 600\nrequest_cpus = 16\nqueue\n"
        submit(bench, f"{JOB}queue 2000\n{blocker}")
        submitted = waiting and submit(bench, f"{JOB}queue {waiting}\n")
        run = bench.seconds("gridgate agent start; gridgate wait 1.1999")
        time.sleep(2)
        bench.check_outputs(2000)
        pid = bench.agent()
        before = process_status(pid)[0]
        time.sleep(20)
        idle = (process_status(pid)[0] - before) / 20
        bench.write("one.sub", f"{JOB}queue\n")
        verbs = "submit one.sub", f"q {3 if waiting else 2}.0"
        one, listed = ([bench.seconds(f"gridgate {verb}") for _ in range(RUNS)] for verb in verbs)
        print(
            f"{waiting:,} waiting: submitted in {submitted:.1f} s; {run / 2:.2f} ms a job run; agent"
            f" {process_status(pid)[1]:.0f} MB, and {idle:.2%} of a core when idle; one job's submit {spread(one)} s,"
            f" and its `q` {spread(listed)} s",
            flush=True,
        )
        bench.end_jobs("1.2000")
