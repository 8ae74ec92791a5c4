"""The steps around a job that its site's settings ask of the node: the prologue, and moving URLs. See steps.sh."""

from collections.abc import Callable, Iterator
from shlex import join, quote

from translators.classad.universes import image_of
from translators.job import Job
from translators.runner import urls

LOAD = 'eval "$gg_steps"'


def prologue(job: Job) -> Iterator[str]:
    if job.prologue:
        yield join(["prologue", job.prologue, *filter(str.isidentifier, job.declared_environment)])


def fetches(job: Job, sources: dict[str, str], programs: frozenset[str]) -> Iterator[str]:
    """`sources` has each input under its path in the sandbox. An image is large and only read, so it is not copied."""
    image = image_of(job.ad)
    for name, source in sources.items():
        if way := urls.at_node(job, source):
            kind = "link" if way.kind == "path" and image in (name, source) else way.kind
            yield join(["fetch", kind, way.command, way.location, name])
            if name in programs:
                yield f'chmod 755 "$gg_sandbox"/{quote(name)}'


def send(job: Job, path: str, destination: str) -> str:
    """The command that sends a path of the sandbox; empty if the node does not."""
    way = urls.at_node(job, destination)
    return join(["send", way.kind, way.command, way.location, path]) if way else ""


def new_files(job: Job, destination_of: Callable[[str], str]) -> str:
    """The body of `found`, which the runner calls with each new file; empty if the node sends none of them."""
    remapped = {name: send(job, name, destination_of(name)) for name in job.remaps}
    way = urls.at_node(job, job.output_destination.rstrip("/") + "/")
    if not way and not any(remapped.values()):
        return ""
    listing = 'list "$1"'
    others = f'{join(["send", way.kind, way.command, way.location])} "$1"' if way else listing
    cases = "".join(f"{quote(name)}) {command or listing} ;; " for name, command in remapped.items())
    return f"case $1 in {cases}*) {others} ;; esac"
