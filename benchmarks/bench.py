"""What the benchmarks share: a fresh gateway, and how a figure is given."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

RUNS = 3
GRIDGATE = str(Path(sys.executable).with_name("gridgate"))
JOB = "executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nerror = err.$(Process)\nlog = log\n"
SANDBOX = "should_transfer_files = YES\n"
POOL = f"condor {os.environ['CONDOR_SCHEDD']} {os.environ['CONDOR_POOL']}"
# We poll each second, as the tuned gridmanager does. With 1,000 jobs at once, the test CE loses track of half.
CONFIG = f"""[pool]
cpus = 16
[sites]
pool = {{ resource = "{POOL}", min_poll = 1, token_file = "{os.environ["POOL_TOKEN"]}" }}
slurm = {{ resource = "batch slurm", min_poll = 1 }}
arc = {{ resource = "arc localhost:8443", min_poll = 1, max_jobs = 100 }}
"""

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

    def end_jobs(self, running: str) -> None:
        """Remove the job that runs, and let no other start."""
        self.output("gridgate agent stop")
        self.write("home/config.toml", '[pool]\nstart = "false"\n')
        self.output(f"gridgate rm {running}; gridgate agent start; gridgate wait {running}; gridgate agent stop")

    def calls(self, name: str) -> int:
        return (self.home / "calls").read_text().split().count(name)


def process_status(pid: int) -> tuple[float, float]:
    """CPU seconds so far, and peak memory in MB."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) * 1024 / 1e6


def spread(figures: Iterable[float], digits: int = 2) -> str:
    """The median, then the least and the most."""
    runs = sorted(figures)
    return f"{statistics.median(runs):.{digits}f}" + f" ({runs[0]:.{digits}f}-{runs[-1]:.{digits}f})" * (len(runs) > 1)
