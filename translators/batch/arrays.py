"""The indexes of a script's array, as sbatch's --array and qsub's -t and -J list them."""

import re
from typing import NamedTuple

from translators.errors import InputError

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?")


class Array(NamedTuple):
    indexes: list[int]  # rising, each once
    throttle: int  # how many may run at once; 0 is all
    step: int  # as it was written; a list has none, however evenly it is spaced


def read_array(text: str, max_jobs: int) -> Array:
    listed, percent, throttle = text.partition("%")
    if listed.startswith("[") and listed.endswith("]"):
        listed = listed[1:-1]
    if percent and not re.fullmatch(r"[0-9]{1,9}", throttle):
        raise InputError(f"`%{throttle}` is not a limit on running tasks; write a whole number, as in 1-100%10")
    ranges = list(map(_range, listed.removesuffix(",").split(",")))
    if (total := sum(map(len, ranges))) > max_jobs:
        raise InputError(f"the array has {total:,} tasks, over the limit of {max_jobs:,} jobs; split it")
    return Array(sorted(set().union(*ranges)), int(throttle or 0), max(each.step for each in ranges))


def _range(text: str) -> range:
    if not (match := _RANGE.fullmatch(text)):
        raise InputError(f"`{text}` is not an array index or range; write forms such as 0-15, 1,3,5 or 0-15:4%2")
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first or not step:
        raise InputError(f"the range `{text}` is empty; put the lower index first, and make the step 1 or more")
    return range(first, last + 1, step)
