"""Starts the payload itself and names its files, for `arcsub` run in the job's folder."""

import posixpath
import re
from collections.abc import Sequence

from translators import runner
from translators.arc.facts import SITE_SCHEMES
from translators.arc.request import Request
from translators.arc.values import Transfer, local_path
from translators.job import Job, url_scheme
from translators.runner.checkpoints import saves_on_eviction
from translators.translation import USE_THE_GATEWAY

_PLAIN_NAME = re.compile(r"[\w.+,=%-]")
_MANGLED_ARGUMENT = re.compile(r"[$`\\\n]")
_MANGLED_VALUE = re.compile(r"[\\\n]")
_SIZE = re.compile(r"[0-9]+(\.[0-9]+)?")


def launch(request: Request, entries: Sequence[Transfer]) -> None:
    """`entries` are those of `arc_rsl` that say more than a Job can: URL options and `@` lists."""
    job = request.job
    options = {item.location: item.entry[1:] for item in entries if item.has_options}
    inputs, runnable = _inputs(request)
    declared = set(inputs)
    _command(request, inputs)
    if job.name:
        request.say("jobname", job.name, by="batch_name")
    if job.stdin:
        request.say("stdin", _sent_as(job, job.stdin, inputs), by="input")
    streams = _streams(request)
    for name, source in inputs.items():
        _list_input(request, name, source, options, name in declared)
    if runnable:
        request.say("executables", *runnable, by="transfer_input_files")
    _outputs(request, options)
    for name, url in streams.items():
        request.say("outputfiles", (name, *options.get(url, (url,))), by="output_destination transfer_output_files")
    for item in entries:
        if item.entry[0].startswith("@"):
            request.say("outputfiles", item.entry)
    _environment(request)
    request.ledger.approximate("initialdir", "", "inputs are taken from there, but arcget chooses where outputs go")
    for command in ("output", "error", "input", "arguments", "environment", "getenv", "transfer_input_files"):
        request.ledger.exact(command, "")
    for command in ("should_transfer_files", "transfer_output_files", "preserve_relative_paths"):
        request.ledger.exact(command, "")
    if saves_on_eviction(job.ad):
        request.ledger.approximate("when_to_transfer_output", "", "ARC keeps outputs only when the job ends")
    request.ledger.exact("when_to_transfer_output", "")


def _inputs(request: Request) -> tuple[dict[str, str], list[str]]:
    """The source of each sandbox file, and the names of those that are programs."""
    job, manifest = request.job, request.order.manifest
    declared = {item.name: job.path(local_path(item.source)) for item in job.inputs}
    program = runner.executable_name(job) if job.transfer_executable else ""
    ours = {program, runner.stdin_name(job, manifest) if job.stdin else ""} - declared.keys()
    files = [file for file in manifest.files if file.name not in ours]
    folders = {file.name for file in files if file.is_folder}
    inputs = {name: source for name, source in declared.items() if name and name not in folders}
    inputs |= {file.name: file.source for file in files if not file.is_folder and file.name not in inputs}
    if empty := folders - {posixpath.dirname(file.name) for file in files}:
        request.ledger.dropped("transfer_input_files", f"arcsub can't send an empty folder: {', '.join(sorted(empty))}")
    if "" in declared and not manifest.files:
        reason = f"arcsub needs each file's name, and {declared['']} could not be listed; translate where it is"
        request.ledger.dropped("transfer_input_files", reason)
    runnable = job.executable_inputs | {file.name for file in files if file.mode & 0o100}
    return inputs, [name for name in inputs if name in runnable]


def _sent_as(job: Job, path: str, inputs: dict[str, str]) -> str:
    """The sandbox name of the executable or stdin, which joins `inputs`. The node's shell sees it unquoted."""
    source = job.path(local_path(path))
    for name, other in inputs.items():
        if other == source and _plain(name.replace("/", "")) == name.replace("/", ""):
            return name
    name = _plain(posixpath.basename(source.partition("?")[0] if url_scheme(source) else source))
    while name in inputs or name in ("", ".", ".."):
        name = "_" + name
    inputs[name] = source
    return name


def _plain(name: str) -> str:
    return "".join(character if _PLAIN_NAME.match(character) else "_" for character in name)


def _command(request: Request, inputs: dict[str, str]) -> None:
    job = request.job
    program, arguments, but = job.executable, job.arguments, ""
    if job.transfer_executable:
        program = _sent_as(job, program, inputs)
    elif not program.startswith(("/", "$")) and posixpath.normpath(program) not in inputs:
        program, arguments = "/usr/bin/env", (program, *arguments)
        but = f"ARC searches no PATH, so env starts {job.executable}"
    elif _MANGLED_ARGUMENT.search(program):
        but = "the node's shell changes $, ` and \\ in the executable's name"
    request.say("executable", program, by="executable transfer_executable", but=but)
    if arguments:
        odd = [str(place) for place, text in enumerate(job.arguments, 1) if _MANGLED_ARGUMENT.search(text)]
        but = f"the node's shell changes $, `, \\ and line breaks, as in argument {', '.join(odd)}; {USE_THE_GATEWAY}"
        request.say("arguments", *arguments, by="arguments", but=but if odd else "")
    _note_comments(request, "arguments", *arguments)


