"""DAGs: the state of each and of its nodes, and which clusters are whose."""

import dataclasses
import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gateway.lifecycle.events import EventCode
from gateway.lifecycle.nodes import DagState, DagStatus, NodeState, NodeStatus, Shape, Stage
from gateway.lifecycle.states import JobId, Status
from gateway.store import codec

_UNUSUAL = [(field.name, field.default) for field in dataclasses.fields(NodeState) if field.name != "status"]


class NodeEvent(NamedTuple):
    id: int
    job: JobId
    time: int
    code: EventCode


class Dags:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute
        self._many = connection.executemany

    def state(self, dag: int) -> DagState | None:
        if not (row := self._sql("SELECT state FROM dags WHERE dag = ?", (dag,)).fetchone()):
            return None
        state = DagState(**codec.load(row[0]))
        return dataclasses.replace(state, stage=Stage(state.stage), status=DagStatus(state.status))

    def file(self, dag: int) -> str:
        return str(codec.load(self._sql("SELECT file FROM dags WHERE dag = ?", (dag,)).fetchone()[0]))

    def of_file(self, file: str) -> list[int]:
        """The DAGs that have run from this absolute path, the latest first."""
        rows = self._sql("SELECT dag FROM dags WHERE file = ? ORDER BY dag DESC", (codec.dump(file),))
        return [dag for (dag,) in rows]

    def add(self, dag: int, file: str) -> None:
        self._sql("INSERT OR IGNORE INTO dags VALUES (?, ?, '{}')", (dag, codec.dump(file)))

    def save(self, dag: int, state: DagState) -> None:
        self._sql("UPDATE dags SET state = ? WHERE dag = ?", (codec.dump(vars(state)), dag))

    def shape(self, dag: int) -> Shape:
        row = self._sql("SELECT shape FROM dag_shapes WHERE dag = ?", (dag,)).fetchone()
        return Shape(*codec.load(row[0])) if row else Shape([], [], [])

    def save_shape(self, dag: int, shape: Shape) -> None:
        self._sql("INSERT OR REPLACE INTO dag_shapes VALUES (?, ?)", (dag, codec.dump(shape)))

    def nodes(self, dag: int, *, troubled: bool = False) -> dict[str, NodeState]:
        """Those that have begun. A troubled one has a cause: it has failed, or waits to try again."""
        source = """INDEXED BY dag_nodes_troubled WHERE instr(state, '"cause":') AND""" if troubled else "WHERE"
        rows = self._sql(f"SELECT name, status, state FROM dag_nodes {source} dag = ?", (dag,))
        return {name: NodeState(NodeStatus(status), **codec.load(state)) for name, status, state in rows}

    def node(self, dag: int, name: str) -> NodeState | None:
        row = self._sql("SELECT status, state FROM dag_nodes WHERE dag = ? AND name = ?", (dag, name)).fetchone()
        return NodeState(NodeStatus(row[0]), **codec.load(row[1])) if row else None

    def statuses(self, dag: int) -> list[tuple[str, int, int]]:
        """Each begun node's name and status, and its cluster if it is queued. It is far quicker than `nodes`."""
        cluster = f"CASE WHEN status = {NodeStatus.QUEUED:d} THEN json_extract(state, '$.cluster') ELSE 0 END"
        return self._sql(f"SELECT name, status, {cluster} FROM dag_nodes WHERE dag = ?", (dag,)).fetchall()

    def save_nodes(self, dag: int, nodes: Mapping[str, NodeState]) -> None:
        rows = ((dag, name, state.status, _dump(state)) for name, state in nodes.items())
        self._many("INSERT OR REPLACE INTO dag_nodes VALUES (?, ?, ?, ?)", rows)

    def forget_nodes(self, dag: int) -> None:
        self._sql("DELETE FROM dag_nodes WHERE dag = ?", (dag,))

    def retries(self, dag: int) -> list[str]:
        return [name for (name,) in self._sql("SELECT name FROM dag_retries WHERE dag = ?", (dag,))]

    def add_retries(self, dag: int, names: Iterable[str]) -> None:
        self._many("INSERT OR IGNORE INTO dag_retries VALUES (?, ?)", ((dag, name) for name in names))

    def drop_retries(self, dag: int, names: Iterable[str]) -> None:
        self._many("DELETE FROM dag_retries WHERE dag = ? AND name = ?", ((dag, name) for name in names))

    def queued_clusters(self, dag: int, status: Status | None = None) -> tuple[int, ...]:
        """Those of the DAG's nodes that have a job in the queue, or one with this status."""
        only = f"AND status = {status:d}" if status else ""
        query = f"SELECT DISTINCT cluster FROM dag_clusters JOIN tallies USING (cluster) WHERE dag = ? {only}"
        return tuple(sorted(cluster for (cluster,) in self._sql(query, (dag,))))

    def among(self, clusters: Iterable[int]) -> list[int]:
        """Those of these clusters that are DAGs."""
        wanted = set(clusters)
        return [dag for (dag,) in self._sql("SELECT dag FROM dags") if dag in wanted]

    def clusters_below(self, dags: Iterable[int]) -> list[int]:
        """All that these DAGs and their sub-DAGs have submitted."""
        rows = self._sql(
            "WITH RECURSIVE below (cluster) AS ("
            " SELECT cluster FROM dag_clusters WHERE dag IN (SELECT value FROM json_each(?))"
            " UNION ALL SELECT node.cluster FROM below JOIN dag_clusters AS node ON node.dag = below.cluster"
            ") SELECT DISTINCT cluster FROM below",
            (codec.dump(list(dags)),),
        )
        return [cluster for (cluster,) in rows]

    def queued_subdags(self, dag: int) -> list[int]:
        rows = self._sql(
            "SELECT DISTINCT cluster FROM dags CROSS JOIN dag_clusters AS node ON cluster = dags.dag"
            " CROSS JOIN tallies USING (cluster) WHERE dags.dag > :dag AND node.dag = :dag",
            {"dag": dag},
        )
        return [cluster for (cluster,) in rows]

    def events(self, dag: int, after: int, most: int) -> tuple[int, list[NodeEvent]]:
        """The events of its nodes' jobs among the next `most` of all, and the id up to which those go."""
        last = min(self.last_event(), after + most)
        rows = self._sql(
            "SELECT id, cluster, proc, time, code FROM events CROSS JOIN dag_clusters USING (cluster)"
            " WHERE id > ? AND id <= ? AND dag = ? AND NOT is_copy ORDER BY id",
            (after, last, dag),
        )
        events = [NodeEvent(id, JobId(cluster, proc), time, EventCode(code)) for id, cluster, proc, time, code in rows]
        return max(last, after), events

    def last_event(self) -> int:
        return int(self._sql("SELECT COALESCE(MAX(id), 0) FROM events").fetchone()[0])


def _dump(state: NodeState) -> str:
    return codec.dump({name: value for name, usual in _UNUSUAL if (value := getattr(state, name)) != usual})
