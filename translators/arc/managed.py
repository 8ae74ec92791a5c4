"""Starts the runner and names the files that the gateway and the CE exchange."""

from collections.abc import Sequence

from translators import runner
from translators.arc import uploads
from translators.arc.facts import SITE_SCHEMES
from translators.arc.request import Request
from translators.arc.values import Transfer
from translators.job import url_scheme

NAME_PREFIX = "gridgate-"
SITE_OUTPUT = f"{runner.FOLDER}/site.out"

_EVEN_AFTER_FAILURE = "preserve=yes"


def launch(request: Request, entries: Sequence[Transfer]) -> None:
    """`entries` are those of `arc_rsl` that say more than a Job can: URL options and `@` lists."""
    order = request.order
    options = {item.location: item.entry[1:] for item in entries if item.has_options}
    runner.claim(request.ledger, order)
    request.documents = runner.documents(order, pack=True, site_schemes=SITE_SCHEMES)
    request.say("executable", "/bin/sh")
    request.say("arguments", runner.SCRIPT)
    request.say("jobname", NAME_PREFIX + order.token)
    request.say("stdout", SITE_OUTPUT)
    request.say("stderr", SITE_OUTPUT)
    _inputs(request, options)
    _outputs(request, options)
    for item in entries:
        if item.entry[0].startswith("@"):
            request.say("outputfiles", item.entry)


def _inputs(request: Request, options: dict[str, tuple[str, ...]]) -> None:
    order = request.order
    direct, archived = uploads.plan(order)
    sizes = [(document.name, len(document.content)) for document in request.documents]
    sizes += [(file.name, file.size) for file in direct]
    if archived:
        sizes.append((runner.INPUT_ARCHIVE, uploads.archive_size(archived)))
    request.say("inputfiles", *((name, str(size)) for name, size in sizes))
    urls = {item.name: item.source for item in order.job.inputs if url_scheme(item.source) in SITE_SCHEMES}
    if urls:
        request.ledger.exact("transfer_input_files", "", "the CE itself fetches the URLs")
    for name, url in (urls | dict(order.manifest.urls)).items():
        request.say("inputfiles", (name, *options.get(url, (url,))), by="transfer_input_files" * (name in urls))


def _outputs(request: Request, options: dict[str, tuple[str, ...]]) -> None:
    job = request.job
    by_site = runner.sent_by_site(job, SITE_SCHEMES)
    kept = [runner.FOLDER]
    if any(path.startswith(runner.FOLDER + "/") for path in by_site):
        # Once a file in a folder is named, a CE deletes the folder's other files.
        kept = [runner.RECORD, runner.OUTPUT_ARCHIVE, SITE_OUTPUT, *runner.streams_of(job)]
    request.say("outputfiles", *((path, "") for path in kept if path not in by_site))
    folders = {path for output, path in runner.output_paths(job).items() if output.endswith("/")}
    for path, url in by_site.items():
        name = "./" * path.startswith("@") + path + "/" * (path in folders)
        by = "transfer_output_remaps" if url in job.remaps.values() else "output_destination"
        request.say("outputfiles", (name, *options.get(url, (url, _EVEN_AFTER_FAILURE))), by=by)
    if job.outputs is None and url_scheme(job.output_destination) in SITE_SCHEMES:
        reason = "a CE sends only files that transfer_output_files names, so the others go through the gateway"
        request.ledger.emulated("output_destination", reason)
