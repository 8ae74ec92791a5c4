"""Putting another program in front of a job's own."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from translators.classad.jobad import input_named
from translators.job import Input, Job


class Place(NamedTuple):
    managed: bool  # False: the text is for a person, so it calls the usual tools and none of our scripts
    in_place: bool  # the job runs in its iwd, and nothing is copied
    locate: Callable[[str], str]

    def script(self, name: str) -> tuple[str, ...]:
        """A command that runs one of the scripts beside this file. A user's text is only ever an argument to it."""
        return "/bin/sh", "-c", _text("common") + _text(name), f"gridgate-{name}"


def wrapped(job: Job, place: Place, program: str, *arguments: str) -> Job:
    """`program arguments` is given the job's command line. An executable that was to be sent becomes an input."""
    own = job.executable
    if own and job.transfer_executable and place.in_place:
        own = job.path(own)
    elif own and job.transfer_executable:
        name = input_named(own).name
        sent = Input(job.executable_copy or own, name)
        inputs = tuple(sent if item.name == name else item for item in job.inputs)
        inputs += () if sent in inputs else (sent,)
        job, own = replace(job, inputs=inputs, executable_inputs=job.executable_inputs | {name}), f"./{name}"
    return running(job, program, *arguments, *([own] if own else []), *job.arguments)


def running(job: Job, program: str, *arguments: str) -> Job:
    return replace(job, executable=program, transfer_executable=False, executable_copy="", arguments=arguments)


@functools.cache
def _text(name: str) -> str:
    """Without its comments, since it travels on a command line."""
    lines = Path(__file__).with_name(f"{name}.sh").read_text(encoding="utf-8").splitlines(keepends=True)
    return "".join(line for line in lines if line.strip() and not line.lstrip().startswith("#"))
