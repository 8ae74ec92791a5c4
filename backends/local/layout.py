"""An attempt's files in the pool's folder. The sandbox is named by the token; the others add these endings to it.

They lie beside the sandbox, so that a job which empties its folder destroys no evidence.
"""

import os
from contextlib import suppress

RECORD = ".record"  # locked for as long as a starter has the job
STDOUT = ".stdout"
STDERR = ".stderr"
NEW_FILES = ".outputs"
USAGE = ".usage"  # a record of the run so far
CANCEL = ".cancel"
CHECKPOINT = ".checkpoint"  # of a job for which the gateway has named no folder
NODES = ".nodes"  # a folder with the spool, and with the sandboxes of all nodes but 0, each with files beside it


def node_sandbox(sandbox: str, node: int) -> str:
    return f"{sandbox}{NODES}/{node}" if node else sandbox


def spool(sandbox: str) -> str:
    return f"{sandbox}{NODES}/spool"


def remove(sandbox: str) -> None:
    """Remove an attempt's files. The record goes last, so that a removal cut short is finished later."""
    _remove_sandbox(sandbox)
    if os.access(sandbox + NODES, os.F_OK):
        _remove_sandbox(sandbox + NODES)
    for ending in (STDOUT, STDERR, NEW_FILES, USAGE, CANCEL, CHECKPOINT, RECORD):
        with suppress(FileNotFoundError):
            os.unlink(sandbox + ending)


def _remove_sandbox(sandbox: str) -> None:
    """Remove a folder. What can't be removed, such as a file that root made for the job, is left to a sweep."""
    if os.path.islink(sandbox):
        os.unlink(sandbox)
        return
    folders = [sandbox]
    for folder in folders:
        with suppress(OSError):
            os.chmod(folder, 0o700)  # jobs leave read-only folders
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    os.unlink(entry)
    for folder in reversed(folders):
        with suppress(OSError):
            os.rmdir(folder)
