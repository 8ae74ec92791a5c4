"""The config as the agent sees it: read again whenever one of its files changes."""

import logging
import math
import os

from gateway.sites import config
from gateway.store.home import Home
from translators.errors import InputError


class LiveConfig:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._stamp: object = ()
        self._config: config.Config | InputError = config.Config()
        self.generation = 0
        self.reload()

    @property
    def config(self) -> config.Config:
        """Raises InputError if the file has been unreadable since the agent began."""
        if isinstance(self._config, InputError):
            raise self._config.with_traceback(None)
        return self._config

    @property
    def max_wait(self) -> float:
        return math.inf if isinstance(self._config, InputError) else self._config.max_wait

    @property
    def concurrency_limits(self) -> dict[str, float]:
        return {} if isinstance(self._config, InputError) else self._config.concurrency_limits

    def reload(self) -> bool:
        """True if it changed. While an edit has broken the file, the last good one stays."""
        stamp = [file_stamp(str(path)) for path in self._home.config_files]
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        try:
            self._config = config.load(self._home)
        except InputError as error:
            logging.error("%s", error)
            if not self.generation or isinstance(self._config, InputError):
                self._config = error
        self.generation += 1
        return True


def file_stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
