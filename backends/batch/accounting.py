"""Waits for a batch system whose accounting tells of a task only some time after it has left the queue."""

import time
from collections.abc import Mapping

from backends.base import RemoteState
from backends.batch.dialect import BatchDialect
from backends.batch.tasks import Task, TaskStatus
from backends.batch.workdirs import Workdirs

_AS_RECORDED = TaskStatus(RemoteState.ENDED, "", "ended")
_NOT_YET = TaskStatus(RemoteState.UNKNOWN, "", "ended; waiting for the site's accounting")


class LateAccounting:
    def __init__(self, dialect: BatchDialect, workdirs: Workdirs) -> None:
        self._dialect = dialect
        self._workdirs = workdirs
        self._missed_at: dict[str, float] = {}

    def statuses(self, gone: Mapping[str, Task]) -> dict[Task, TaskStatus]:
        """For these tokens' tasks, but those that it has given up on.

        Accounting is slow to search, so it is asked only about those whose own record does not tell how they ended.
        """
        records = self._workdirs.records(gone)
        cut_short = {t: task for t, task in gone.items() if not (record := records.get(t)) or record.interrupted}
        statuses = {task: _AS_RECORDED for token, task in gone.items() if token not in cut_short}
        statuses |= self._dialect.history([task for task in cut_short.values() if task.job_id])
        now = time.monotonic()
        for token, task in cut_short.items():
            if task not in statuses and now - self._missed_at.setdefault(token, now) < self._dialect.history_delay:
                statuses[task] = _NOT_YET
        return statuses

    def forget(self, token: str) -> None:
        self._missed_at.pop(token, None)