def _note_comments(request: Request, command: str, *texts: str) -> None:
    if any("(*" in text.rpartition("*)")[2] for text in texts):
        request.ledger.approximate(command, "", f"arcsub takes (* for the start of a comment; {USE_THE_GATEWAY}")


def _streams(request: Request) -> dict[str, str]:
    """Returns the URL of each stream that the CE sends on."""
    job = request.job
    names: dict[str, str] = {}
    urls = {}
    for attribute, command, path in (("stdout", "output", job.stdout), ("stderr", "error", job.stderr)):
        if not path:
            continue
        destination = job.stream_destination(path)
        name = _plain(posixpath.basename(path))
        while names.setdefault(name, destination) != destination:
            name = "_" + name
        if url_scheme(local_path(destination)):
            urls[name] = destination
        same = name in urls or posixpath.normpath(destination) == job.path(name)
        but = "" if same else f"ARC takes only a plain name here, so arcget brings it back as {name}"
        request.say(attribute, name, by=command, but=but)
    return urls


def _list_input(request: Request, name: str, source: str, options: dict[str, tuple[str, ...]], declared: bool) -> None:
    job = request.job
    scheme = url_scheme(source)
    if not scheme and not any("initialdir" in command.means for command in job.commands):
        source = source.removeprefix(job.iwd.rstrip("/") + "/")
        # ARC would take these for a URL, a list of URLs, or a size.
        source = (
            "./" + source
            if re.match(r"[@#]|[^/]*:", source) or (source != name and _SIZE.fullmatch(source))
            else source
        )
    if source == name and not declared:
        return  # arcsub adds the executable and stdin itself
    but = f"few CEs can fetch {scheme}:// URLs" if scheme and scheme not in SITE_SCHEMES else ""
    entry = (name, *options.get(source, ("" if source == name else source,)))
    request.say("inputfiles", entry, by="transfer_input_files" if declared else "", but=but)
    _note_comments(request, "transfer_input_files", name, source)


def _outputs(request: Request, options: dict[str, tuple[str, ...]]) -> None:
    job, ledger = request.job, request.ledger
    if job.output_destination and not url_scheme(local_path(job.output_destination)):
        ledger.dropped("output_destination", f"arcget chooses the local folder; {USE_THE_GATEWAY}")
    outputs = job.outputs
    if outputs is None:
        url = job.output_destination.rstrip("/") + "/" if url_scheme(local_path(job.output_destination)) else ""
        but = "ARC keeps the whole folder, inputs included; list the files in transfer_output_files"
        request.say("outputfiles", ("/", url), by="transfer_output_files" + " output_destination" * bool(url), but=but)
        outputs = tuple(name for name, place in job.remaps.items() if url_scheme(local_path(place)))
    for output in outputs:
        path, destination = posixpath.normpath(output), local_path(job.destination(output))
        if path.startswith(("/", "../")):
            ledger.dropped("transfer_output_files", f"ARC keeps only files inside the job's folder, not {output}")
            continue
        name = "./" * path.startswith("@") + path + "/" * output.endswith("/")
        remapped = path in job.remaps or posixpath.basename(path) in job.remaps
        if url_scheme(destination):
            by = "transfer_output_files " + ("transfer_output_remaps" if remapped else "output_destination")
            request.say("outputfiles", (name, *options.get(destination, (destination,))), by=by)
        else:
            moved = posixpath.normpath(destination) != job.path(path) and not remapped
            but = f"arcget keeps the path {path}" if moved and not job.output_destination else ""
            request.say("outputfiles", (name, ""), by="transfer_output_files", but=but)
        _note_comments(request, "transfer_output_files", name)
    if renamed := [name for name, place in job.remaps.items() if place != name and not url_scheme(local_path(place))]:
        ledger.dropped("transfer_output_remaps", f"arcget does not rename {', '.join(renamed)}; {USE_THE_GATEWAY}")
    ledger.exact("transfer_output_remaps", "")


def _environment(request: Request) -> None:
    job = request.job
    for name, value in job.environment.items():
        command = "getenv" if name in job.inherited else "environment"
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            request.ledger.dropped(command, f"the node's shell can't set a variable named {name}")
            continue
        but = f"the node's shell changes \\ and line breaks, as in {name}" if _MANGLED_VALUE.search(value) else ""
        if name in job.inherited:
            request.say("environment", (name, value))
            request.ledger.approximate(command, "", "the variables are written as they are now")
            if but:
                request.ledger.approximate(command, "", but)
        else:
            request.say("environment", (name, value), by=command, but=but)
        _note_comments(request, command, value)
