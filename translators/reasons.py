"""Why a job is held, waits or draws a warning, in a form that code can act on without reading the sentence."""

from enum import StrEnum
from typing import NamedTuple

from translators.errors import located


class Cause(StrEnum):
    """What a Reason is about. Held jobs and waiting demands store these values, so they can't change."""

    OTHER = ""

    # Holds, where HTCondor's hold code stands for several causes.
    NAME_CLASH = "name_clash"  # two inputs would have one name in the sandbox
    MISSING_OUTPUT = "missing_output"
    UNWRITABLE_OUTPUT = "unwritable_output"
    NODE_SETUP = "node_setup"  # the node lacks a container runtime, a JVM or Xvfb
    BAD_IMAGE = "bad_image"  # the node can't start the container image
    PROLOGUE = "prologue"  # the site's `prologue` failed
    ACCOUNT = "account"  # the site takes no job under this account
    PERIODIC_HOLD = "periodic_hold"
    ON_EXIT_HOLD = "on_exit_hold"
    CUT_OFF = "cut_off"  # a regular expression in the job's policy took too long
    OUT_OF_MEMORY = "out_of_memory"
    OUT_OF_DISK = "out_of_disk"
    ALLOWED_DURATION = "allowed_duration"  # the job's own allowed_job_duration or allowed_execute_duration

    # Waits.
    BAD_SETTINGS = "bad_settings"
    CREDENTIAL = "credential"
    SITE_DOWN = "site_down"
    SITE_PAUSED = "site_paused"  # it failed jobs, and gets no more for a while
    NOT_DESCRIBED = "not_described"  # it has not sent its machine ads yet
    FAILED_THERE = "failed_there"
    NO_FIT = "no_fit"
    FULL = "full"
    RESERVED = "reserved"  # the built-in pool keeps its free share for an earlier, larger job
    TOO_SLOW = "too_slow"
    BUDGET = "budget"  # the site's core-hours are used up, or promised to jobs in flight

    # Warnings.
    DROPPED = "dropped"  # a command has no effect
    LEFT_OUT = "left_out"  # a site is left out of a brokered job's sites


class Reason(NamedTuple):
    code: Cause
    text: str  # for people only
    cure: str = ""  # the command to type next, if there is one
    file: str = ""
    line: int | None = None

    def __str__(self) -> str:
        return located(self.text, self.file, self.line)
