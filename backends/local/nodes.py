"""A parallel job inside a starter. Its nodes are one process tree, so they are watched and stopped as one."""

import os
from contextlib import suppress

from backends.local import layout
from backends.local.run import Run
from backends.local.sandbox import Sandbox, failed, write_file


class ParallelRun(Run):
    def _prepare(self) -> None:
        """All that can fail for one node alone is done before any starts."""
        spool = layout.spool(self._plan.sandbox)
        try:
            os.makedirs(spool, 0o700)
        except OSError as error:
            raise failed("inputs", spool, error) from None
        for node in self._nodes:
            node.fill()
            node.empty_streams()

    def _execute(self, started: float) -> list[str]:
        for node in self._nodes:
            node.spawn(append=True)
        if not (reason := self._watch(started)):
            self._wait_while(lambda: bool(self._running()), self._plan.linger or 0)
        if stopped := self._running():
            self._stop(reason)
        for node in self._nodes[1:]:
            lines = ("interrupted=TERM" if node in stopped else node.ending, "waiter=starter", "end\n")
            self._write_when_possible(node.plan.sandbox + layout.RECORD, "\n".join(lines).encode())
        return [reason]

    def _has_ended(self) -> bool:
        return not self._running() if self._plan.linger is None else super()._has_ended()

    def _on_ending(self, node: Sandbox, line: str) -> None:
        """sshd.sh looks for this file, so that no node waits for one that is gone."""
        super()._on_ending(node, line)
        with suppress(OSError):
            write_file(f"{layout.spool(self._plan.sandbox)}/.ended-{self._nodes.index(node)}", b"")

    def _running(self) -> list[Sandbox]:
        return [node for node in self._nodes if not node.ending]
