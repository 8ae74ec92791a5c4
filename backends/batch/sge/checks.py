"""The last steps of `sites check` for Grid Engine. They find its parallel environment and memory resource."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from backends.base import CheckStep, CheckWarning
from translators.batch.sge.settings import Names
from translators.batch.sge.syntax import MEMORY

_ONE_NODE = "$pe_slots"


def check_names(output_of: Callable[[str], str], settings: Mapping[str, Any]) -> Iterator[CheckStep]:
    """A wrong setting fails. A default that the site lacks is a warning, since many jobs do without."""
    names = Names.from_settings(settings)

    def wrong(step: str, key: str, detail: str, cure: str) -> CheckStep:
        return CheckStep(step, False, detail, cure) if key in settings else CheckWarning(step, True, detail, cure)

    listing = output_of('qconf -spl 2>/dev/null | while read -r name; do qconf -sp "$name"; done')
    rules = dict(re.findall(r"^pe_name +(\S+)$.*?^allocation_rule +(\S+)", listing, re.MULTILINE | re.DOTALL))
    fitting, own = [name for name, rule in rules.items() if rule == _ONE_NODE], names.parallel_environment
    if own in fitting or (own not in rules and "*" in own):
        yield CheckStep("cores", True, f"a job with several CPUs asks for -pe {own}")
    else:
        fault = "may spread a job's CPUs over several nodes" if own in rules else "does not exist"
        cure = f"Set `parallel_environment` to one that keeps a job on one node: {', '.join(fitting)}."
        cure = cure if fitting else "The site has none for one node, so ask for one CPU."
        yield wrong("cores", "parallel_environment", f"the parallel environment {own} {fault}", cure)

    rows = [row for line in output_of("qconf -sc").splitlines() if len(row := line.split()) > 5]
    booking = {row[0]: row[5] for row in rows if row[2] == "MEMORY" and row[4] != "NO"}
    booked = [name for name in MEMORY if booking.get(name, "NO") != "NO"]
    own = names.memory_resource
    if own not in booking or (booked and booking[own] == "NO" and "memory_resource" not in settings):
        fault = "is not the one that the site books" if own in booking else "can't be asked for"
        cure = f"Set `memory_resource` to one of: {', '.join(booked or [name for name in MEMORY if name in booking])}."
        yield wrong("memory", "memory_resource", f"the memory resource {own} {fault}", cure)
    elif booking[own] != "NO" and (booking[own] == "YES") != names.memory_per_slot:
        detail = f"the site counts {own} once for each {'slot' if booking[own] == 'YES' else 'job'}"
        cure = f"Set `memory_per_slot = {str(not names.memory_per_slot).lower()}`."
        yield wrong("memory", "memory_per_slot", detail, cure)
    else:
        yield CheckStep("memory", True, f"request_memory becomes -l {own}")
