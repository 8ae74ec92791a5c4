"""Phrases about a job that several explanations use, and commands for the user to paste into a shell."""

import posixpath
import shlex
from collections.abc import Mapping

from gateway.formatting import job_id
from translators.ad import Ad, Value
from translators.classad import classads
from translators.classad.jobad import stream_of


def qedit(ad: Ad, edits: Mapping[str, Value]) -> str:
    words = [word for name, value in edits.items() for word in (name, classads.unparse_old(value))]
    return shlex.join(["gridgate", "qedit", job_id(ad), *words])


def exit_status(ad: Ad) -> str:
    """How its last run ended."""
    return f"signal {ad.value('ExitSignal')}" if ad.value("ExitBySignal") else f"exit code {ad.value('ExitCode')}"


def stderr_hint(ad: Ad) -> str:
    if not (stderr := stream_of(ad, "Err")):
        return "Its stderr was not kept; an `error` line in the submit file keeps it."
    return f"Its stderr, {posixpath.join(ad.text('Iwd'), stderr)}, may say why."
