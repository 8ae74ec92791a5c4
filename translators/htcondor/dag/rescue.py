"""Rescue files and save files, which say what is done. DAGMan reads ours, and we read its."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from translators.errors import InputError
from translators.htcondor.dag import node_commands
from translators.htcondor.dag.graph import JOIN_PREFIX, Dag, Kind, Node
from translators.htcondor.dag.sources import keyword_of
from translators.htcondor.read.lines import logical_lines


def apply(dag: Dag, text: str, file: str, *, is_strict: bool) -> None:
    """Mark the DAG's nodes as the file says. Mistakes are added to the DAG's own."""
    for line in logical_lines(text, file):
        try:
            if (keyword := keyword_of(line)) not in ("DONE", "RETRY"):
                raise InputError("a rescue file has only DONE and RETRY lines")
            setting = node_commands.read(keyword, line, "")
        except InputError as error:
            dag.errors.append(line.error(error.cause))
            continue
        if JOIN_PREFIX in setting.node:
            continue  # these are numbered anew at each reading, and take no time
        if node := dag.nodes.get(setting.node):
            if node.kind is not Kind.FINAL:
                setting.apply(node)
            continue
        cause = f"the DAG has no node {setting.node}; remove this line, or start afresh with -force"
        if is_strict:
            dag.errors.append(line.error(cause))
        else:
            dag.warnings.append(line.warning(cause))


def text(dag: Dag, done: list[Node], failed: list[Node], retries: Iterable[tuple[Node, int]], now: datetime) -> str:
    """`retries` gives the number that each node has left. Tools read the comments, so they are worded as DAGMan's."""

    def lines() -> Iterator[str]:
        yield f"# Rescue DAG file, created after running\n#   the {dag.files[0]} DAG file"
        yield f"# Created {now.month}/{now.day}/{now:%Y %H:%M:%S} UTC\n# Rescue DAG version: 2.0.1 (partial)\n#"
        yield f"# Total number of Nodes: {sum(node.kind is not Kind.SERVICE for node in dag.nodes.values())}"
        yield f"# Nodes premarked DONE: {len(done)}\n# Nodes that failed: {len(failed)}"
        yield f"#   {''.join(f'{node.name},' for node in failed)}<ENDLIST>\n"
        # A failed node that only weak edges leave has done all that its children need.
        spent = [node for node in failed if node.weak_children and not node.children]
        yield from (f"DONE {node.name}" for node in (*done, *spent) if node.kind in (Kind.JOB, Kind.SUBDAG))
        for node, left in retries:
            yield f"RETRY {node.name} {left}" + ("" if node.unless_exit is None else f" UNLESS-EXIT {node.unless_exit}")

    return "".join(f"{line}\n" for line in lines())
