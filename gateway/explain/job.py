"""The answer for a job in the queue or the history."""

import itertools
import time
from dataclasses import replace

from gateway.explain import alike, checkpoints, dag, holds, notices, prospects
from gateway.explain.explanation import Explanation
from gateway.explain.site_facts import look_up
from gateway.explain.wording import exit_status, stderr_hint
from gateway.lifecycle import policy
from gateway.lifecycle.states import AttemptState, Phase, Status
from gateway.operations import query
from gateway.placement import limits
from gateway.sites import config
from gateway.store import agent_lock
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.jobs import StoredJob
from gateway.store.restraints import restraint, unfinished_awaited
from translators.classad import own_attributes
from translators.classad.jobad import is_dag
from translators.classad.own_attributes import WAIT_REASON
from translators.errors import InputError


def why(home: Home, job_id: str, *, ask_sites: bool = False) -> Explanation:
    """It answers from the store, unless `ask_sites` lets it take up to 10 s to learn what a waiting job's sites have.

    For a cluster, it explains the job that most needs it. Raises InputError if there is no such job.
    """
    with query.opened(home) as store:
        job = _most_telling(store, job_id)
        attempts = store.attempts.of_job(job.id)
        current = next((attempt for attempt in attempts if attempt.token == job.token), None)
        status = job.ad.integer("JobStatus")
        if status == Status.HELD:
            answer = _held(job)
        elif status in (Status.COMPLETED, Status.REMOVED):
            answer = _left(job, current)
        elif status == Status.SUSPENDED:
            answer = _suspended(job)
        elif current:
            answer = _at_site(store, job, current, ask_sites)
        else:
            answer = _at_gateway(store, job, ask_sites)
        answer = replace(answer, details=(*answer.details, *checkpoints.details(store, job, current)))
        answer = alike.with_others(store, job, answer)
        if is_dag(job.ad):
            answer = dag.explain(store, job, answer)
        if agent_lock.is_stopped(home) and (current or status == Status.IDLE):
            stopped = "The agent is stopped, so nothing moves, and no status is fetched, until it is started."
            answer = replace(answer, details=(stopped, *answer.details), command="gridgate agent start")
        elif (current or status == Status.IDLE) and (
            trouble := notices.full_disk(store) or notices.agent_trouble(home)
        ):
            answer = replace(answer, details=(trouble.text, *answer.details), command=trouble.cure or answer.command)
        moves = [f"It left {attempt.endpoint.site}: {attempt.moved}" for attempt in attempts if attempt.moved]
        sites = answer.sites or prospects.site_table(job.ad, own_attributes.pairs(job.ad, own_attributes.CHOICE))
        return replace(answer, sites=sites, details=(*moves[-3:], *answer.details))


def _most_telling(store: Store, job_id: str) -> StoredJob:
    selection = query.known(store, [job_id])
    queued = (job for status in (Status.HELD, Status.IDLE, None) for job in store.jobs.queued(selection, status))
    failed = (job for job in store.jobs.every(selection) if policy.failed(job.ad))
    return next(itertools.chain(queued, failed, store.jobs.every(selection)))


def _held(job: StoredJob) -> Explanation:
    meaning = holds.explain_hold(job.ad)
    return Explanation(
        summary=f"Job {job.id} is held: {job.ad.text('HoldReason')}",
        since=job.ad.integer("EnteredCurrentStatus"),
        details=tuple(meaning.text.split("\n")),
        command=meaning.cure,
    )


def _left(job: StoredJob, current: AttemptState | None) -> Explanation:
    ad, since = job.ad, job.ad.integer("EnteredCurrentStatus")
    if current:
        return Explanation(
            summary=f"Job {job.id} is removed, and waits for {current.endpoint.site} to confirm that it has stopped.",
            since=since,
            details=(f"{ad.text(WAIT_REASON)} To stop waiting, and perhaps leave it running there, force it.".strip(),),
            command=f"gridgate rm -forcex {job.id}",
        )
    if ad.integer("JobStatus") == Status.REMOVED:
        return Explanation(summary=f"Job {job.id} was removed: {ad.text('RemoveReason')}", since=since)
    ended = Explanation(
        summary=f"Job {job.id} ended at {ad.text(own_attributes.SITE)} with {exit_status(ad)}.", since=since
    )
    if ad.value(own_attributes.KEPT):
        ended = replace(ended, details=("Its leave_in_queue keeps it in the queue.",), command=f"gridgate rm {job.id}")
    if policy.succeeded(ad):
        return ended
    old = "A retry runs the executable as it was at submit; if you mend that, add --fresh."
    details = (*ended.details, stderr_hint(ad), *[old] * bool(ad.value(own_attributes.EXECUTABLE_COPY)))
    return replace(ended, details=details, command=f"gridgate retry {job.id}")


