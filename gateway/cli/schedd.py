"""The flags by which HTCondor's tools name a schedd. Here that is the gateway itself, or one of its sites."""

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag

NAME = Flag(
    "-name", "this gateway's SCHEDD_NAME, which changes nothing; or a site, by its name or its schedd's", "NAME"
)
POOL = Flag("-pool", "the same, by COLLECTOR_HOST", "HOST")
DEBUG = Flag("-debug", "accepted, with no effect")


def site_named(gate: Gateway, arguments: Arguments) -> str | None:
    """Return the site that `-name`, `-remote` or `-pool` means, or None if they mean the whole gateway."""
    if schedds := arguments.all("-name", "-remote"):
        return gate._front.site_of_schedd(schedds[-1].values[0])
    return gate._front.site_of_pool(arguments.value("-pool")) if "-pool" in arguments else None
