"""Grid Engine's qsub options, and what their values amount to."""

import math
import re
from collections.abc import Mapping

from translators.batch.qsub.syntax import Request, Syntax, count
from translators.errors import InputError
from translators.job import MIB, divide_up

# The resources that sites use, each for one slot. Of several in one script, the first counts.
MEMORY = ("m_mem_free", "mem_free", "mf", "h_rss", "h_data", "mem", "rmem", "tmem", "virtual_free", "vf", "h_vmem")
GPUS = ("gpu", "gpus", "ngpus", "gpu_card")

_MULTIPLIERS = {"": 1} | {
    letter: base ** (1 + power)
    for letters, base in (("kmgt", 1000), ("KMGT", 1024))
    for power, letter in enumerate(letters)
}


def seconds(text: str | None) -> int:
    """0 is no limit."""
    if (text or "").lower() == "infinity":
        return 0
    if not (match := re.fullmatch(r"(?:([0-9]{0,9}):([0-9]{0,9}):)?([0-9]{0,9})", text or "?")):
        raise InputError(f"`{text or ''}` is not a time; write SECONDS or H:MM:SS")
    hours, minutes, rest = (int(part or 0) for part in match.groups())
    return (hours * 60 + minutes) * 60 + rest


def size(text: str | None) -> int:
    """Bytes; 0 is no limit."""
    if (text or "").lower() == "infinity":
        return 0
    if not (match := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{0,9})?)([kmgtKMGT]?)", text or "")):
        raise InputError(f"`{text or ''}` is not a size; write a number with K, M, G or T and no B, such as 1.5G")
    return math.ceil(float(match[1]) * _MULTIPLIERS[match[2]])


def _sizes(options: Mapping[str, str | None]) -> dict[str, Request]:
    found = {}
    if "pe" in options:
        if not (match := re.fullmatch(r"\S+ (?:([0-9]+)(?:-[0-9]*)?(?:,[0-9,-]+)?|-[0-9]+)", options["pe"] or "")):
            raise InputError("it takes a parallel environment and a number of slots, as in -pe smp 4")
        found["cpus"] = Request(count(match[1] or "1"), ("pe",))
    slots = found["cpus"].amount if found else 1
    if names := tuple(name for name in (f"l {resource}" for resource in MEMORY) if name in options):
        found["memory"] = Request(divide_up(size(options[names[0]]) * slots, MIB) * MIB, names)
    if name := next((f"l {resource}" for resource in GPUS if f"l {resource}" in options), None):
        amount = options[name] or ""
        found["gpus"] = Request(count(amount, 0) if amount.isdecimal() else 1, (name,))
    return found


SYNTAX = Syntax(
    target="sge",
    prefix="#$",
    flags=frozenset({"clear", "cwd", "h", "hard", "help", "notify", "soft", "terse", "verify", "V"}),
    valued=frozenset(
        """a A ac ar b c C ckpt dc dl e hold_jid hold_jid_ad i j jc js jsv l m M masterq N now o p P pty q r R S sc
        shell sync t tc v w wd @""".split()  # noqa: SIM905
    ),
    wordy=frozenset({"pe", "binding", "adds", "mods", "clears"}),
    adding_up=frozenset({"q", "soft q", "M", "hold_jid", "hold_jid_ad", "ac"}),
    times=("l h_rt", "l h_cpu"),
    seconds=seconds,
    sizes=_sizes,
)
