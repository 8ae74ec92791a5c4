"""A stored job as the server shows it."""

from typing import Any, cast

from gateway import Event
from gateway.api.board import batch_name, state_of
from gateway.formatting import defined_attributes, job_id
from gateway.web import shapes
from translators.ad import Ad
from translators.classad import classads, own_attributes
from translators.classad.words import join_environment, split_words, to_variables
from translators.errors import InputError
from translators.job import MASK


def summary(ad: Ad) -> shapes.Job:
    state = state_of(ad)
    exit_code = ad.value("ExitCode")
    return shapes.Job(
        id=job_id(ad),
        state=cast(shapes.State, state),
        batch=batch_name(ad),
        command=f"{ad.text('Cmd').rpartition('/')[2]} {ad.text('Arguments') or ad.text('Args')}".strip(),
        site=ad.text(own_attributes.SITE),
        exit_code=exit_code if isinstance(exit_code, int) else None,
        hold_reason=ad.text("HoldReason") if state == "held" else "",
        submitted=ad.integer("QDate"),
        since=ad.integer("EnteredCurrentStatus"),
    )


def mentions(job: shapes.Job, text: str) -> bool:
    return text.casefold() in "\n".join((job.batch, job.command, job.site, job.hold_reason)).casefold()


def row(ad: Ad) -> dict[str, Any]:
    """A job as the page lists it."""
    job = summary(ad)
    ending = f"signal {ad.value('ExitSignal')}" if job.exit_code is None else f"exit code {job.exit_code}"
    return {**vars(job), "note": ending if job.state == "failed" else job.hold_reason}


def row_has(ad: Ad, text: str) -> bool:
    """Whether the text is in the job's row, or in the name of its pack."""
    shown = row(ad)
    cells = [shown[name] for name in ("state", "batch", "command", "site", "note")]
    return text.casefold() in "\n".join((*cells, ad.text(own_attributes.PACK)[-8:])).casefold()


def detail(ad: Ad, events: list[Event]) -> shapes.JobDetail:
    attributes = {name: classads.as_json(value) for name, value in defined_attributes(_masked(ad))}
    return shapes.JobDetail(**vars(summary(ad)), ad=attributes, events=events)


def _masked(ad: Ad) -> Ad:
    inherited = ad.value(own_attributes.INHERITED)
    if not isinstance(inherited, tuple) or not ad.text("Environment"):
        return ad
    try:
        variables = to_variables(split_words(ad.text("Environment")))
    except InputError:
        return ad | {"Environment": MASK}
    shown = {name: MASK if name in inherited else value for name, value in variables.items()}
    return ad | {"Environment": join_environment(shown)}