def _at_gateway(store: Store, job: StoredJob, ask_sites: bool) -> Explanation:
    sites = look_up(store, store.endpoints.demand(job.demand).endpoints, ask=ask_sites)
    backlog, program = store.jobs.count_waiting(job.demand), store.jobs.program(job.id.cluster)
    waiting = prospects.Waiting(job.ad, store.jobs.commands(job), backlog, program, store.endpoints.stall(job.demand))
    answer = prospects.explain(store, waiting, sites)
    cause = answer.summary or "its turn"
    sizes = _limit_sizes(store)
    if excess := limits.excess(limits.of_job(job.ad), sizes):
        cause, answer = f"a larger concurrency limit: {excess}", replace(answer, can_start=False)
    elif answer.can_start is not False and (own := _own_rule(store, job, sizes)):
        cause = own
        if (earlier := unfinished_awaited(store, job.ad)) and (block := notices.after_failures(store, earlier)):
            answer = replace(answer, details=(block.text, *answer.details), can_start=False, command=block.cure)
    elif not answer.summary and (agent_lock.is_stopped(store.home) or notices.agent_trouble(store.home)):
        cause = "the agent"
    return replace(
        answer,
        summary=f"Job {job.id} waits at the gateway for {cause}.",
        since=job.ad.integer("EnteredCurrentStatus"),
        command=answer.command or f"gridgate {'rm' if answer.can_start is False else 'wait'} {job.id}",
    )


def _own_rule(store: Store, job: StoredJob, sizes: dict[str, float]) -> str:
    if (due := job.ad.integer(own_attributes.NOT_BEFORE)) > time.time():
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(due))
        if job.ad.value("DeferralTime") is not None:
            return f"its time, {moment}"
        return f"a pause until {moment}, since its last {job.ad.integer(own_attributes.QUICK_RUNS)} runs were short"
    return restraint(store, job.id.cluster, job.ad, sizes)


def _limit_sizes(store: Store) -> dict[str, float]:
    try:
        return config.load(store.home).concurrency_limits
    except InputError:
        return {}  # the site's own explanation tells of it


def _suspended(job: StoredJob) -> Explanation:
    return Explanation(
        summary=f"Job {job.id} is suspended at {job.ad.text(own_attributes.SITE)}.",
        since=job.ad.integer("EnteredCurrentStatus"),
        details=("It keeps its slot and its memory there, and its time limit keeps running.",),
        command=f"gridgate continue {job.id}",
    )


def _at_site(store: Store, job: StoredJob, attempt: AttemptState, ask_sites: bool) -> Explanation:
    site, brokered = attempt.endpoint.site, bool(job.ad.value(own_attributes.SITES))
    waits = job.ad.integer("JobStatus") == Status.IDLE and attempt.phase < Phase.ENDED
    (known,) = look_up(store, [attempt.endpoint.id], ask=ask_sites and waits and not brokered)
    since = job.ad.integer("EnteredCurrentStatus") if attempt.running and attempt.phase < Phase.ENDED else attempt.since
    details, command = [], f"gridgate wait {job.id}"
    if problem := known.trouble:
        details.append(f"It waits for {site}: {problem.text}")
        command = problem.cure
        if brokered and waits:
            details.append("It goes nowhere else while that site may have it, since it could then run twice.")
    elif reason := job.ad.text(WAIT_REASON):
        details.append(f"It has to wait, and will be tried again: {reason}")
    if pack := job.ad.text(own_attributes.PACK):
        details.append(f"It is in the pack {pack[-8:]}, which {site} knows as {attempt.remote_id}.")
        if own_attributes.is_in_unseen_pack(job.ad):
            details.append("That site shows nothing of a pack's jobs until it ends, so this one may have run already.")
    elif attempt.phase is Phase.NEW and known.state.packs(job.ad):
        details.append("It is next to be packed. A pack is made whenever the site has room for another.")
    for outstanding in store.attempts.outstanding():
        if outstanding.endpoint == attempt.endpoint.id:
            details += notices.stale_status(store, outstanding)
    # A pool may judge by `+remote_Requirements`, of which its machine ads tell nothing.
    judged = known.state.described_at and "Remote_Requirements" not in job.ad
    can_start = True if brokered or known.state.pool or judged else None
    if waits and not brokered and not known.state.pool:
        causes, cure = prospects.advice(job.ad, [known])
        if causes:
            can_start, command = False, cure or f"gridgate rm {job.id}"
            details += causes
    return Explanation(
        summary=f"Job {job.id} {_stage(attempt)}.",
        since=since,
        waits=waits,
        can_start=can_start if waits else None,
        details=tuple(details),
        command=command,
    )


def _stage(attempt: AttemptState) -> str:
    site = attempt.endpoint.site
    if attempt.stop:
        return f"waits for {site} to confirm that it has stopped there, and then starts again"
    if attempt.phase >= Phase.ENDED:
        return f"has ended at {site}, and waits for its outputs to be fetched"
    if attempt.phase < Phase.STARTED:
        return f"waits to be sent to {site}" if attempt.phase is Phase.NEW else f"is being sent to {site}"
    if attempt.running:
        return f"is running at {site}"
    return f"waits in the queue of {site}" + (f", which says: {attempt.detail}" if attempt.detail else "")
