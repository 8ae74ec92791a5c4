"""The processes that run jobs, and outlive the agent.

One fork server forks a starter for each socket that it is sent. A starter takes one job at a time from its socket: a
Plan for each node, with the attempt's locked record. It answers with one byte when the job has ended. Both exit once
the agent is gone.
"""

import marshal
import os
import signal
import socket
import time

from backends.local import processes
from backends.local.checkpointing import CheckpointingRun
from backends.local.nodes import ParallelRun
from backends.local.plan import Plan
from backends.local.run import AWAITED, Run
from backends.local.sandbox import IGNORED_BY_PYTHON

LENGTH_BYTES = 8
READY = b"."
_FORK_PAUSE = 0.5


def main() -> None:
    agent = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, *IGNORED_BY_PYTHON}:
        signal.signal(number, signal.SIG_DFL)  # what the agent ignores, its jobs must not
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    agent.sendall(READY)
    while descriptors := socket.recv_fds(agent, 1, 1)[1]:
        if _fork() == 0:
            try:
                agent.close()
                _serve(socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        os.close(descriptors[0])


def _fork() -> int:
    """At the user's limit on processes it waits, since the socket may already hold a job."""
    while True:
        try:
            return os.fork()
        except BlockingIOError:
            time.sleep(_FORK_PAUSE)


def _serve(agent: socket.socket) -> None:
    agent.set_inheritable(False)
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    adopts = False
    while True:
        header, descriptors, _, _ = socket.recv_fds(agent, LENGTH_BYTES, 1)
        if not descriptors:
            return
        os.set_inheritable(descriptors[0], False)
        size = int.from_bytes(header)
        body = b""
        while len(body) < size:
            if not (part := agent.recv(size - len(body), socket.MSG_WAITALL)):
                return
            body += part
        plans = [Plan(*values) for values in marshal.loads(body)]
        if adopts != plans[0].keeps_orphans:
            processes.adopt_orphans(adopts := plans[0].keeps_orphans)
        kind = ParallelRun if plans[0].parallel else CheckpointingRun if plans[0].checkpoint else Run
        reusable = kind(plans, descriptors[0]).run()
        os.close(descriptors[0])
        os.chdir("/")
        if not reusable:
            return
        agent.sendall(READY)
