"""What all routes share: the gateway's home, its board, and one way to answer."""

import dataclasses
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response

from gateway.api.gateway import Gateway
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.selection import Selection
from gateway.web.board import Board


class Service:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.gateway = Gateway()
        self._started = int(time.time())
        self._board = Board("")
        self._lock = threading.Lock()

    @contextmanager
    def board(self, store: Store) -> Iterator[Board]:
        """Up to date, and for one thread at a time."""
        with self._lock:
            if self._board.gateway_id != store.gateway_id:  # the first look, or the store was replaced
                self._board = Board(store.gateway_id, self._started)
            self._board.catch_up(store)
            yield self._board


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]


def stored_job(store: Store, job_id: str) -> StoredJob:
    named = Selection.of([job_id]).jobs
    if not (job := store.jobs.get(named[0]) if named else None):
        raise HTTPException(404, f"there is no job {job_id}; a job's id is CLUSTER.PROC, such as 12.0")
    return job


def answer(content: Any, status: int = 200) -> Response:
    """ASCII JSON, since a job's text can hold bytes that are not UTF-8."""
    text = json.dumps(content, separators=(",", ":"), default=dataclasses.asdict)
    return Response(text, status, media_type="application/json")
