"""Commands for the user to paste into a shell."""

import shlex
from collections.abc import Mapping

from translators.ad import Ad, Value
from translators.classad import classads


def job_id(ad: Ad) -> str:
    return f"{ad.integer('ClusterId')}.{ad.integer('ProcId')}"


def qedit(ad: Ad, edits: Mapping[str, Value]) -> str:
    words = [word for name, value in edits.items() for word in (name, classads.unparse_old(value))]
    return shlex.join(["gridgate", "qedit", job_id(ad), *words])
