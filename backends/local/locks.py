"""A lock on a record is the proof that its writer lives: the kernel lets go of it however that process ends."""

import fcntl


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
