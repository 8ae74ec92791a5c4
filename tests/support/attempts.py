"""Drives a backend as the agent does, without a store."""

import secrets

from backends import staging
from backends.arc.backend import ArcBackend
from backends.arc.kind import ARC
from backends.base import Attempt, Context, Parcel, RemoteState
from tests.support.waiting import eventually
from translators.translation import Order


def new_context(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return Context(folder, secrets.token_hex(4))


def pack(backend, context, jobs):
    site_schemes = (
        ARC.site_schemes if isinstance(backend, ArcBackend) else getattr(backend, "site_schemes", frozenset())
    )
    orders = [
        Order(
            job,
            staging.gather(job, site_schemes, context.folder / "urls"),
            context.gateway_id + secrets.token_hex(8),
        )
        for job in jobs
    ]
    return [
        Parcel(Attempt(order.token, order.job), order.manifest, translation)
        for order, translation in zip(orders, backend.translate(orders), strict=True)
    ]


def create(backend, parcels):
    """The parcels with their remote ids."""
    ids = {}
    while waiting := [parcel for parcel in parcels if parcel.attempt.token not in ids]:
        ids |= backend.create(waiting)
    assert all(isinstance(remote_id, str) for remote_id in ids.values()), ids
    return [parcel._replace(attempt=parcel.attempt._replace(remote_id=ids[parcel.attempt.token])) for parcel in parcels]


def send(backend, context, jobs):
    parcels = create(backend, pack(backend, context, jobs))
    assert not backend.start(parcels)
    return [parcel.attempt for parcel in parcels]


def await_state(backend, attempts, *states, timeout=180):
    eventually(lambda: all(report.state in states for report in backend.poll(attempts).values()), timeout, pause=0.3)


def finish(backend, attempts):
    """The outcomes, in order, with the site cleaned."""
    await_state(backend, attempts, RemoteState.ENDED, RemoteState.ABSENT)
    outcomes = backend.collect(attempts)
    backend.clean(attempts)
    return [outcomes[attempt.token] for attempt in attempts]
