"""A user at a shell, with a gateway and a working folder of their own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from gateway.store import agent_lock
from gateway.store.home import Home
from tests.support.waiting import eventually

GRIDGATE = str(Path(sys.executable).with_name("gridgate"))
_STATE = ("-af:jl", "JobStatus", "NumJobStarts", "GridJobStatus", "HoldReason", "GridgateWaitReason")


class User:
    program = GRIDGATE

    def __init__(self, base, config="", env=None):
        self.home = Path(base) / "home"
        self.folder = Path(base) / "work"
        self.folder.mkdir(parents=True)
        self.home.mkdir(mode=0o700)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(base), "LANG": "C.UTF-8", "GRIDGATE_HOME": str(self.home)}
        self.env |= env or {}
        self.configure(config)

    def configure(self, config):
        self.write(self.home / "config.toml", config)

    def write(self, name, text="", mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        path.chmod(mode)
        return path

    def script(self, name, body):
        return self.write(name, "#!/bin/sh\n" + textwrap.dedent(body).strip("\n") + "\n", 0o755)

    def read(self, name):
        return (self.folder / name).read_text()

    def command(self, *words):
        return self.as_user([self.program, *map(str, words)], self.env)

    def as_user(self, command, env):
        return command

    def start(self, *words, cwd=".", **options):
        return subprocess.Popen(self.command(*words), cwd=self.folder / cwd, env=self.env, text=True, **options)

    def run(self, *words, cwd=".", status=0, input="", timeout=280):
        """`status=None` accepts any exit status. A traceback is never accepted."""
        done = subprocess.run(
            self.command(*words),
            cwd=self.folder / cwd,
            env=self.env,
            input=input,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"{words}: {done.returncode}\n{done.stdout}{done.stderr}{self.log}"
        return done

    def submit(self, text, *flags, cwd="."):
        """The cluster's number."""
        self.write(Path(cwd) / "job.sub", text)
        return int(self.run("submit", "-terse", "job.sub", *flags, cwd=cwd).stdout.partition(".")[0])

    def wait(self, *ids, seconds=240):
        done = self.run("wait", "-wait", seconds, *ids, status=None)
        assert not done.returncode, f"{done.stdout}{done.stderr}{self.run('q', *_STATE).stdout}{self.log}"

    def jobs(self, *ids):
        """The ads of the queue and the history, by job id."""
        ads = [ad for verb in ("q", "history") for ad in json.loads(self.run(verb, "-json", *ids).stdout)]
        ordered = sorted(ads, key=lambda ad: (ad["ClusterId"], ad["ProcId"]))
        return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ordered}

    def job(self, job):
        """The ad of a job, or of a cluster's first."""
        return next(iter(self.jobs(job).values()))

    def await_job(self, job, timeout=120, **attributes):
        def reached():
            ad = self.job(job)
            return all(ad.get(name) == value for name, value in attributes.items()) and ad

        return eventually(reached, timeout, pause=0.2)

    def events(self, log):
        """The codes in a user log, in order, without the updates of memory use."""
        return [int(block[:3]) for block in self.read(log).split("\n...\n") if block and block[:3] != "006"]

    @property
    def log(self):
        file = self.home / "agent.log"
        return file.read_text(errors="replace") if file.exists() else ""

    @property
    def agent_pid(self):
        return agent_lock.running_pid(Home.find(self.home))

    def kill_agent(self):
        """Whether there was one."""
        if pid := self.agent_pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            eventually(lambda: self.agent_pid != pid, pause=0.005)
        return bool(pid)

    def await_idle(self, timeout=120):
        """Until the agent has cleaned up and left."""
        eventually(lambda: not self.agent_pid, timeout, pause=0.2)

    def close(self):
        """Leave no job and no agent behind."""
        if self.agent_pid:
            if self.run("rm", "-all", status=None).stdout:
                self.run("wait", "-wait", 30, status=None)
            self.kill_agent()
        assert "Traceback" not in self.log, self.log
