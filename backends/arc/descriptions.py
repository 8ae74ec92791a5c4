"""Writing jobs for this CE, and sending their descriptions in bulk."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from backends.arc.delegation import Delegation
from backends.arc.glue import Information
from backends.arc.rest import Rest, Unreadable
from backends.base import Parcel, PermanentError, SiteError
from backends.halving import by_halves
from translators import runner
from translators.arc import adl, writer
from translators.arc.facts import SITE_SCHEMES, ArcFacts
from translators.classad import own_attributes
from translators.job import Job, url_scheme
from translators.translation import Order, Translation

_REQUEST_BYTES = 2 << 20
_ANONYMOUS = {"http", "dav", "ftp", "s3", "s3+http", "s3+https"}
_ONLY_WITH_PROXY = {"davs", "gsiftp", "httpg", "srm"}
_NO_PROXY = "needs an X.509 proxy, but the login is a token alone; name a proxy with x509userproxy as well"


def translate(
    orders: Sequence[Order], facts: ArcFacts, information: Information, delegation: Delegation | None
) -> list[Translation]:
    """Write each job in xRSL or ADL. The CE is asked for its software or a delegation only if a job needs that."""
    if any(_names_software(order.job, facts) for order in orders) and (info := information.recent()).queues:
        facts = replace(facts, runtime_environments=info.runtime_environments)
    delegation_id, translations = "", []
    for order in orders:
        job = order.job
        urls = [*(url for _, url in order.manifest.urls), *runner.sent_by_site(job, SITE_SCHEMES).values()]
        needs = {url_scheme(url) for url in urls} - _ANONYMOUS | ({"ENV/PROXY"} if gets_proxy(job) else set())
        # A CE may give ENV/PROXY to all jobs, and that file has no key unless the proxy is delegated.
        needs |= {"named"} if job.ad.text("x509userproxy") or job.ad.value(own_attributes.USE_PROXY) is True else set()
        if needs and delegation:
            delegation_id = delegation_id or delegation.current()
        write = adl.write if adl.needs_adl(job) else writer.write
        (translation,) = write([order], replace(facts, delegation_id=delegation_id if needs else ""))
        if not delegation and (unmet := needs & {"ENV/PROXY", *_ONLY_WITH_PROXY}):
            translation = replace(translation, refusal=f"{min(unmet)} {_NO_PROXY}")
        translations.append(translation)
    return translations


def gets_proxy(job: Job) -> bool:
    return any(
        "ENV/PROXY" in text.upper() for text in (*job.runtime_environments, job.extra_xrsl, job.ad.text("ArcResources"))
    )


def _requests_for(parcels: Sequence[Parcel]) -> list[list[Parcel]]:
    """Group the parcels into requests. Only xRSL descriptions can be joined."""
    groups: list[list[Parcel]] = []
    joined: list[Parcel] = []
    size = 0
    for parcel in parcels:
        text = parcel.translation.documents[0].text
        if parcel.translation.target != writer.TARGET:
            groups.append([parcel])
            continue
        if not joined or size + len(text) > _REQUEST_BYTES:
            groups.append(joined := [])
            size = 0
        joined.append(parcel)
        size += len(text)
    return groups


def send(rest: Rest, parcels: Sequence[Parcel]) -> dict[str, str | SiteError]:
    """Create the jobs, and return their ids. Once the CE itself fails, the rest are left out, to be offered again."""
    results: dict[str, str | SiteError] = {}
    for group in _requests_for(parcels):
        for answers in by_halves(functools.partial(_create, rest), group):
            results |= answers
            if not all(isinstance(answer, str | PermanentError) for answer in answers.values()):
                return results
    return results


def _create(rest: Rest, parcels: Sequence[Parcel]) -> dict[str, str | SiteError] | None:
    """One request. None if the CE can't parse one of several descriptions, which fails them all."""
    texts = [parcel.translation.documents[0].content for parcel in parcels]
    tokens = [parcel.attempt.token for parcel in parcels]
    try:
        body = texts[0] if len(texts) == 1 else b"+" + b"".join(b"(%s)" % text for text in texts)
        return dict(zip(tokens, rest.create(body, len(texts)), strict=True))
    except Unreadable as error:
        return None if len(parcels) > 1 else {tokens[0]: PermanentError(str(error))}
    except SiteError as error:
        return dict.fromkeys(tokens, error)


def _names_software(job: Job, facts: ArcFacts) -> bool:
    return bool(job.runtime_environments or (job.gpus and facts.gpu_rte) or "environment" in job.extra_xrsl.lower())
