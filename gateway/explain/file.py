"""The answer for a file that has not been submitted. It runs no command that the file names."""

import itertools
import os
import shlex
import time
from collections import Counter
from dataclasses import replace

from gateway.explain.explanation import Explanation
from gateway.explain.outlook import outlook
from gateway.explain.site_facts import look_up
from gateway.operations import admission, submit
from gateway.operations.admission import Accepted
from gateway.placement import demand
from gateway.sites import config
from gateway.sites.router import Router
from gateway.store.database import open_store
from gateway.store.home import Home
from translators import formats
from translators.errors import InputError
from translators.reading import ReadContext
from translators.text import read_text

_MOST_KINDS = 5
_MOST_JOBS = 10_000


def why_file(home: Home, file: str, *, site: str = "") -> list[Explanation]:
    """One for each kind of job in the file. Raises the InputError that `submit` would."""
    warnings: dict[str, None] = {}
    with open_store(home) as store:
        kinds, sizes = _kinds(home, file, site, store.next_cluster, warnings)
        with store.transaction(durable=False):
            endpoints = [
                [store.endpoints.add(where, login).id for where, _, login in job.routing.options] for job in kinds
            ]
        known = {each.endpoint.id: each for each in look_up(store, [*{*itertools.chain(*endpoints)}], ask=True)}
        answers = [
            outlook(store, job.ad, job.commands, [known[endpoint] for endpoint in its_endpoints], size)
            for job, its_endpoints, size in zip(kinds, endpoints, sizes, strict=True)
        ]
    submit = shlex.join(["gridgate", "submit", file, *(("--site", site) if site else ())])
    worded = [_worded(*each, submit) for each in zip(answers, kinds, sizes, strict=True)]
    worded.sort(key=lambda answer: (False, None, True).index(answer.can_start))
    worded[0] = replace(worded[0], details=(*worded[0].details, *warnings))
    return worded[:_MOST_KINDS]


def _kinds(
    home: Home, file: str, site: str, cluster: int, warnings: dict[str, None]
) -> tuple[list[Accepted], list[int]]:
    """The first job of each kind, and how many there are of it."""
    now = int(time.time())
    context = ReadContext(
        file=file,
        cwd=os.getcwd(),
        cluster=cluster,
        environ=os.environ,
        now=now,
        warn=lambda each: warnings.setdefault(str(each)),
    )
    inspector = admission.Inspector(Router(config.load(home), os.environ, site=site), warnings)
    descriptions = submit.with_state(formats.read(read_text(file), context), now)
    first: dict[object, Accepted] = {}
    sizes: Counter[object] = Counter()
    for job in map(inspector.accept, itertools.islice(descriptions, _MOST_JOBS)):
        kind = (id(job.routing), *demand.shape(job.ad, ("batchqueue", "batchruntime")).items())
        first.setdefault(kind, job)
        sizes[kind] += 1
    if next(descriptions, None):
        warnings[f"Only the first {_MOST_JOBS} jobs were looked at."] = None
    if not first:
        raise InputError("; ".join(["it queues no job that can be looked at", *warnings]), file)
    return list(first.values()), list(sizes.values())


def _worded(answer: Explanation, job: Accepted, size: int, submit: str) -> Explanation:
    subject = f"Job {job.ad.integer('ProcId')} of the file" + (f", with {size - 1} like it," if size > 1 else "")
    where = "one of its sites" if answer.sites else job.routing.options[0].site.name
    fate = f"would wait for {answer.summary}" if answer.summary else f"would go to {where} at once"
    command = "" if answer.can_start is False else answer.command or submit
    return replace(answer, summary=f"{subject} {fate.removesuffix('.')}.", command=command)
