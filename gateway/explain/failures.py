"""A campaign's failures, grouped by cause."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from backends.staging.files import local_path
from gateway.explain import holds
from gateway.formatting import ending
from gateway.lifecycle.nodes import NodeState
from gateway.lifecycle.states import JobId, Status
from gateway.operations import fetched
from gateway.store.database import Store
from gateway.store.jobs import Unsuccessful
from translators import runner
from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.jobad import job_from_ad, stream_of
from translators.errors import InputError
from translators.job import divide_up
from translators.reasons import Cause
from translators.text import END_READ, last_lines_of, printable

_MOST_READ = 1000  # jobs whose ad and stderr are looked at
_MOST_GROUPS = 10  # of one kind of failure
# What differs between jobs that fail alike: numbers, paths, files' names and quoted words.
_PARTICULARS = re.compile(r"""\S*[/\d]\S*|\S+\.\w+\b|(?<!\w)(['"]).*?\1(?!\w)""")
_SHARED = "Other jobs write to the same stderr file, so it tells nothing; put $(Process) in its name."


@dataclass
class Failure:
    cause: str  # of its first job or node, as are the next two
    stderr: str = ""  # the last line
    advice: str = ""
    count: int = 0
    jobs: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)  # those of a DAG that failed with no job to blame
    is_mixed: bool = False  # it holds what was left over, with several reasons or last lines


def of_jobs(store: Store, jobs: Sequence[Unsuccessful]) -> Iterator[Failure]:
    kinds: dict[str, list[JobId]] = {}
    for cluster, proc, _, kind in jobs:
        kinds.setdefault(kind, []).append(JobId(cluster, proc))
    for members in kinds.values():
        yield from _of_one_kind(store, members, max(1, _MOST_READ // len(kinds)))


def of_nodes(nodes: Iterable[tuple[str, NodeState]]) -> Iterable[Failure]:
    groups: dict[tuple[str, str], Failure] = {}
    for name, state in nodes:
        line = (state.output or [""])[-1]
        group = groups.setdefault(_likeness(state.cause, line), Failure(printable(state.cause), printable(line)))
        group.nodes.append(name)
        group.count += 1
    return groups.values()


def _of_one_kind(store: Store, jobs: list[JobId], most_read: int) -> list[Failure]:
    """If there are too many to read, those that are read are spread over all. Where they agree, the rest join them."""
    alike: dict[tuple[str, str], list[JobId]] = {}
    for job in filter(None, map(store.jobs.get, jobs[:: divide_up(len(jobs), most_read)])):
        alike.setdefault(_likeness(_cause(job.ad), _last_line(store, job.ad)), []).append(job.id)
    if len(alike) == 1:
        return [_failure(store, jobs)]
    largest = sorted(alike.values(), key=len, reverse=True)[:_MOST_GROUPS]
    grouped = {job for members in largest for job in members}
    rest = [job for job in jobs if job not in grouped]
    return [*(_failure(store, members) for members in largest), *([_failure(store, rest, True)] if rest else ())]


def _failure(store: Store, jobs: list[JobId], is_mixed: bool = False) -> Failure:
    first = store.jobs.get(jobs[0])
    ad = first.ad if first else Ad()
    advice = holds.explain_hold(ad).text if ad.integer("JobStatus") == Status.HELD else ""
    if ad.integer("NumJobStarts") and _shares_stderr(store, ad):
        advice = f"{advice} {_SHARED}".strip()
    ids = [f"{cluster}.{proc}" for cluster, proc in jobs]
    return Failure(printable(_cause(ad)), printable(_last_line(store, ad)), advice, len(ids), ids, [], is_mixed)


def _likeness(cause: str, line: str) -> tuple[str, str]:
    return _PARTICULARS.sub("", cause), _PARTICULARS.sub("", line)


def _cause(ad: Ad) -> str:
    if ad.integer("JobStatus") == Status.HELD:
        return f"held: {ad.text('HoldReason')}"
    return f"removed: {ad.text('RemoveReason')}" if ad.integer("JobStatus") == Status.REMOVED else ending(ad)


def _shares_stderr(store: Store, ad: Ad) -> bool:
    """With the job before or after it. Their lines may then be mixed."""

    def place(of: Ad) -> tuple[str, str]:
        return of.text("Iwd"), stream_of(of, "Err")

    if not stream_of(ad, "Err") or ad.value(own_attributes.PATTERNS["Err"]):
        return False
    others = (store.jobs.get(JobId(ad.integer("ClusterId"), ad.integer("ProcId") + step)) for step in (-1, 1))
    return any(place(other.ad) == place(ad) for other in others if other)


def _last_line(store: Store, ad: Ad) -> str:
    """Empty unless the file holds what this job wrote."""
    if not (ad.integer("NumJobStarts") or ad.value(own_attributes.HOLD_CAUSE) == Cause.PROLOGUE) or _shares_stderr(
        store, ad
    ):
        return ""
    try:
        job = job_from_ad(ad)
        path = local_path(job.stream_destination(job.stderr)) if job.stderr else ""
        end = fetched.read(store, job, runner.STDERR, path, None, END_READ) if path else None
    except (OSError, InputError):
        return ""
    return "".join(last_lines_of(end.data, 1)).strip() if end else ""
