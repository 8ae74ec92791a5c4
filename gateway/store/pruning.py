"""Forgetting old history. Clusters go whole, since their jobs share what is stored."""

import sqlite3

from gateway.store.schema import OPEN

_TABLES = ("events", "document_uses", "runs", "attempts", "jobs", "sources", "dag_clusters", "awaited", "listeners")
_OF_A_DAG = ("dags", "dag_shapes", "dag_nodes", "dag_retries")


def finished_clusters(connection: sqlite3.Connection, before: float, only: int | None = None) -> list[int]:
    """Those whose jobs all left the queue before then, and that nobody still has to hear of or waits for."""
    rows = connection.execute(
        "SELECT id FROM clusters WHERE id BETWEEN ? AND ?"
        " AND NOT EXISTS (SELECT 1 FROM jobs WHERE cluster = clusters.id AND (left_at IS NULL OR left_at > ?))"
        f" AND id NOT IN (SELECT cluster FROM attempts WHERE {OPEN})"
        " AND id NOT IN (SELECT cluster FROM events WHERE owed_to IS NOT NULL)"
        " AND id NOT IN (SELECT cluster FROM listeners WHERE NOT told_end)"
        " AND NOT EXISTS (SELECT 1 FROM awaited JOIN tallies USING (cluster) WHERE earlier = id)"
        " AND NOT EXISTS (SELECT 1 FROM dag_clusters AS node JOIN tallies ON tallies.cluster = dag"
        " WHERE node.cluster = id)",
        (only or 0, only or 2**62, before),
    )
    return [cluster for (cluster,) in rows]


def forget(connection: sqlite3.Connection, cluster: int) -> None:
    connection.execute(
        "DELETE FROM documents WHERE digest IN (SELECT digest FROM document_uses WHERE cluster = :cluster)"
        " AND NOT EXISTS (SELECT 1 FROM document_uses WHERE digest = documents.digest AND cluster != :cluster)",
        {"cluster": cluster},
    )
    for table in _TABLES:
        connection.execute(f"DELETE FROM {table} WHERE cluster = ?", (cluster,))
    for table in _OF_A_DAG:
        connection.execute(f"DELETE FROM {table} WHERE dag = ?", (cluster,))
    connection.execute("DELETE FROM clusters WHERE id = ?", (cluster,))
