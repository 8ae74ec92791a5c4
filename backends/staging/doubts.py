"""What looks wrong in the content of a job's files at submit."""

import codecs
import os
import re
from collections.abc import Iterator

from backends import credentials
from backends.base import CredentialError
from backends.staging.checks import refusal
from backends.staging.files import local_path, read_file
from translators.classad import systems
from translators.classad.universes import image_of
from translators.errors import InputError
from translators.job import Job
from translators.runner.credentials import files_of

_CRLF = re.compile(rb"#![ \t]*[^\s]+([ \t][^\n]*)?\r\n")


def about(job: Job) -> Iterator[InputError]:
    """Yield what deserves a warning. Raises InputError for a script that no node could start."""
    path = local_path(job.executable_copy or job.path(job.executable)) if job.transfer_executable else ""
    start = read_file(path, 256) if path and os.access(path, os.R_OK) and not systems.requires_windows(job) else b""
    if start.startswith(codecs.BOM_UTF8 + b"#!"):
        cause = f"{job.path(job.executable)} starts with a byte order mark, so its #! line does not work"
        yield refusal(job, "executable", f"{cause}; remove that with dos2unix")
    elif first_line := _CRLF.match(start):
        cause = f"{job.path(job.executable)} has Windows (CRLF) line ends, so its #! line does not work"
        fault = refusal(job, "executable", f"{cause}; convert it with dos2unix")
        if not first_line[1] and not image_of(job.ad):
            raise fault
        yield fault
    for path in set(files_of(job).values()):
        try:
            credentials.inspect(path).require_fresh("Renew it.")
        except CredentialError as error:
            yield refusal(job, "", f"the job may lack a credential that it names: {error}")
