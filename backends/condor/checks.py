"""The steps of `sites check` for a remote pool."""

from collections.abc import Callable, Iterator

from backends.base import CheckStep, CredentialError, SiteError
from backends.condor import login, slots
from backends.condor.client import PoolClient, RefusedError
from backends.credentials.files import BadCredentialError
from translators.ad import Ad

_LISTED = 10


def run(client: PoolClient) -> Iterator[CheckStep]:
    address = client.address
    port = "Check the host and port in `resource` (9618 for a pool, 9619 for a CE), and any firewall on the way."
    steps: tuple[tuple[str, Callable[[PoolClient], str], str], ...] = (
        ("token", _token, login.CURE),
        ("reach", _collector, port),
        ("schedd", _schedd, f"Name a running schedd; `condor_status -pool {address.collector} -schedd` lists them."),
        ("login", _login, login.CURE),
        ("queues", _slots, port),
    )
    for name, step, cure in steps:
        try:
            yield CheckStep(name, True, step(client))
        except RefusedError as error:
            yield CheckStep(error.refusal.step, False, error.refusal.cause, error.refusal.cure)
            return
        except SiteError as error:
            yield CheckStep(name, False, error.cause if isinstance(error, BadCredentialError) else str(error), cure)
            return


def _token(client: PoolClient) -> str:
    client.tokens()
    return f"{client.token_file} is fresh"


def _collector(client: PoolClient) -> str:
    client.call("schedds")
    return f"the collector {client.address.collector} answers"


def _schedd(client: PoolClient) -> str:
    name, known = client.address.schedd, client.call("schedds")
    if not name.startswith("<") and name.lower() not in map(str.lower, known):
        raise SiteError(f"the collector knows no schedd named {name}; it knows {', '.join(known[:_LISTED]) or 'none'}")
    try:
        client.call("query", constraint="false", attributes=["ClusterId"])
    except CredentialError:
        return f"the schedd {name} answers, and asks for a login"
    return f"the schedd {name} answers"


def _login(client: PoolClient) -> str:
    try:
        return f"logged in as {client.call('whoami')}"
    except CredentialError:
        raise
    except SiteError as error:
        raise CredentialError(f"the token in {client.token_file} may not submit jobs: {error}") from None


def _slots(client: PoolClient) -> str:
    kinds = slots.fold(map(Ad, client.call("slots")))
    if not kinds:
        return "the collector lists no slots, as is usual for a CE"
    free, total = (sum(kind.integer(name) for kind in kinds) for name in ("FreeCpus", "TotalCpus"))
    return f"{free} of {total} CPUs are free"
