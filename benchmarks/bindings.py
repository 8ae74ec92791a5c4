"""The Python bindings on gridgate and on the real schedd, with 10,000 jobs in the queue."""

import os
import shutil
import sys

from benchmarks.bench import RUNS, Bench, spread

# It prints the median milliseconds of a submit of one job, and of a query for one.
CLIENT = """
import statistics, time, htcondor2
def median(call):
    seconds = []
    for number in range(200):
        began = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000
def query(number):
    (ad,) = schedd.query(f"ClusterId == {clusters[number]} && ProcId == 0", ["JobStatus", "ExitCode"])
schedd, clusters = htcondor2.Schedd(), []
job = htcondor2.Submit({"executable": "job.sh", "output": "out", "log": "log", "requirements": "false"})
job["+Bench"] = "true"
schedd.submit(job, count=10_000)
print(median(lambda number: clusters.append(schedd.submit(job).cluster())), median(query))
schedd.act(htcondor2.JobAction.Remove, "Bench")
while schedd.query("Bench", ["ProcId"], limit=1):
    time.sleep(1)
"""


def _figures(real: bool) -> list[float]:
    bench = Bench()
    bench.write("client.py", CLIENT)
    (bench.folder / "tokens").mkdir()
    shutil.copy(os.environ["POOL_TOKEN"], bench.folder / "tokens")
    login = "export _CONDOR_SEC_TOKEN_DIRECTORY=$PWD/tokens _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS"
    setup = login if real else 'eval "$(gridgate shims bin --env)"'
    return list(
        map(
            float,
            bench.output(f"{setup}; {sys.executable} -W ignore client.py; gridgate agent stop >/dev/null").split(),
        )
    )


def beside_the_schedd() -> None:
    for name, real in (("gridgate", False), ("HTCondor", True)):
        submits, queries = zip(*(_figures(real) for _ in range(RUNS)), strict=True)
        print(f"The bindings on {name}: a submit {spread(submits, 1)} ms, a query {spread(queries, 1)} ms", flush=True)
