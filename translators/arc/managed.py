"""Starts the runner and names the files that the gateway and the CE exchange."""

import posixpath
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from translators import runner
from translators.arc import uploads
from translators.arc.facts import SITE_SCHEMES
from translators.arc.request import Request
from translators.arc.values import Transfer
from translators.runner import top_level
from translators.runner.urls import is_left_to_site

NAME_PREFIX = "gridgate-"
SITE_OUTPUT = f"{runner.FOLDER}/site.out"  # under its top-level name

_EVEN_AFTER_FAILURE = "preserve=yes"
_OWN_COPY = "cache=copy"  # a CE with a cache would give the job a link to a file that it can't change


def launch(request: Request, entries: Sequence[Transfer]) -> None:
    """`entries` are those of `arc_rsl` that say more than a Job can: URL options and `@` lists."""
    order = request.order
    options = {item.location: item.entry[1:] for item in entries if item.has_options}
    runner.claim(request.ledger, order, site_schemes=SITE_SCHEMES)
    stand_ins = top_level.stand_ins(runner.sent_by_site(order.job, SITE_SCHEMES))
    documents = runner.documents(order, pack=True, site_schemes=SITE_SCHEMES, stand_ins=stand_ins)
    request.documents = top_level.renamed(documents)
    request.say("executable", "/bin/sh")
    request.say("arguments", top_level.name(runner.SCRIPT))
    request.say("jobname", NAME_PREFIX + order.token)
    request.say("stdout", top_level.name(SITE_OUTPUT))
    request.say("stderr", top_level.name(SITE_OUTPUT))
    _inputs(request, options)
    _outputs(request, options, stand_ins)
    for item in entries:
        if item.entry[0].startswith("@"):
            request.say("outputfiles", item.entry)


def _inputs(request: Request, options: dict[str, tuple[str, ...]]) -> None:
    order = request.order
    direct, archived = uploads.plan(order)
    sizes = [(document.name, len(document.content)) for document in request.documents]
    sizes += [(file.name, file.size) for file in direct]
    if archived:
        sizes.append((top_level.name(runner.INPUT_ARCHIVE), uploads.archive_size(archived)))
    request.say("inputfiles", *((name, str(size)) for name, size in sizes))
    urls = {
        item.name: item.source for item in order.job.inputs if is_left_to_site(order.job, item.source, SITE_SCHEMES)
    }
    if urls:
        request.ledger.exact("transfer_input_files", "", "the CE itself fetches the URLs that it can")
    for name, url in (urls | dict(order.manifest.urls)).items():
        entry = options.get(url, (url, _OWN_COPY))
        request.say("inputfiles", (name, *entry), by="transfer_input_files" * (name in urls))


def _outputs(request: Request, options: dict[str, tuple[str, ...]], stand_ins: Mapping[str, str]) -> None:
    job = request.job
    # Where the CE keeps it, the folder has the streams and the checkpoint of a job that was killed.
    kept = [*map(top_level.name, (runner.OUTPUT_ARCHIVE, runner.RECORD, SITE_OUTPUT)), runner.FOLDER]
    request.say("outputfiles", *((path, "") for path in kept))
    folders = {path for output, path in runner.output_paths(job).items() if output.endswith("/")}
    # ARC 7 does not use the job's own delegation for an upload.
    credential = [f"delegationid={request.facts.delegation_id}"] * bool(request.facts.delegation_id)
    for path, url in runner.sent_by_site(job, SITE_SCHEMES).items():
        name = stand_ins.get(path, "./" * path.startswith("@") + path) + "/" * (path in folders)
        by = "transfer_output_remaps" if url in job.remaps.values() else "output_destination"
        target, *rest = options.get(url, (url, _EVEN_AFTER_FAILURE))
        if path in stand_ins and path not in folders and target.endswith("/"):
            target += quote(posixpath.basename(path), errors="surrogateescape")
        own = any(option.startswith("delegationid=") for option in rest)
        request.say("outputfiles", (name, target, *rest, *(() if own else credential)), by=by)
    if job.outputs is None and is_left_to_site(job, job.output_destination, SITE_SCHEMES):
        reason = "a CE sends only files that transfer_output_files names, so the others go through the gateway"
        request.ledger.emulated("output_destination", reason)
