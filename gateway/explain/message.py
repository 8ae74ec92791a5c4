"""The process that tells a cluster's listener of its end or first hold. What goes wrong is in the agent's log."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from email.message import EmailMessage
from pathlib import Path

from gateway.explain import report, report_text
from gateway.lifecycle.states import JobId
from gateway.operations import notifying
from gateway.store.database import open_store
from gateway.store.home import Home
from gateway.store.listeners import Listener
from translators.text import printable

_TIME_LIMIT = 300
_WORDS = {"succeeded": "has succeeded", "failed": "has ended, with failures", "held": "has a held job"}


def main(folder: str, config_file: str, number: str, occasion: str) -> None:
    cluster = int(number)
    with open_store(Home(Path(folder), Path(config_file))) as store:
        listener, first = store.listeners.get(cluster), store.jobs.get(JobId(cluster, 0))
        if not listener or not first:
            return  # it has been pruned
        event = "held" if occasion == "held" else "succeeded" if store.jobs.has_succeeded(cluster) else "failed"
        name = " ".join(printable(first.ad.text("JobBatchName")).split())
        headline = f"Cluster {cluster}{name and f' ({name})'} {_WORDS[event]}"
        text = f"{headline}.\n\n{report_text.text(report.of(store, [number]))}\n"
    text = text.encode(errors="replace").decode()
    if listener.mail:
        mail = EmailMessage()
        mail["To"], mail["Subject"] = listener.mail, f"gridgate: {text.partition(chr(10))[0]}"
        mail.set_content(text)
        _run([notifying.sendmail(listener) or "sendmail", "-i", listener.mail], bytes(mail), listener, {}, cluster)
    if listener.command:
        variables = {"GRIDGATE_CLUSTER": number, "GRIDGATE_EVENT": event}
        _run(["/bin/sh", "-c", listener.command], text.encode(), listener, variables, cluster)


def _run(command: Sequence[str], data: bytes, listener: Listener, variables: Mapping[str, str], cluster: int) -> None:
    environ = {**os.environ, "PATH": listener.path, **variables}
    folder = listener.folder if os.path.isdir(listener.folder) else Path.home()
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder, env=environ, process_group=0) as process:
            try:
                process.communicate(data, _TIME_LIMIT)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    except (OSError, subprocess.SubprocessError) as error:
        print(printable(f"the message about cluster {cluster} was not delivered: {error}"), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
