"""The agent's main thread. It alone uses the store; calls to sites run in threads and report back here."""

import logging
import math
import os
import queue
import signal
import time
from collections.abc import Callable
from typing import IO

from gateway.agent.calls import Answer
from gateway.agent.clock import Clock
from gateway.agent.dispatch import Dispatcher
from gateway.agent.installation import Installation
from gateway.agent.live_config import LiveConfig
from gateway.agent.notifier import Notifier
from gateway.agent.periodic import PolicyWatch
from gateway.agent.polling import Budgets
from gateway.agent.postponed import Postponed
from gateway.agent.site_worker import SiteWorker
from gateway.lifecycle.states import Phase
from gateway.store import agent_failures, agent_lock, userlog
from gateway.store.database import Store
from gateway.store.wake_calls import WakeCalls

_LINGER = 5  # seconds of idleness before leaving, so that a run of commands shares one agent
_SOUND_AFTER = 10  # seconds of work after which earlier failures no longer count
_TIDY_EVERY = 60


class Agent:
    def __init__(self, store: Store, installation: Installation, lock: IO[str]) -> None:
        self._lock = lock
        self._sound_at = time.monotonic() + _SOUND_AFTER
        self._store = store
        self._installation = installation
        self._config = LiveConfig(store.home)
        self._budgets = Budgets(store)
        self._workers: dict[int, SiteWorker] = {}
        self._postponed = Postponed()
        self._dispatcher = Dispatcher(store, self._config, self._worker, self._postponed)
        self._policies = PolicyWatch(store)
        self._clock = Clock(store)
        self._notifier = Notifier(store)
        self._answers: queue.SimpleQueue[tuple[SiteWorker, Answer | None]] = queue.SimpleQueue()
        self._answered = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._stopping = False
        self._tidy_at = time.monotonic() + _TIDY_EVERY
        self._complaints: set[str] = set()

    def run(self, *, stay: bool) -> bool:
        """True if it ended for want of work, False if it was told to."""
        calls = WakeCalls(agent_lock.wake_pipe(self._store.home))
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, self._stop)
        try:
            self._serve(calls, stay)
        finally:
            calls.close()
            for worker in self._workers.values():
                worker.close()
        agent_failures.clear(self._store.home)
        return not self._stopping

    def _serve(self, calls: WakeCalls, stay: bool) -> None:
        for endpoint in self._store.attempts.open_endpoints():
            self._worker(endpoint)
        store_changed, beat_at, busy_at = True, 0.0, time.monotonic()
        while not self._stopping:
            now = time.monotonic()
            if now >= beat_at:
                beat_at = now + agent_lock.HEARTBEAT
                self._housekeeping(now)
                if self._stopping:
                    return
                if stay or self._store.has_work() or any(worker.busy for worker in self._workers.values()):
                    busy_at = now
                elif now - busy_at > _LINGER and not store_changed:
                    self._store.spool.tidy()
                    return
                store_changed |= self._config.reload()
            if store_changed:
                busy_at = now
                self._config.reload()
            self._turn(store_changed)
            due = min(
                beat_at, self._policies.due, self._dispatcher.due, *(worker.due for worker in self._workers.values())
            )
            store_changed = calls.wait(self._answered, max(0, due - time.monotonic()))

    def _turn(self, store_changed: bool) -> None:
        """Store the sites' answers and decide what comes next, in one transaction; then make the calls."""
        now = time.monotonic()
        for worker in self._workers.values() if store_changed else ():
            worker.health.try_soon()
        answers = [self._answers.get() for _ in range(self._answers.qsize())]
        self._clock.follow_steps()
        store_changed |= self._policies.judge(now)
        due = store_changed or self._dispatcher.due <= now
        if not (answers or due or any(worker.due <= now for worker in self._workers.values())):
            return
        for worker, answer in answers:
            if answer:
                worker.foresee(answer)
        durable = any(answer and answer.call.must_last and not worker.endpoint.is_local for worker, answer in answers)
        with self._store.turn(durable=durable):
            for worker, answer in answers:
                worker.store_answer(answer)
            self._policies.apply()
            for worker in self._workers.values() if store_changed else ():
                worker.due = 0
            if due or answers:
                self._dispatcher.dispatch()
            self._pass_changes_to_workers()
            calls = [call for worker in self._workers.values() if worker.due <= now for call in worker.plan()]
            self._pass_changes_to_workers()
            self._installation.check()  # what failed for want of our own files must not be stored
        self._flush_logs()
        for call in calls:
            call()
        self._postponed.catch_up()

    def _pass_changes_to_workers(self) -> None:
        for job, attempt in self._store.attempts.take_changed():
            self._worker(attempt.endpoint.id).note(job, attempt)
            if attempt.phase is Phase.STARTED and not attempt.running:
                self._dispatcher.job_waits_at_site()

    def _worker(self, endpoint: int) -> SiteWorker:
        if endpoint not in self._workers:
            self._workers[endpoint] = SiteWorker(
                self._store,
                self._store.endpoints.get(endpoint),
                self._config,
                self._budgets,
                self._postponed,
                self._post(endpoint),
            )
        return self._workers[endpoint]

    def _post(self, endpoint: int) -> Callable[[Answer | None], None]:
        def post(answer: Answer | None) -> None:
            self._answers.put((self._workers[endpoint], answer))
            os.eventfd_write(self._answered, 1)

        return post

    def _housekeeping(self, now: float) -> None:
        if not self._store.home.database.exists():
            logging.error("the store is gone")
            self._stopping = True
            return
        if not agent_lock.is_still_locked(self._store.home, self._lock):
            logging.error("the gateway was taken over")
            self._stopping = True
            return
        self._installation.check()
        self._store.home.lease()
        if now >= self._sound_at:
            self._sound_at = math.inf
            agent_failures.clear(self._store.home)
        self._flush_logs()
        self._notifier.send_due()
        if now >= self._tidy_at:
            self._tidy_at = now + _TIDY_EVERY
            self._store.spool.tidy()

    def _flush_logs(self) -> None:
        for problem in userlog.flush(self._store):
            if problem not in self._complaints:
                self._complaints.add(problem)
                logging.warning("%s", problem)

    def _stop(self, *_: object) -> None:
        self._stopping = True
        os.eventfd_write(self._answered, 1)
