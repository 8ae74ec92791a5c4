"""The steps of `sites check` for a remote pool."""

from collections.abc import Callable, Iterator

from backends.base import CheckStep, CredentialError, SiteError
from backends.condor import login, slots
from backends.condor.link import Link
from translators.ad import Ad

_LISTED = 10


def run(link: Link) -> Iterator[CheckStep]:
    address = link.address
    port = "Check the host and port in `resource` (9618 for a pool, 9619 for a CE), and any firewall on the way."
    steps: tuple[tuple[str, Callable[[Link], str], str], ...] = (
        ("token", _token, login.CURE),
        ("reach", _collector, port),
        ("schedd", _schedd, f"Name a running schedd; `condor_status -pool {address.collector} -schedd` lists them."),
        ("login", _login, f"{login.CURE} For a CE, set X509_CERT_DIR to a folder with its CA."),
        ("queues", _slots, port),
    )
    for name, step, cure in steps:
        try:
            yield CheckStep(name, True, step(link))
        except SiteError as error:
            yield CheckStep(name, False, str(error).partition(login.CURE)[0].rstrip(), cure)
            return


def _token(link: Link) -> str:
    login.read(link.token_file)
    return f"{link.token_file} is fresh"


def _collector(link: Link) -> str:
    link.call("schedds")
    return f"the collector {link.address.collector} answers"


def _schedd(link: Link) -> str:
    name, known = link.address.schedd, link.call("schedds")
    if not name.startswith("<") and name.lower() not in map(str.lower, known):
        raise SiteError(f"the collector knows no schedd named {name}; it knows {', '.join(known[:_LISTED]) or 'none'}")
    try:
        link.call("query", constraint="false", attributes=["ClusterId"])
    except CredentialError:
        return f"the schedd {name} answers, and asks for a login"
    return f"the schedd {name} answers"


def _login(link: Link) -> str:
    try:
        return f"logged in as {link.call('whoami')}"
    except CredentialError:
        raise
    except SiteError as error:
        raise CredentialError(f"the token in {link.token_file} may not submit jobs: {error}") from None


def _slots(link: Link) -> str:
    kinds = slots.fold(map(Ad, link.call("slots")))
    if not kinds:
        return "the collector lists no slots, as is usual for a CE"
    free, total = (sum(kind.integer(name) for kind in kinds) for name in ("FreeCpus", "TotalCpus"))
    return f"{free} of {total} CPUs are free"
