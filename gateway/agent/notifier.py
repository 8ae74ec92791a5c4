"""Starts a process for each message that is due, so that a slow mailer or command holds nothing up."""

import subprocess

from backends.interpreter import python_command
from gateway.store.database import Store

_AT_ONCE = 4


class Notifier:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._processes: list[subprocess.Popen[bytes]] = []

    def send_due(self) -> None:
        """Call outside a transaction. A message is marked before it goes, so a crash never sends it twice."""
        self._processes = [process for process in self._processes if process.poll() is None]
        room, home = _AT_ONCE - len(self._processes), self._store.home
        if not self._store.listeners.due(room):
            return
        with self._store.transaction():
            due = self._store.listeners.due(room)
            for notice in due:
                self._store.listeners.mark_told(notice)
        for cluster, is_over in due:
            words = [str(home.folder), str(home.config_file), str(cluster), "over" if is_over else "held"]
            command = [*python_command(), "-m", "gateway.explain.message", *words]
            self._processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True))
