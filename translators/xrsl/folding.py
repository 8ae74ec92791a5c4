"""Puts relations into a Job's own fields. The reader starts from a blank Job, and `arc_rsl` from a submit file's."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from translators import classads
from translators.errors import InputError
from translators.job import MIB, FateKind, Input, Job, url_scheme
from translators.jobad import NULL_FILE
from translators.xrsl import extras, software, values
from translators.xrsl.grammar import Choice, Node, Relation
from translators.xrsl.periods import read_period
from translators.xrsl.resources import ANY_NODES, PLATFORMS, USUAL_PRIORITY, disk_in_all, memory_per_slot

_REPEATABLE = {"inputfiles", "outputfiles", "executables", "environment", "runtimeenvironment", "notify"}
_REPEATABLE |= {"rslsubstitution"}
_ONLY_ONCE = {"executable", "arguments", "stdin", "stdout", "stderr", "jobname"}


class Folded(NamedTuple):
    """What became of one relation."""

    means: tuple[str, ...] = ()  # the submit commands that now say it
    rest: tuple[Node, ...] = ()  # what only ARC's own languages can say
    fate: FateKind | None = None
    reason: str = ""


def fold(job: Job, nodes: Sequence[Node]) -> tuple[Job, list[Folded]]:
    """What the job already says wins, so folding twice changes nothing. An InputError has a line but no file."""
    groups = [_first_choices(node) for node in nodes]
    flat = [node for group in groups for node in group]
    folder = _Folder(job, flat)
    ranks = {name: rank for rank, name in enumerate(_HANDLERS)}
    results = {id(node): folder.fold(node) for node in sorted(flat, key=lambda node: ranks.get(node.name, len(ranks)))}
    return folder.job, [
        results[id(node)] if id(node) in results else _as_first_choice([results[id(part)] for part in group])
        for node, group in zip(nodes, groups, strict=True)
    ]


def _first_choices(node: Node) -> list[Node]:
    """A Job is one request, so of alternatives that differ in its fields only the first can be kept."""
    if isinstance(node, Relation) or all(
        isinstance(part, Relation) and (part.name == "runtimeenvironment" or part.name not in _HANDLERS)
        for nodes in node.alternatives
        for part in nodes
    ):
        return [node]
    return [chosen for part in node.alternatives[0] for chosen in _first_choices(part)]


def _as_first_choice(parts: list[Folded]) -> Folded:
    return Folded(
        tuple(dict.fromkeys(meaning for part in parts for meaning in part.means)),
        tuple(node for part in parts for node in part.rest),
        FateKind.DROPPED if any(part.fate is FateKind.DROPPED for part in parts) else FateKind.APPROXIMATE,
        "; ".join(["only the first alternative is used", *(part.reason for part in parts if part.reason)]),
    )


def _conflict(what: str, command: str) -> Folded:
    return Folded(fate=FateKind.DROPPED, reason=f"{what} conflicts with `{command}`, which wins; remove one of them")


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, None, error.line or node.line) from None


class _Folder:
    def __init__(self, job: Job, nodes: Sequence[Node]) -> None:
        self.job = job
        self._stated = {meaning for command in job.commands for meaning in command.means}
        self._relations = [node for node in nodes if isinstance(node, Relation)]
        self._last = {relation.name: relation for relation in self._relations if relation.operator == "="}
        self._stream_names: dict[str, str] = {}

    def fold(self, node: Node) -> Folded:
        with _blaming(node):
            if isinstance(node, Choice) or node.name not in _HANDLERS or (node.name, node.operator) == ("queue", "!="):
                return Folded(rest=(extras.checked(node),))
            if node.operator != "=" and node.name not in ("runtimeenvironment", "memory", "disk"):
                raise InputError(f"{node.name} takes only =, not {node.operator}")
            if node.name in _REPEATABLE or node is self._last.get(node.name, node):
                return _HANDLERS[node.name](self, node)
            if node.name in _ONLY_ONCE:
                raise InputError(f"{node.name} is given again further on; remove one of them")
            return Folded(fate=FateKind.DROPPED, reason=f"a later {node.name} replaces this one")

    def _change(self, **fields: Any) -> None:
        self.job = replace(self.job, **fields)

    def _set(self, relation: Relation, command: str, field: str, value: object, agrees: bool = False) -> Folded:
        current = getattr(self.job, field)
        if not current:
            self._change(**{field: value})
        elif current != value and not agrees:
            return _conflict(relation.name, command)
        return Folded((command,))

    def _location(self, attribute: str, name: str) -> str:
        """The source or target that `inputfiles` or `outputfiles` gives a sandbox file; empty if none."""
        for relation in self._relations:
            with _blaming(relation):
                for item in values.transfers(relation) if relation.name == attribute else ():
                    if item.name == posixpath.normpath(name):
                        return item.location
        return ""

    def executable(self, relation: Relation) -> Folded:
        name = values.single(relation)
        if self.job.executable:
            same = posixpath.basename(name) == posixpath.basename(self.job.executable)
            return Folded(("executable",)) if same else _conflict(f"executable={name}", "executable")
        if name.startswith(("/", "$")):
            self._change(executable=name, transfer_executable=False)
        elif name:
            self._change(executable=self.job.path(self._location("inputfiles", name) or values.sandbox_path(name)))
        return Folded(("executable",))

    def arguments(self, relation: Relation) -> Folded:
        return self._set(relation, "arguments", "arguments", values.strings(relation))

    def stream(self, relation: Relation) -> Folded:
        name = values.single(relation)
        command = {"stdin": "input", "stdout": "output", "stderr": "error"}[relation.name]
        if name in ("", NULL_FILE):
            return Folded((command,))
        if relation.name == "stdin":
            path = self._location("inputfiles", name) or name
        else:
            path = self._stream_names[relation.name] = values.sandbox_path(name)
        current = getattr(self.job, relation.name)
        agrees = posixpath.basename(current) == posixpath.basename(path) or current == self._location(
            "outputfiles", path
        )
        return self._set(relation, command, relation.name, path, agrees)

    def join(self, relation: Relation) -> Folded:
        if not values.flag(relation):
            return Folded(fate=FateKind.EXACT, reason="stdout and stderr stay apart, as usual")
        if not self.job.stdout:
            raise InputError("join sends stderr to stdout, but no stdout is named; add one")
        if "stdout" in self._stream_names:
            self._stream_names.setdefault("stderr", self._stream_names["stdout"])
        return self._set(relation, "error", "stderr", self.job.stdout)

    def inputfiles(self, relation: Relation) -> Folded:
        job = self.job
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
        self._change(inputs=tuple(inputs))
        return self._listed(relation, ("transfer_input_files",), entries, clashes)

    def outputfiles(self, relation: Relation) -> Folded:
        job = self.job
        listed = values.transfers(relation)
        entries = [item.entry for item in listed if item.has_options or item.entry[0].startswith("@")]
        outputs, remaps, kept, clashes = job.outputs, dict(job.remaps), [], []
        for item in (item for item in listed if not item.entry[0].startswith("@")):
            url = item.location if url_scheme(item.location) else ""
            if streams := [stream for stream, name in self._stream_names.items() if name == item.name]:
                self._change(**dict.fromkeys(streams if url else (), url))
            elif url and url in (job.stdout, job.stderr):
                continue
            elif item.name == "." and "transfer_output_files" not in self._stated:
                outputs = None
                self._change(output_destination=job.output_destination or url)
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
        self._change(outputs=outputs, remaps=remaps)
        folded = self._listed(relation, ("transfer_output_files",), entries, clashes)
        if needs_list and self._stated and "transfer_output_files" not in self._stated and not clashes:
            return folded._replace(fate=FateKind.APPROXIMATE, reason="only the files in outputfiles come home")
        return folded

    def _listed(
        self, relation: Relation, means: tuple[str, ...], entries: list[tuple[str, ...]], clashes: list[str]
    ) -> Folded:
        folded = _conflict(f"{', '.join(clashes)} in {relation.name}", means[0]) if clashes else Folded()
        return folded._replace(means=means, rest=(relation._replace(values=tuple(entries)),) if entries else ())

    def executables(self, relation: Relation) -> Folded:
        names = set(map(values.sandbox_path, values.strings(relation)))
        inputs = {item.name for item in self.job.inputs}
        self._change(executable_inputs=self.job.executable_inputs | (names - {posixpath.basename(self.job.executable)}))
        for name in sorted(names - inputs - {posixpath.basename(self.job.executable)}):
            if not any(not folder or name.startswith(folder + "/") for folder in inputs):
                raise InputError(f"executables names {name}, which is not an input file; add it to inputfiles")
        return Folded(("transfer_input_files",))

    def environment(self, relation: Relation) -> Folded:
        job = self.job
        wanted = {row[0]: row[1] for row in values.rows(relation, most=2)}
        if odd := [name for name in wanted if "=" in name]:
            raise InputError(f'a variable\'s name can\'t hold =, as {odd[0]} does; write ("NAME" "value")')
        declared = {name: value for name, value in job.environment.items() if name not in job.inherited}
        self._change(environment={**job.environment, **wanted, **declared}, inherited=job.inherited - set(wanted))
        clashes = [name for name, value in wanted.items() if declared.get(name, value) != value]
        return self._listed(relation, ("environment",), [], clashes)

    def count(self, relation: Relation) -> Folded:
        job = self.job
        count = values.number(self._last.get("count", relation), least=1)
        per_node = values.number(self._last["countpernode"], least=1) if "countpernode" in self._last else 0
        if "count" not in self._last and job.cpus * job.nodes == 1:
            raise InputError("countpernode needs count, the number of cores in all; add it")
        if "count" not in self._last:
            count = job.cpus * job.nodes
        cpus = min(per_node or count, count)
        nodes = -(-count // cpus)
        in_all = job.cpus * job.nodes
        if in_all == 1 and "request_cpus" not in self._stated:
            ranks = cpus if count > 1 and (nodes > 1 or not per_node) else None
            spread = {ANY_NODES: True} if count > 1 and not per_node else {}
            self._change(cpus=cpus, nodes=nodes, tasks_per_node=ranks, ad=job.ad | spread)
        elif in_all != cpus * nodes:
            return _conflict(relation.name, "request_cpus")
        elif per_node and cpus != job.cpus:
            return _conflict(relation.name, "request_cpus") if relation.name != "count" else Folded(("request_cpus",))
        means = ("request_cpus", *["machine_count"] * (nodes > 1))
        if count % cpus:
            return Folded(means, (), FateKind.APPROXIMATE, f"count is rounded up to {nodes} nodes of {cpus} cores")
        return Folded(means)

    def memory(self, relation: Relation) -> Folded:
        per_slot = values.number(relation)
        total = per_slot * self.job.cpus * MIB or None
        return self._set(relation, "request_memory", "memory", total, per_slot == memory_per_slot(self.job))

    def disk(self, relation: Relation) -> Folded:
        in_all = values.number(relation)
        per_node = -(-in_all * MIB // self.job.nodes) or None
        return self._set(relation, "request_disk", "disk", per_node, in_all == disk_in_all(self.job))

    def walltime(self, relation: Relation) -> Folded:
        return self._set(relation, "batch_runtime", "wall_time", read_period(values.single(relation)) or None)

    def cputime(self, relation: Relation) -> Folded:
        return self._set(relation, "cpu_time", "cpu_time", read_period(values.single(relation)) or None)

    def gridtime(self, relation: Relation) -> Folded:
        folded = self.cputime(relation)
        return folded if folded.fate else Folded(folded.means, (), FateKind.APPROXIMATE, "taken as plain CPU time")

    def queue(self, relation: Relation) -> Folded:
        return self._set(relation, "batch_queue", "queue", values.single(relation))

    def jobname(self, relation: Relation) -> Folded:
        return self._set(relation, "batch_name", "name", values.single(relation))

    def priority(self, relation: Relation) -> Folded:
        return self._set(relation, "priority", "priority", min(values.number(relation), 100) - USUAL_PRIORITY)

    def runtimeenvironment(self, relation: Relation) -> Folded:
        extras.checked(relation)
        if (label := software.to_label(relation)) is None:
            return Folded(rest=(relation,))
        self._change(runtime_environments=tuple(dict.fromkeys([*self.job.runtime_environments, label])))
        return Folded(("arc_rte",))

    def notify(self, relation: Relation) -> Folded:
        """The fields hold one address and no stages, so the relation is kept too."""
        flags, address = values.mails(relation)[0]
        if not self.job.notify_user:
            self._change(notify_user=address, notification="complete" if flags == "e" else "always")
        return Folded(("notification", "notify_user"), (relation,))

    def architecture(self, relation: Relation) -> Folded:
        platform = values.single(relation)
        arch = next((arch for arch, names in PLATFORMS.items() if platform.lower() in names), platform)
        if not self.job.requirements:
            self._change(requirements=f"TARGET.Arch == {classads.quote(arch)}")
        return Folded(("requirements",), (relation,))

    def rslsubstitution(self, relation: Relation) -> Folded:
        return Folded(fate=FateKind.EXACT, reason="its value is put wherever it is used")


# In the order of folding: a later attribute may depend on an earlier one.
_HANDLERS: dict[str, Callable[[_Folder, Relation], Folded]] = {
    "executable": _Folder.executable,
    "arguments": _Folder.arguments,
    "stdin": _Folder.stream,
    "stdout": _Folder.stream,
    "stderr": _Folder.stream,
    "join": _Folder.join,
    "inputfiles": _Folder.inputfiles,
    "outputfiles": _Folder.outputfiles,
    "executables": _Folder.executables,
    "environment": _Folder.environment,
    "count": _Folder.count,
    "countpernode": _Folder.count,
    "memory": _Folder.memory,
    "disk": _Folder.disk,
    "walltime": _Folder.walltime,
    "cputime": _Folder.cputime,
    "gridtime": _Folder.gridtime,
    "queue": _Folder.queue,
    "jobname": _Folder.jobname,
    "priority": _Folder.priority,
    "runtimeenvironment": _Folder.runtimeenvironment,
    "notify": _Folder.notify,
    "architecture": _Folder.architecture,
    "rslsubstitution": _Folder.rslsubstitution,
}
