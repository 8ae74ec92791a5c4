"""The feed of job events, which a reader can resume from a cursor."""

import re
from collections.abc import Iterator

from gateway.lifecycle.events import EventCode
from gateway.operations import waiting
from gateway.operations.records import Event
from gateway.store import userlog
from gateway.store.database import Store
from gateway.store.selection import Selection
from translators.errors import InputError

# The gateway's id and the event's. Event ids rise in commit order and are never reused, even after a prune.
_CURSOR = re.compile(r"(\w+):([0-9]{1,18})")


def position(store: Store, cursor: str) -> int:
    """Return the id of the event that a cursor names. The empty cursor comes before all events."""
    if not cursor:
        return 0
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise InputError(f'`{cursor}` is not a cursor; pass the `cursor` of an event, or "" to start at the first')
    if parts[1] != store.gateway_id:
        raise InputError(f'the cursor is from another queue than {store.home.folder}; pass "" to start afresh')
    return int(parts[2])


def events(store: Store, selection: Selection, after: int, *, follow: bool, timeout: float | None) -> Iterator[Event]:
    """Yield the events that follow a position. With `follow`, go on until the jobs have left or are held."""
    gateway = store.gateway_id
    for _ in waiting.polling(store, timeout):
        over = not follow or waiting.all_left_or_held(store, selection)  # asked first, so that no event is missed
        if over and follow:
            userlog.flush(store)
        while batch := store.events.read(selection, after):
            after = batch[-1].id
            for number, job, when, code, text in batch:
                if code is not EventCode.IMAGE_SIZE:  # it changes no state, and programs count on the kinds they know
                    yield Event(
                        job=str(job), time=when, kind=code.name.lower(), text=text, cursor=f"{gateway}:{number}"
                    )
        if over:
            return
