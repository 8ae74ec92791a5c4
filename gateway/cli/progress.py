"""Live progress: a bar on a terminal, and plain lines in a file or pipe."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gateway import Gateway, Progress
from gateway.cli.printing import one_line

_LINE_EVERY = 2.0


def follow(gate: Gateway, cluster: int, going_on: str) -> None:
    """Show progress until the jobs of a cluster that was just submitted have ended, or are held for good."""
    if gate.agent().stopped:
        gate.start_agent()
    try:
        rejoin(gate, [str(cluster)], None)
    except KeyboardInterrupt:
        cures = f"`gridgate wait --check {cluster}` waits again, and `gridgate rm {cluster}` removes the jobs"
        print(f"\n{going_on}. {cures}.", file=sys.stderr)
        raise


def rejoin(gate: Gateway, ids: Sequence[str], timeout: float | None) -> None:
    with gate._front.queue() as queue, _live() as show:
        queue.wait(ids, until_held=True, timeout=timeout, progress=show)


@contextmanager
def _live() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.TextColumn("{task.description}"), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        task, print_notes = bar.add_task("", total=None), Notes()

        def show(state: Progress) -> None:
            print_notes(state.notes)
            total = state.done + state.idle + state.running + state.held
            bar.update(task, total=total, completed=state.done, description=_counts(state))

        yield show


class Notes:
    """Prints each reason for waiting once."""

    def __init__(self) -> None:
        self._printed: tuple[str, ...] = ()

    def __call__(self, notes: Sequence[str]) -> None:
        for note in notes:
            if note not in self._printed:
                print(one_line(note), file=sys.stderr)
        self._printed = tuple(notes)


class _Lines:
    def __init__(self) -> None:
        self._notes = Notes()
        self._last = ""
        self._printed_at = 0.0

    def __call__(self, state: Progress) -> None:
        self._notes(state.notes)
        line, over = _counts(state), not (state.idle or state.running)
        if line != self._last and (over or time.monotonic() - self._printed_at > _LINE_EVERY):
            self._last, self._printed_at = line, time.monotonic()
            print(line, file=sys.stderr)


def _counts(state: Progress) -> str:
    return f"{state.done} done, {state.running} running, {state.idle} idle, {state.held} held"
