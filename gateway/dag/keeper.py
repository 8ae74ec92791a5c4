"""Runs one script apart from the DAG's process, and records its end. So the script's result outlives that process.

It is started for each script, and so imports next to nothing. Its arguments are a descriptor of the locked record, a
folder, and the script's words. The lock lasts until the record is complete.
"""

import os
import sys
import time
from signal import SIGPIPE, SIGXFSZ

_CANNOT_START = 127


def main(record: int, folder: str, words: list[str]) -> None:
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:  # until then, whoever kills the DAG's processes would kill the script too
        time.sleep(0.001)
    os.setsid()
    os.set_inheritable(record, False)
    os.write(record, b"%d\n" % os.getpid())
    try:
        os.chdir(folder)
        script = os.posix_spawn(words[0], words, os.environ, setsigdef=(SIGPIPE, SIGXFSZ))
    except OSError as error:
        print(f"can't run {words[0]} in {folder}: {error.strerror}", file=sys.stderr, flush=True)
        code = _CANNOT_START
    else:
        code = os.waitstatus_to_exitcode(os.waitpid(script, 0)[1])
    os.write(record, b"%d\n" % code)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
