"""A campaign's report in words."""

import posixpath
import textwrap
from collections.abc import Callable, Iterator

from gateway.explain.failures import Failure
from gateway.explain.report import Campaign, Program, SiteCost
from gateway.explain.requests import Use
from gateway.formatting import span
from gateway.store.allowances import HOUR, hours
from translators.text import printable

MOST_FAILURES = 20
_MOST_RANGES = 8
_WIDTH = 110


def text(campaign: Campaign) -> str:
    sections = [
        [headline(campaign)],
        list(_failures(campaign)),
        *(_program(campaign, program) for program in campaign.programs),
        [f"... and {campaign.more_programs:,} more programs, which cost less."] * bool(campaign.more_programs),
        list(_costs(campaign)),
    ]
    return "\n\n".join("\n".join(printable(line.replace("\n", " ")) for line in lines) for lines in sections if lines)


def headline(campaign: Campaign) -> str:
    counts = [f"{count:,} {state}" for state, count in campaign.jobs.items() if count and state != "total"]
    return f"{campaign.name}: {campaign.jobs['total']:,} job(s){'; ' * bool(counts)}{', '.join(counts)}"


def cause(failure: Failure) -> str:
    return f"{'the rest, with various last words; the first ' * failure.is_mixed}{failure.cause}"


def members(failure: Failure, more: str = " ... (--json has them all)") -> str:
    """Jobs that follow each other are given as a range, such as 7.10-19."""
    ranges: list[list[int]] = []
    for cluster, proc in (map(int, job.split(".")) for job in failure.jobs):
        if ranges and ranges[-1][0] == cluster and ranges[-1][2] == proc - 1:
            ranges[-1][2] = proc
        elif len(ranges) > _MOST_RANGES:
            break
        else:
            ranges.append([cluster, proc, proc])
    words = failure.nodes or [f"{cluster}.{first}{f'-{last}' * (last > first)}" for cluster, first, last in ranges]
    return (
        f"{'nodes' if failure.nodes else 'jobs'} {' '.join(words[:_MOST_RANGES])}{more * (len(words) > _MOST_RANGES)}"
    )


def name(campaign: Campaign, program: Program) -> str:
    """Its file's name, or its whole path if another program has that name too."""
    names = [posixpath.basename(each.program) for each in campaign.programs]
    return program.program if names.count(short := posixpath.basename(program.program)) > 1 else short


def memory(program: Program) -> str:
    return _use(program.memory, megabytes, "MB")


def time(program: Program) -> str:
    return _use(program.time, span, "")


def megabytes(size: float) -> str:
    return f"{size:,.0f} MB"


def site_cost(cost: SiteCost) -> str:
    line = f"{hours(cost.core_hours * HOUR):>8} in {cost.runs:,} run(s)"
    if cost.budget is None:
        return line
    return f"{line}; {hours((cost.budget_used or 0) * HOUR)} of its budget of {hours(cost.budget * HOUR)} are used"


def _failures(campaign: Campaign) -> Iterator[str]:
    if campaign.failures:
        yield "Failures, by cause:"
    for failure in campaign.failures[:MOST_FAILURES]:
        first = (failure.jobs or failure.nodes)[0]
        yield f"{failure.count:>7,}  {cause(failure)}"
        details = [members(failure), *[f"stderr of {first}: {failure.stderr}"] * bool(failure.stderr)]
        details += textwrap.wrap(failure.advice, _WIDTH, break_long_words=False, break_on_hyphens=False)
        yield from (f"{'':9}{line}" for line in details)
    if rest := campaign.failures[MOST_FAILURES:]:
        yield f"{sum(failure.count for failure in rest):>7,}  with {len(rest):,} other causes; --json has them all"


def _program(campaign: Campaign, program: Program) -> list[str]:
    title = f"{name(campaign, program)}, {program.runs:,} run(s):"
    return [title, f"  memory  {memory(program)}", f"  time    {time(program)}"]


def _use(use: Use | None, amount: Callable[[float], str], unit: str) -> str:
    if not use:
        return "not measured"
    amounts = dict.fromkeys(amount(each) for each in (use.least_requested, use.requested) if each)
    asked = f"asked for {' to '.join(amounts)}" if amounts else "no request"
    stopped = f"; {use.stopped:,} run(s) stopped at the limit" * bool(use.stopped)
    used = f"used {amount(use.median)} (median), {amount(use.peak)} at most"
    return f"{asked}; {used}{stopped}. Next time: {use.command} = {use.suggested}{unit}"


def _costs(campaign: Campaign) -> Iterator[str]:
    if campaign.sites:
        waiting, moving, running = map(span, campaign.seconds.values())
        yield f"Time over all runs: {waiting} waiting, {moving} moving files, {running} running."
        yield "Core-hours:"
        width = max(len(each.site) for each in campaign.sites)
        yield from (f"  {each.site:<{width}}  {site_cost(each)}" for each in campaign.sites)
