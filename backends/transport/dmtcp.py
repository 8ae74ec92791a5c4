"""The step of `gridgate sites check` that tests the setting `dmtcp`."""

import shlex

from backends.base import CheckStep, CheckWarning
from backends.transport.shell import Shell
from translators.runner.standard import LAUNCHER

_NO_FILE = 66


def check_dmtcp(shell: Shell, folder: str, machine: str) -> CheckStep:
    """A fault is only a warning: jobs still run, and a site's nodes may have what its login node lacks."""
    from translators.runner.keeper.dmtcp import UnusableError, check_version  # only a check needs the keeper here

    launch = f"{folder.rstrip('/')}/{LAUNCHER}"
    reply = shell.run(f"[ -f {shlex.quote(launch)} ] || exit {_NO_FILE}; {shlex.quote(launch)} --version")
    cure = f"Set `dmtcp` to the folder that holds a working {LAUNCHER}. A node that lacks it makes no checkpoints."
    if reply.status == _NO_FILE:
        return CheckWarning("dmtcp", True, f"{machine} has no {LAUNCHER} in {folder}", cure)
    try:
        check_version(launch, "" if reply.status else reply.out)
    except UnusableError as error:
        return CheckWarning("dmtcp", True, f"on {machine}, {error}", cure)
    return CheckStep("dmtcp", True, launch)
