"""Gathering a job's inputs, and landing its outputs safely."""

from backends.staging.archive import add_to_archive, unpack
from backends.staging.checks import StreamChecker, check
from backends.staging.inputs import gather, place
from backends.staging.landing import landing_folder
from backends.staging.results import land

__all__ = ["StreamChecker", "add_to_archive", "check", "gather", "land", "landing_folder", "place", "unpack"]
