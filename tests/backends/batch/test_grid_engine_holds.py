"""A hold that comes between two of a poll's calls, which the real site can't be made to time."""

import pytest

from backends import registry
from backends.base import RemoteState
from backends.batch.sge.backend import SgeCommands


def listing(states):
    rows = (
        f"<job_list><JB_job_number>{number}</JB_job_number><JB_name>job.{number:024x}</JB_name>"
        f"<state>{state}</state></job_list>"
        for number, state in states.items()
    )
    return f"<job_info>{''.join(rows)}</job_info>"


@pytest.mark.parametrize("hold", ["hu", "ho", "hs"])
@pytest.mark.parametrize(("before", "expected"), [("qw", RemoteState.STUCK), ("r", RemoteState.RUNNING)])
def test_a_job_that_is_held_during_a_poll_has_its_later_state(monkeypatch, hold, before, expected):
    def qstat(command):
        if " -s " not in command:
            return listing({1: before, 2: "hqw"})
        return listing({1: f"h{before}"} if command.endswith(hold) else {})

    dialect = SgeCommands(registry.site("batch sge"), {}, "0" * 8)
    monkeypatch.setattr(dialect, "output_of", qstat)
    statuses = {task.job_id: (status.state, status.name) for task, status in dialect.queue("").items()}
    assert statuses == {"1": (expected, f"h{before}"), "2": (RemoteState.QUEUED, "hqw")}
