"""The helper process of one client: a request and a reply are one JSON line each. It ends when its input does."""

import json
import os
import sys
from contextlib import closing, suppress
from typing import Any, BinaryIO, TextIO

from gateway import Gateway, GridgateError, InputError
from gateway.api import front_end
from gateway.bindings.session import Session


def main() -> int:
    if len(sys.argv) > 1:
        front_end.receive_forwarded(sys.argv[1])
    elif host := (front := Gateway()._front).home.other_host():
        try:
            return front.forward(host, [], "gateway.bindings", stdin=True)
        except GridgateError as error:
            print(json.dumps({"error": str(error), "is_last": True}))
            return 1
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # nothing that we start may touch the pipes
    os.dup2(2, 1)
    with closing(Session()) as session, suppress(BrokenPipeError, KeyboardInterrupt), requests, replies:
        _serve(session, requests, replies)
    return 0


def _serve(session: Session, requests: BinaryIO, replies: TextIO) -> None:
    for line in requests:
        if not line.endswith(b"\n"):
            return  # the client was interrupted
        reply = _answer(session, json.loads(line))
        print(json.dumps(reply), file=replies, flush=True)
        if reply.get("is_last"):
            return


def _answer(session: Session, request: dict[str, Any]) -> dict[str, Any]:
    try:
        if surroundings := request.get("surroundings"):
            session.move(**surroundings)
        if session.has_lost_home():
            return {"again": True, "is_last": True}
        return {"result": getattr(session, request["call"])(**request["arguments"])}
    except InputError as error:
        return {"error": str(error), "is_input": True}
    except (GridgateError, OSError) as error:
        return {"error": str(error), "is_last": True}  # a new helper may do better, as after an upgrade


if __name__ == "__main__":
    sys.exit(main())
