"""The answer for a file that has not been submitted. It runs no command that the file names."""

import shlex
import time
from collections import Counter
from dataclasses import replace

from gateway.explain import prospects
from gateway.explain.explanation import Explanation
from gateway.explain.site_facts import look_up
from gateway.operations.admission import Admission, Admitted, Warnings
from gateway.operations.job_file import JobFile
from gateway.operations.submit import new_jobs
from gateway.placement import demand
from gateway.sites import config
from gateway.sites.router import Router
from gateway.store.database import open_store
from gateway.store.home import Home
from translators.errors import InputError

_MOST_KINDS = 5
_MOST_JOBS = 10_000


def why_file(home: Home, file: JobFile, *, site: str = "") -> list[Explanation]:
    """One for each kind of job in the file. Raises the InputError that `submit` would."""
    warnings = Warnings()
    with open_store(home) as store:
        kinds = _kinds(home, replace(file, first_jobs=_MOST_JOBS), site, store.next_cluster, warnings)
        with store.transaction(durable=False):
            endpoints = [[store.endpoints.add(*option).id for option in each.candidates.options] for each, _ in kinds]
        distinct = list({endpoint for some in endpoints for endpoint in some})
        known = dict(zip(distinct, look_up(store, distinct, ask=True), strict=True))
        answers = [
            prospects.explain(store, prospects.Waiting(job.ad, job.commands, size), [known[each] for each in its_own])
            for ((job, _), size), its_own in zip(kinds, endpoints, strict=True)
        ]
    command = shlex.join(["gridgate", "submit", file.name, *(("--site", site) if site else ())])
    worded = [_worded(answer, *kind, command) for answer, kind in zip(answers, kinds, strict=True)]
    worded.sort(key=lambda answer: (False, None, True).index(answer.can_start))
    worded[0] = replace(worded[0], details=(*worded[0].details, *warnings))
    return worded[:_MOST_KINDS]


def _kinds(home: Home, file: JobFile, site: str, cluster: int, warnings: Warnings) -> list[tuple[Admitted, int]]:
    """The first job of each kind, and how many there are of it."""
    now, loaded = int(time.time()), config.load(home)
    admission = Admission(Router(loaded, file.environ, site=site), warnings)
    first: dict[object, Admitted] = {}
    sizes: Counter[object] = Counter()
    for each in map(admission.admit, new_jobs(file.read(warnings.add, now, cluster, config=loaded), now)):
        special = [name for option in each.candidates.options for name in option.site.kind.matched_attributes]
        kind = (each.candidates, *demand.shape(each.job.ad, ("BatchQueue", "BatchRuntime", *special)).items())
        first.setdefault(kind, each)
        sizes[kind] += 1
    if not first:
        raise InputError("; ".join(["it queues no job that can be looked at", *warnings]), file.name)
    return [(each, sizes[kind]) for kind, each in first.items()]


def _worded(answer: Explanation, first: Admitted, size: int, submit: str) -> Explanation:
    subject = f"Job {first.job.ad.integer('ProcId')} of the file" + (f", with {size - 1} like it," if size > 1 else "")
    where = "one of its sites" if answer.sites else first.candidates.options[0].site.name
    fate = f"would wait for {answer.summary}" if answer.summary else f"would go to {where} at once"
    command = "" if answer.can_start is False else answer.command or submit
    return replace(answer, summary=f"{subject} {fate.removesuffix('.')}.", command=command)
