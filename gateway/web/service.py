"""What all routes share: the Gateway, its board, and one way to answer."""

import dataclasses
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response

from gateway import Changes, Gateway
from gateway.api.board import Board
from gateway.api.queue_view import QueueView
from translators.ad import Ad


class Service:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.front = gateway._front
        self._board = Board("", since=int(time.time()))
        self._lock = threading.Lock()

    @contextmanager
    def board(self, queue: QueueView) -> Iterator[Board]:
        """Bring the board up to date, and lend it to one thread at a time."""
        with self._lock:
            self._board = queue.refreshed(self._board)
            yield self._board

    def job(self, job_id: str) -> Ad:
        """Return a job's ad, or answer 404."""
        with self.front.queue() as queue:
            if not (ad := queue.job(job_id)):
                raise HTTPException(404, f"there is no job {job_id}; a job's id is CLUSTER.PROC, such as 12.0")
            return ad


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]


def answer(content: Any, status: int = 200) -> Response:
    """Answer with ASCII JSON, since a job's text can hold bytes that are not UTF-8."""
    text = json.dumps(content, separators=(",", ":"), default=dataclasses.asdict)
    return Response(text, status, media_type="application/json")


def changed(changes: Changes) -> Response:
    return answer({"done": changes.done, "refused": changes.refused})
