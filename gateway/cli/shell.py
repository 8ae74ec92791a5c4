"""A shell beside a running job, for `gridgate ssh-to-job` and `gridgate submit -interactive`."""

import signal
import sys
from typing import TYPE_CHECKING

from gateway import Gateway, Status
from gateway.cli import printing
from translators.classad.universes import image_of

if TYPE_CHECKING:
    from gateway.api.front_end import AttachedJob


def run_interactive(gate: Gateway, cluster: int) -> int:
    """Open the shell of an interactive job, then wait for its outputs. If no shell is opened, remove the job."""
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if gate.agent().stopped:
        gate.start_agent()
    with gate._front.attach(str(cluster)) as job:
        try:
            print(f"Waiting for job {job.id} to start. Ctrl-C removes it.", file=sys.stderr, flush=True)
            job.await_start()
            status = enter(job, "", own_session=True)
        except BaseException:
            gate.remove(cluster, reason="its interactive session was given up")
            raise
        job.await_end()
    if job.status is Status.HELD:
        print(printing.one_line(f"Job {job.id} is held: {job.ad.text('HoldReason')}"), file=sys.stderr)
    return status


def enter(job: "AttachedJob", command: str, own_session: bool = False) -> int:
    """Run a shell, or a command line, in the job's folder. Return its exit status."""
    if job.is_running and (image := image_of(job.ad)):
        printing.warn(f"this shell is outside the job's image, {image}")
    sys.stdout.flush()
    return job.enter(command, terminal=sys.stdin.isatty() and sys.stdout.isatty(), own_session=own_session)
