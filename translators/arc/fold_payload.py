"""Puts what a job runs, and its files and variables, into a Draft."""

import posixpath

from translators.arc import values
from translators.arc.draft import Draft, Folded, conflict, merged_list
from translators.arc.grammar import Relation
from translators.classad.jobad import NULL_FILE
from translators.errors import InputError
from translators.job import FateKind, Input, url_scheme


def executable(draft: Draft, relation: Relation) -> Folded:
    name = values.single(relation)
    if draft.job.executable:
        same = posixpath.basename(name) == posixpath.basename(draft.job.executable)
        return Folded(("executable",)) if same else conflict(f"executable={name}", "executable")
    if name.startswith(("/", "$")):
        draft.change(executable=name, transfer_executable=False)
    elif name:
        draft.change(executable=draft.job.path(draft.location("inputfiles", name) or values.sandbox_path(name)))
    return Folded(("executable",))


def arguments(draft: Draft, relation: Relation) -> Folded:
    return draft.settle(relation, "arguments", "arguments", values.strings(relation))


def stream(draft: Draft, relation: Relation) -> Folded:
    name = values.single(relation)
    command = {"stdin": "input", "stdout": "output", "stderr": "error"}[relation.name]
    if name in ("", NULL_FILE):
        return Folded((command,))
    if relation.name == "stdin":
        path = draft.location("inputfiles", name) or name
    else:
        path = draft.stream_names[relation.name] = values.sandbox_path(name)
    current = getattr(draft.job, relation.name)
    agrees = posixpath.basename(current) == posixpath.basename(path) or current == draft.location("outputfiles", path)
    return draft.settle(relation, command, relation.name, path, agrees)


def join(draft: Draft, relation: Relation) -> Folded:
    if not values.flag(relation):
        return Folded(fate=FateKind.EXACT, reason="stdout and stderr stay apart, as usual")
    if not draft.job.stdout:
        raise InputError("join sends stderr to stdout, but no stdout is named; add one")
    if "stdout" in draft.stream_names:
        draft.stream_names.setdefault("stderr", draft.stream_names["stdout"])
    return draft.settle(relation, "error", "stderr", draft.job.stdout)


def inputfiles(draft: Draft, relation: Relation) -> Folded:
    job = draft.job
    inputs = list(job.inputs)
    sources = {item.name: job.path(item.source) for item in inputs}
    if job.transfer_executable:
        sources[posixpath.basename(job.executable)] = job.executable
    clashes, entries = [], []
    for item in values.transfers(relation):
        if item.name == ".":
            raise InputError(f"inputfiles must name each file; {item.entry[0]} is the whole folder")
        source = job.path(item.location or item.name)
        if item.name not in sources:
            sources[item.name] = source
            inputs.append(Input(item.location or item.name, item.name))
        elif item.location and posixpath.normpath(sources[item.name]) != posixpath.normpath(source):
            clashes.append(item.name)
            continue
        if item.has_options:
            entries.append(item.entry)
    draft.change(inputs=tuple(inputs))
    return merged_list(relation, ("transfer_input_files",), entries, clashes)


def outputfiles(draft: Draft, relation: Relation) -> Folded:
    job = draft.job
    listed = values.transfers(relation)
    entries = [item.entry for item in listed if item.has_options or item.entry[0].startswith("@")]
    outputs, remaps, kept, clashes = job.outputs, dict(job.remaps), [], []
    for item in (item for item in listed if not item.entry[0].startswith("@")):
        url = item.location if url_scheme(item.location) else ""
        if streams := [stream for stream, name in draft.stream_names.items() if name == item.name]:
            draft.change(**dict.fromkeys(streams if url else (), url))
        elif url and url in (job.stdout, job.stderr):
            continue
        elif item.name == "." and "transfer_output_files" not in draft.stated:
            outputs = None
            draft.change(output_destination=job.output_destination or url)
        elif item.name == "." or (url and remaps.setdefault(item.name, url) != url):
            clashes.append(item.entry[0])
        else:
            kept.append(item)
            if "/" in item.name and not job.preserve_relative_paths:
                remaps.setdefault(item.name, posixpath.join(job.output_destination, item.name))
    # A job with no list gets back every new top-level file, and a list would take that away.
    needs_list = any(item.is_folder or "/" in item.name for item in kept)
    if outputs is not None or needs_list:
        names = (item.name + "/" * (item.is_folder and bool(url_scheme(item.location))) for item in kept)
        outputs = tuple(dict.fromkeys([*(outputs or ()), *names]))
    draft.change(outputs=outputs, remaps=remaps)
    means = ["transfer_output_files"]
    if any(url_scheme(item.location) for item in kept):
        means.append("transfer_output_remaps")
    if draft.job.output_destination != job.output_destination:
        means.append("output_destination")
    folded = merged_list(relation, tuple(means), entries, clashes)
    if needs_list and draft.stated and "transfer_output_files" not in draft.stated and not clashes:
        return folded._replace(fate=FateKind.APPROXIMATE, reason="only the files in outputfiles come home")
    return folded


def executables(draft: Draft, relation: Relation) -> Folded:
    names = set(map(values.sandbox_path, values.strings(relation)))
    inputs = {item.name for item in draft.job.inputs}
    draft.change(executable_inputs=draft.job.executable_inputs | (names - {posixpath.basename(draft.job.executable)}))
    for name in sorted(names - inputs - {posixpath.basename(draft.job.executable)}):
        if not any(not folder or name.startswith(folder + "/") for folder in inputs):
            raise InputError(f"executables names {name}, which is not an input file; add it to inputfiles")
    return Folded(("transfer_input_files",))


def environment(draft: Draft, relation: Relation) -> Folded:
    job = draft.job
    wanted = {row[0]: row[1] for row in values.rows(relation, most=2)}
    if odd := [name for name in wanted if "=" in name]:
        raise InputError(f'a variable\'s name can\'t hold =, as {odd[0]} does; write ("NAME" "value")')
    declared = job.declared_environment
    draft.change(environment={**job.environment, **wanted, **declared}, inherited=job.inherited - set(wanted))
    clashes = [name for name, value in wanted.items() if declared.get(name, value) != value]
    return merged_list(relation, ("environment",), [], clashes)
