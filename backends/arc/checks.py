"""`sites check` for a CE."""

from collections.abc import Iterator

from backends.arc.connection import Unreachable, Untrusted
from backends.arc.glue import Information
from backends.arc.rest import Rest
from backends.base import CheckStep, CheckWarning, SiteError
from backends.credentials.files import moment
from translators.arc.facts import ArcFacts

_DELEGATES_FROM = (6, 14)
_ASK_THE_SITE = "Try again later, and tell the site if it lasts."


def check(rest: Rest, information: Information, facts: ArcFacts) -> Iterator[CheckStep]:
    connection, step = rest.connection, "reach"
    try:
        untrusted = None
        try:
            connection.probe()
        except Untrusted as error:
            untrusted = error
        yield CheckStep(step, True, f"{rest.host} answers")
        if untrusted:
            raise untrusted
        yield CheckStep("trust", True, "its certificate is from a CA that you trust")

        step = "login"
        rest.act("status", ["0"])  # listing our jobs would have the CE read everybody's
        credential = connection.credential()
        until = f", until {moment(credential.expires)}" if credential.expires else ""
        yield CheckStep(step, True, f"as {credential.identity or 'the bearer'} with {credential.path}{until}")

        step = "queues"
        yield (queues := _check_queues(rest.host, information, facts))
        if queues.passed and () < (version := information.recent().version) < _DELEGATES_FROM:
            detail = f"ARC {'.'.join(map(str, version))} passes no proxy on to jobs or to their URLs"
            yield CheckWarning("version", True, detail, "Ask the site to upgrade to 6.14 or later.")
    except Unreachable as error:
        yield CheckStep(error.step, False, error.cause, error.cure)
    except SiteError as error:
        yield CheckStep(step, False, str(error), _ASK_THE_SITE)


def _check_queues(host: str, information: Information, facts: ArcFacts) -> CheckStep:
    info = information.fresh()
    usable = ", ".join(queue for queue in info.queues if queue not in info.closed)
    if not usable:
        return CheckStep("queues", False, f"{host} shows no queue that takes jobs", _ASK_THE_SITE)
    for key, queue in (("queue", facts.queue), ("gpu_queue", facts.gpu_queue)):
        if queue and (queue not in info.queues or queue in info.closed):
            detail = f"the queue {queue} is closed" if queue in info.closed else f"{host} has no queue {queue}"
            return CheckStep("queues", False, detail, f"Set `{key}` to one of: {usable}.")
    return CheckStep("queues", True, usable)
