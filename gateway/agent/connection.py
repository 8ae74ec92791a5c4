"""An endpoint's backend as the config now describes it, and the threads in which it is called."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable

from backends import registry
from backends.base import Backend, CredentialError, Site, SiteError
from gateway.agent.live_config import LiveConfig
from gateway.agent.pacing import Backoff
from gateway.lifecycle.states import Endpoint
from gateway.sites import refresh
from translators.errors import InputError

_REFRESH_CHECK = 5.0
_HEAD_START = 0.05


class Connection:
    def __init__(self, endpoint: Endpoint, config: LiveConfig, open_backend: Callable[[Site], Backend]) -> None:
        self._endpoint = endpoint
        self._config = config
        self._open = open_backend
        self._generation = -1
        self._tasks: queue.SimpleQueue[tuple[Callable[[], None], threading.Event] | None] = queue.SimpleQueue()
        self._threads = 0
        self._refreshing = threading.Lock()
        self._refresh = Backoff()
        self._refresh_failure = ""
        self.site = Site(endpoint.site, endpoint.resource, {}, registry.kind_of(endpoint.resource))
        self.backend: Backend | None = None
        self.problem: InputError | None = None  # why there is no backend

    def update(self, *, in_use: bool) -> bool:
        """Follow the config. A backend is replaced only between calls. True if anything changed."""
        if self._generation == self._config.generation:
            return False
        try:
            site = self._config.config.site_for(self._endpoint.resource, self._endpoint.site)
            if site != self.site or not self.backend:
                if in_use:
                    return False
                self._drop_backend()
                self.site = site
                self.backend = self._open(site)
            self.problem = None
        except InputError as error:
            self.problem = None if self.backend else error
            logging.error("%s: %s", self._endpoint.site, error)
        self._generation = self._config.generation
        return True

    @property
    def outdated(self) -> bool:
        return self._generation != self._config.generation

    def run(self, task: Callable[[], None], running: int, *, is_short: bool) -> None:
        """`running` counts the tasks under way, this one included; each gets a thread, if there is one."""
        while self._threads < running and _start_thread(self._work):
            self._threads += 1
        if not self._threads:
            task()
            return
        self._tasks.put((task, done := threading.Event()))
        if is_short:  # threads that vie for the interpreter take half as long again
            done.wait(_HEAD_START)

    def keep_credential_fresh(self, now: float) -> float:
        """Gives the time at which to be asked again."""
        command = self.site.settings.get("refresh_command")
        if not command:
            return math.inf
        is_due = now >= self._refresh.until and self._refreshing.acquire(blocking=False)
        if is_due and not _start_thread(lambda: self._run_refresh(command)):
            self._refreshing.release()
        return max(self._refresh.until, now + 1)

    def explained(self, trouble: SiteError) -> SiteError:
        if isinstance(trouble, CredentialError) and self._refresh_failure:
            return CredentialError(f"{trouble} Also, {self._refresh_failure}.")
        return trouble

    def close(self) -> None:
        for _ in range(self._threads):
            self._tasks.put(None)
        self._drop_backend()

    def _run_refresh(self, command: str) -> None:
        try:
            if refresh.is_due(self.site.kind.credential_files(self._endpoint.login), time.time()):
                self._refresh.fail(time.monotonic())  # until the file proves to be fresh
                refresh.run(command, self.site.name)
                self._refresh_failure = ""
            else:
                self._refresh = Backoff()
                self._refresh.until = time.monotonic() + _REFRESH_CHECK
        except CredentialError as error:
            self._refresh_failure = str(error)
            logging.warning("%s", error)
        finally:
            self._refreshing.release()

    def _drop_backend(self) -> None:
        backend, self.backend = self.backend, None
        if backend:
            backend.close()

    def _work(self) -> None:
        for task, done in iter(self._tasks.get, None):
            task()
            done.set()


def _start_thread(work: Callable[[], None]) -> bool:
    """False at the user's limit on processes."""
    try:
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError:
        return False
    return True
