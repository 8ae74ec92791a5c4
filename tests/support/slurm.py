"""Stand-ins for Slurm's commands, for what the real site can't be made to show, and jobs for the Slurm tests."""

import os
import re
import subprocess
from pathlib import Path

from backends.base import Site
from backends.batch.slurm.backend import SlurmBackend
from tests.support.attempts import new_context
from translators.job import Job


def script_job(iwd, body, proc=0, **fields):
    """A job whose executable is a shell script, with its streams in `out.PROC` and `err.PROC`."""
    iwd.mkdir(parents=True, exist_ok=True)
    program = iwd / f"job{proc}.sh"
    program.write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o755)
    streams = {"stdout": f"out.{proc}", "stderr": f"err.{proc}"}
    return Job(executable=program.name, iwd=str(iwd), proc=proc, **streams | fields)


def files_in(folder):
    """What is there besides folders and markers."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path for path in paths if path.parent.name != "marks"]


def counting_commands(folder, real):
    """A folder for `slurm_bin`, whose commands note each call in `folder/calls` and run those in `real`."""
    (folder / "bin").mkdir(parents=True)
    (folder / "calls").touch()
    for path in (folder / "calls", folder):
        path.chmod(0o777)
    for name in ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "sacct"):
        (folder / "bin" / name).write_text(f'#!/bin/sh\necho {name} >>{folder}/calls\nexec {real}/{name} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return str(folder / "bin"), lambda name: (folder / "calls").read_text().split().count(name)


class FakeSlurm:
    """sbatch queues scripts from number 42 on, and a job runs only when the test says so."""

    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "bin"
        self.workdir = folder / "work 100%j"
        self.bin.mkdir(parents=True)
        self.context = new_context(folder / "state")
        self._states = {}
        self.answer_submits('echo "$n"')
        self.command("squeue", f"cat '{folder}/queue'")
        self.command("scancel", ":")
        self.command("scontrol", "echo 'MaxArraySize            = 1001'")
        self.command("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
        self.command("sinfo", "echo 'main*|up|infinite|1|4|4000|(null)|(null)|0/4/0/4|node1'")
        self.list_jobs()

    def backend(self, resource="slurm", **settings):
        settings = {"workdir": str(self.workdir), "slurm_bin": str(self.bin)} | settings
        return SlurmBackend(Site("hpc", resource, settings), {}, self.context)

    def command(self, name, body):
        (self.bin / name).write_text(f"#!/bin/sh\necho \"{name} $*\" >>'{self.folder}/calls'\n{body}\n")
        (self.bin / name).chmod(0o755)

    def answer_submits(self, answer):
        queue = f"cd '{self.folder}'; n=42; while [ -e $n.job ]; do n=$((n + 1)); done; cat >$n.job"
        self.command("sbatch", f"{queue}\n{answer}")

    def calls(self, name):
        lines = (self.folder / "calls").read_text().splitlines()
        return [line for line in lines if line.startswith(f"{name} ") and " -v " not in line]

    def script(self, slurm_id):
        return self.folder / f"{slurm_id.partition('_')[0]}.job"

    def name(self, slurm_id):
        return re.search(r"--job-name=(.*)", self.script(slurm_id).read_text())[1]

    def list_jobs(self, others=""):
        rows = (f"{slurm_id}|{state}|{self.name(slurm_id)}\n" for slurm_id, state in self._states.items())
        (self.folder / "queue").write_text("".join(rows) + others)

    def set(self, slurm_id, state, reason="None"):
        self._states[slurm_id] = f"{state}|{reason}"
        self.list_jobs()

    def forget(self, others=""):
        self._states.clear()
        self.list_jobs(others)

    def run(self, slurm_id, last_words=""):
        number, _, element = slurm_id.partition("_")
        variables = {"PATH": os.defpath, "SLURM_JOB_ID": number + element}
        variables |= {"SLURM_ARRAY_JOB_ID": number, "SLURM_ARRAY_TASK_ID": element}
        slot = self.name(slurm_id)[-24:] + (f"_{element}" if element else "")
        with open(self.workdir / self.context.gateway_id / "logs" / slot, "a") as log:
            done = subprocess.run(["sh", self.script(slurm_id)], env=variables, stdout=log, stderr=log)
            log.write(last_words)
        self.set(slurm_id, "FAILED" if done.returncode else "COMPLETED")
