"""The steps of `gridgate sites check` for a batch site."""

from collections.abc import Iterator

from backends.base import CheckStep, SiteError
from backends.batch.dialect import BatchDialect
from backends.batch.workdir import Workdir
from translators.job import Job
from translators.translation import Order, Translation

PLAIN_JOB = Job(executable="/bin/true", iwd="/")  # for a dialect to try the site's settings on


def check_site(dialect: BatchDialect, workdir: Workdir, gateway_id: str) -> Iterator[CheckStep]:
    """The steps in turn. The caller stops at the first that fails."""
    later = f"Try again later, or ask the site whether {dialect.system} is up."
    try:
        yield from dialect.check_access()
        kinds = dialect.node_kinds()
    except SiteError as error:
        yield CheckStep(dialect.system.lower(), False, str(error), later)
        return
    yield CheckStep(dialect.system.lower(), True, "the controller answers")

    try:
        workdir.make()
    except SiteError as error:
        yield CheckStep("workdir", False, str(error), "Set `workdir` to a folder with room that you can write in.")
        return
    yield CheckStep("workdir", True, f"{dialect.access.workdir} is writable")

    yield _check_queues(dialect, {kind.queue: kind.is_up for kind in kinds})

    def write(job: Job) -> Translation:
        return dialect.write([Order(job, token=gateway_id + "0" * 16)], 1)[0]

    try:
        yield from dialect.check_settings(write)
    except SiteError as error:
        yield CheckStep("options", False, str(error), later)


def _check_queues(dialect: BatchDialect, is_up: dict[str, bool]) -> CheckStep:
    word, usable = dialect.queue_word, ", ".join(name for name in is_up if is_up[name])
    cure = f"Set `queue` to one of: {usable}." if usable else f"Ask the site for a {word} that you may use."
    if bad := next((name for name in dialect.default_queues.split(",") if name and not is_up.get(name)), None):
        return CheckStep("queues", False, f"the {word} {bad} {'is not up' if bad in is_up else 'is unknown'}", cure)
    return CheckStep("queues", bool(usable), usable or f"no {word} is up", "" if usable else cure)
