"""The answer for a job that is still at the gateway, or not even submitted."""

from collections.abc import Sequence

from gateway.explain import prospects
from gateway.explain.explanation import Explanation
from gateway.explain.prospects import HAS_ROOM
from gateway.explain.site_facts import SiteFacts
from gateway.store.database import Store
from translators.ad import Ad
from translators.classad import own_attributes
from translators.job import Command


def outlook(
    store: Store, ad: Ad, commands: tuple[Command, ...], sites: Sequence[SiteFacts], backlog: int
) -> Explanation:
    """Its summary is what the job waits for, to follow "waits for"; empty if a site has room."""
    verdicts = prospects.verdicts(store, ad, commands, sites, backlog)
    chances = {verdict.can_start for verdict in verdicts}
    can_start = True if True in chances else None if None in chances else False
    hopeful = [verdict for verdict in verdicts if verdict.can_start is not False]
    usable = [verdict for verdict in hopeful if verdict.offer]
    details, command = mending(ad, sites) if can_start is False else ((), "")
    if not usable:
        command = next((verdict.command for verdict in hopeful if verdict.command), command)
    table = {known.endpoint.site: verdict.text for known, verdict in zip(sites, verdicts, strict=True)}
    if any(verdict.text == HAS_ROOM for verdict in verdicts):
        cause = ""
    elif not ad.value(own_attributes.SITES):
        cause = f"{sites[0].endpoint.site}: {verdicts[0].text}"
    elif usable:
        cause = "room at one of its sites"
    else:
        cause = "one of its sites to be usable" if hopeful else "a site that fits it, and none does"
    return Explanation(
        summary=cause,
        waits=True,
        can_start=can_start,
        sites=site_table(ad, table),
        details=details,
        command=command,
    )


def mending(ad: Ad, sites: Sequence[SiteFacts]) -> tuple[tuple[str, ...], str]:
    """Why the job fits nowhere, and the command that would make it fit."""
    lines = prospects.advice(ad, sites)
    start = lines[-1].find(": gridgate qedit ") if lines else -1
    return (tuple(lines), "") if start < 0 else (tuple(lines[:-1]), lines[-1][start + 2 :])


def site_table(ad: Ad, verdicts: dict[str, str]) -> tuple[tuple[str, str], ...]:
    if not ad.value(own_attributes.SITES):
        return ()
    left_out = {
        site: f"it was left out at submit: {why}"
        for site, why in own_attributes.by_site(ad, own_attributes.PASSED_OVER).items()
    }
    return tuple((verdicts | left_out).items())
