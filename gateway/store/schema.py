"""The store's format. Its version is SQLite's user_version: the number of migrations applied."""

import functools
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gateway.errors import StoreError
from gateway.lifecycle.states import Phase

APPLICATION_ID = 0x67726964  # "grid"

# Conditions on an attempt. SQLite uses the index `attempts_open` only where a query has its very words.
OPEN = f"phase < {Phase.CLOSED:d}"
UNDER_WAY = f"{OPEN} AND phase < {Phase.ENDED:d}"

_FORMAT_1 = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- `ad` is the first job's ad. Each job keeps only how it differs.
CREATE TABLE clusters (id INTEGER PRIMARY KEY, ad TEXT NOT NULL, size INTEGER NOT NULL);
-- The lines behind the jobs of one queue statement.
CREATE TABLE sources (
    cluster INTEGER NOT NULL, number INTEGER NOT NULL, commands TEXT NOT NULL, PRIMARY KEY (cluster, number)
);

-- A site under one login, with the agent's last word on its health and the site's own on its capacity.
CREATE TABLE routes (
    id INTEGER PRIMARY KEY,
    place TEXT NOT NULL UNIQUE,
    health TEXT NOT NULL DEFAULT '{}',
    advert TEXT NOT NULL DEFAULT '[0,[]]'
);
CREATE TABLE demands (
    id INTEGER PRIMARY KEY,
    routes TEXT NOT NULL,
    ad TEXT NOT NULL,
    stall TEXT NOT NULL DEFAULT '',  -- why the broker last found no site for it
    UNIQUE (routes, ad)
);

CREATE TABLE jobs (
    cluster INTEGER NOT NULL,
    proc INTEGER NOT NULL,
    source INTEGER NOT NULL,
    demand INTEGER NOT NULL,
    status INTEGER NOT NULL,
    turn INTEGER NOT NULL,     -- minus JobPrio, so that ascending order is the order of service
    watched INTEGER NOT NULL,  -- has periodic policy for its present status
    token TEXT,                -- its current attempt
    left_at REAL,              -- when it left the queue for the history
    ad TEXT NOT NULL,
    PRIMARY KEY (cluster, proc)
) WITHOUT ROWID;
CREATE INDEX jobs_waiting ON jobs (demand, turn, cluster, proc) WHERE status = 1 AND token IS NULL;
CREATE INDEX jobs_queued ON jobs (cluster, proc, status) WHERE left_at IS NULL;
CREATE INDEX jobs_watched ON jobs (cluster, proc) WHERE watched;
CREATE INDEX jobs_history ON jobs (left_at) WHERE left_at IS NOT NULL;

-- How many of a cluster's jobs are in the queue with each status, so that totals cost nothing in a long queue.
CREATE TABLE tallies (
    cluster INTEGER NOT NULL, status INTEGER NOT NULL, jobs INTEGER NOT NULL, PRIMARY KEY (cluster, status)
) WITHOUT ROWID;
CREATE TRIGGER tally AFTER UPDATE OF status, left_at ON jobs
WHEN old.status != new.status OR (old.left_at IS NULL) != (new.left_at IS NULL) BEGIN
    UPDATE tallies SET jobs = jobs - 1 WHERE cluster = old.cluster AND status = old.status AND old.left_at IS NULL;
    DELETE FROM tallies WHERE cluster = old.cluster AND status = old.status AND jobs = 0;
    INSERT INTO tallies SELECT new.cluster, new.status, 1 WHERE new.left_at IS NULL
        ON CONFLICT DO UPDATE SET jobs = jobs + 1;
END;

CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,
    cluster INTEGER NOT NULL,
    proc INTEGER NOT NULL,
    route INTEGER NOT NULL,
    since INTEGER NOT NULL,
    phase INTEGER NOT NULL,
    remote_id TEXT NOT NULL,
    stop INTEGER NOT NULL,
    current INTEGER NOT NULL,
    doubtful INTEGER NOT NULL,
    running INTEGER NOT NULL,
    detail TEXT NOT NULL,
    moved TEXT NOT NULL,
    began REAL NOT NULL,
    ended REAL,                       -- when it was seen to have run its course
    cpus INTEGER NOT NULL DEFAULT 0,  -- its claim on the built-in pool
    memory INTEGER NOT NULL DEFAULT 0,
    gpus INTEGER NOT NULL DEFAULT 0,
    sent TEXT                         -- for audits: when, as whom, and digests into `texts`
);
CREATE INDEX attempts_open ON attempts (route) WHERE phase < 6;
CREATE INDEX attempts_ended ON attempts (cluster, route, ended) WHERE ended IS NOT NULL;
CREATE INDEX attempts_of_job ON attempts (cluster, proc);
-- Documents and fates, once for each cluster however many of its attempts share them.
CREATE TABLE texts (cluster INTEGER NOT NULL, digest TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (cluster, digest));

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    cluster INTEGER NOT NULL,
    proc INTEGER NOT NULL,
    time INTEGER NOT NULL,
    code INTEGER NOT NULL,
    text TEXT NOT NULL,
    owed_to BLOB,       -- the user log that does not have it yet
    log_size INTEGER    -- that log's size just before we began to append it
);
CREATE INDEX events_of_job ON events (cluster, proc);
CREATE INDEX events_owed ON events (id) WHERE owed_to IS NOT NULL;
"""


_FORMAT_2 = """
-- A submit with a key that is here queues nothing. Pruning leaves these, so a key never queues twice.
CREATE TABLE submit_keys (key TEXT PRIMARY KEY, cluster INTEGER NOT NULL, size INTEGER NOT NULL) WITHOUT ROWID;

-- The clusters that need each executable in spool/files.
CREATE TABLE spool_uses (cluster INTEGER NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (cluster, digest)) WITHOUT ROWID;
CREATE INDEX spool_uses_of_file ON spool_uses (digest);

-- Documents and fates that were sent, once each, and the clusters whose attempts refer to them.
CREATE TABLE documents (digest TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE document_uses (
    cluster INTEGER NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (cluster, digest)
) WITHOUT ROWID;
CREATE INDEX document_uses_of_document ON document_uses (digest);
INSERT OR IGNORE INTO documents SELECT digest, text FROM texts;
INSERT INTO document_uses SELECT cluster, digest FROM texts;
DROP TABLE texts;

-- Jobs that run the same program are taken to need about the same time.
ALTER TABLE attempts ADD COLUMN program TEXT NOT NULL DEFAULT '';
DROP INDEX attempts_ended;
CREATE INDEX attempts_ended ON attempts (program, route, ended) WHERE ended IS NOT NULL;

-- A stall is now [cause, text]. The agent works each out again.
UPDATE demands SET stall = '';
"""

_FORMAT_3 = """
-- When a waiting job's time comes. It is cleared then, so jobs that wait for a time cost the dispatcher nothing.
ALTER TABLE jobs ADD COLUMN due INTEGER;
DROP INDEX jobs_waiting;
CREATE INDEX jobs_waiting ON jobs (demand, turn, cluster, proc) WHERE status = 1 AND token IS NULL AND due IS NULL;
CREATE INDEX jobs_due ON jobs (due) WHERE due IS NOT NULL;

-- Its `concurrency_limits`.
ALTER TABLE attempts ADD COLUMN limits TEXT NOT NULL DEFAULT '';

-- The figures of each run, as attributes.
CREATE TABLE runs (id INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, proc INTEGER NOT NULL, figures TEXT NOT NULL);
CREATE INDEX runs_of_job ON runs (cluster, proc);
"""

_FORMAT_4 = """
-- A demand's line, and a place in it that is no later than its first waiting job's; NULL if it has none.
ALTER TABLE demands ADD COLUMN line TEXT NOT NULL DEFAULT '';
ALTER TABLE demands ADD COLUMN turn INTEGER;
ALTER TABLE demands ADD COLUMN cluster INTEGER;
ALTER TABLE demands ADD COLUMN proc INTEGER;
UPDATE demands SET (turn, cluster, proc) = (
    SELECT turn, cluster, proc FROM jobs WHERE demand = demands.id AND status = 1 AND token IS NULL AND due IS NULL
    ORDER BY turn, cluster, proc LIMIT 1
);
CREATE INDEX demands_in_line ON demands (line, turn, cluster, proc) WHERE turn IS NOT NULL;
CREATE TRIGGER wait AFTER UPDATE OF status, token, due, turn, demand ON jobs
WHEN new.status = 1 AND new.token IS NULL AND new.due IS NULL BEGIN
    UPDATE demands SET turn = new.turn, cluster = new.cluster, proc = new.proc
        WHERE id = new.demand AND (turn IS NULL OR (turn, cluster, proc) > (new.turn, new.cluster, new.proc));
END;

DROP INDEX jobs_watched;
CREATE INDEX jobs_watched ON jobs (status = 2, cluster, proc) WHERE watched;
DROP INDEX attempts_open;
CREATE INDEX attempts_open ON attempts (cluster) WHERE phase < 6;

-- The attempts that have changed since the agent last looked.
CREATE TABLE news (attempt INTEGER PRIMARY KEY);
-- The sums of each endpoint's attempts that are under way.
CREATE TABLE loads (route INTEGER PRIMARY KEY, jobs, idle, cpus, memory, gpus);
INSERT INTO loads SELECT route, COUNT(*), SUM(NOT running), SUM(cpus), SUM(memory), SUM(gpus)
    FROM attempts WHERE phase < 4 GROUP BY route;
CREATE TRIGGER attempt_added AFTER INSERT ON attempts BEGIN
    INSERT OR IGNORE INTO news VALUES (new.id);
    INSERT INTO loads VALUES (new.route, 1, 1, new.cpus, new.memory, new.gpus) ON CONFLICT DO UPDATE
        SET jobs = jobs + 1, idle = idle + 1,
        cpus = cpus + new.cpus, memory = memory + new.memory, gpus = gpus + new.gpus;
END;
CREATE TRIGGER attempt_changed AFTER UPDATE OF phase, running ON attempts BEGIN
    INSERT OR IGNORE INTO news VALUES (new.id);
    UPDATE loads SET idle = idle + old.running - new.running
        WHERE old.running != new.running AND old.phase < 4 AND new.phase < 4 AND route = old.route;
    UPDATE loads SET jobs = jobs - 1, idle = idle - (NOT old.running), cpus = cpus - old.cpus,
        memory = memory - old.memory, gpus = gpus - old.gpus
        WHERE old.phase < 4 AND new.phase >= 4 AND route = old.route;
END;
"""

_FORMAT_5 = """
-- A copy is owed to a job's second log, and is kept only until that has it.
ALTER TABLE events ADD COLUMN is_copy INTEGER NOT NULL DEFAULT 0;
CREATE TRIGGER copied AFTER UPDATE OF owed_to ON events WHEN new.is_copy AND new.owed_to IS NULL BEGIN
    DELETE FROM events WHERE id = new.id;
END;

-- A DAG is known by the cluster of its own job.
CREATE TABLE dags (dag INTEGER PRIMARY KEY, file TEXT NOT NULL, state TEXT NOT NULL);
CREATE INDEX dags_of_file ON dags (file);
CREATE TABLE dag_shapes (dag INTEGER PRIMARY KEY, shape TEXT NOT NULL);
CREATE TABLE dag_nodes (
    dag INTEGER NOT NULL, name TEXT NOT NULL, status INTEGER NOT NULL, state TEXT NOT NULL, PRIMARY KEY (dag, name)
) WITHOUT ROWID;
CREATE INDEX dag_nodes_troubled ON dag_nodes (dag) WHERE instr(state, '"cause":');
-- The failed nodes that are to run again.
CREATE TABLE dag_retries (dag INTEGER NOT NULL, name TEXT NOT NULL, PRIMARY KEY (dag, name)) WITHOUT ROWID;
-- The clusters that each DAG has submitted.
CREATE TABLE dag_clusters (cluster INTEGER PRIMARY KEY, dag INTEGER NOT NULL);
CREATE INDEX dag_clusters_of_dag ON dag_clusters (dag);
"""

_FORMAT_6 = """
-- How many of an endpoint's attempts take no place of their own at the site, thanks to packs.
CREATE TABLE spared (route INTEGER PRIMARY KEY, attempts INTEGER NOT NULL);
-- How long a program's latest runs at an endpoint took, and whether its user was told that they could be packed.
CREATE TABLE run_times (
    program TEXT NOT NULL, route INTEGER NOT NULL, runs INTEGER NOT NULL, seconds REAL NOT NULL,
    hinted INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (program, route)
) WITHOUT ROWID;
CREATE INDEX run_times_unhinted ON run_times (seconds) WHERE runs >= 5 AND NOT hinted;
"""

_FORMAT_7 = """
-- How a job failed or that it was removed; NULL for any other. `upgrade` fills in this and the runs' columns.
ALTER TABLE jobs ADD COLUMN failure TEXT;
CREATE INDEX jobs_failed ON jobs (cluster, proc, status, failure) WHERE failure IS NOT NULL;

-- What a run cost, in columns, so that a report parses nothing.
ALTER TABLE runs ADD COLUMN site TEXT;
ALTER TABLE runs ADD COLUMN program TEXT;
ALTER TABLE runs ADD COLUMN cores INTEGER;
ALTER TABLE runs ADD COLUMN time_limit INTEGER;
ALTER TABLE runs ADD COLUMN memory_limit INTEGER;
ALTER TABLE runs ADD COLUMN seconds REAL;
ALTER TABLE runs ADD COLUMN memory INTEGER;
ALTER TABLE runs ADD COLUMN waited INTEGER;
ALTER TABLE runs ADD COLUMN moving INTEGER;
ALTER TABLE runs ADD COLUMN limit_hit TEXT;

-- Core-seconds, by the local date on which the runs ended. Pruning leaves these, so a budget stays spent.
CREATE TABLE spent (
    site TEXT NOT NULL, day TEXT NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (site, day)
) WITHOUT ROWID;
-- An attempt's claim on its site's budget, and when it was first seen running.
ALTER TABLE attempts ADD COLUMN cores INTEGER NOT NULL DEFAULT 1;
ALTER TABLE attempts ADD COLUMN time_limit INTEGER;
ALTER TABLE attempts ADD COLUMN started REAL;

-- The clusters that each was submitted `--after`.
CREATE TABLE awaited (cluster INTEGER NOT NULL, earlier INTEGER NOT NULL, PRIMARY KEY (cluster, earlier)) WITHOUT ROWID;
CREATE INDEX awaited_by ON awaited (earlier);

-- Who is to be told of a cluster's first hold and of its end.
CREATE TABLE listeners (
    cluster INTEGER PRIMARY KEY, listener TEXT NOT NULL,
    told_hold INTEGER NOT NULL DEFAULT 0, told_end INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX listeners_untold ON listeners (cluster) WHERE NOT told_end;
"""


def _run(script: str, connection: sqlite3.Connection) -> None:
    # Not `executescript`, which would commit the migration's transaction.
    statement = ""
    for line in script.splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            connection.execute(statement)
            statement = ""


def _create(connection: sqlite3.Connection) -> None:
    _run(_FORMAT_1, connection)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.executemany("INSERT INTO meta VALUES (?, ?)", [("gateway_id", os.urandom(4).hex()), ("cluster", 0)])


# Entry N takes format N to N + 1, inside one transaction. A released entry never changes: add another.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [
    _create,
    functools.partial(_run, _FORMAT_2),
    functools.partial(_run, _FORMAT_3),
    functools.partial(_run, _FORMAT_4),
    functools.partial(_run, _FORMAT_5),
    functools.partial(_run, _FORMAT_6),
    functools.partial(_run, _FORMAT_7),
]


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the store, creating it if need be. It may have an earlier format; see `upgrade.run`."""
    try:
        if not path.exists():
            _build(path)
        with closing(sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)) as connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise StoreError(f"can't use {path}: {error}; check its disk's free space and permissions") from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise StoreError(
            f"{path} is damaged ({error}) and is left untouched. Restore it from a backup, "
            "or move it away to start with an empty queue"
        ) from error


def is_outdated(connection: sqlite3.Connection, path: Path) -> bool:
    """Whether migrations are due. A store that is newer, or not ours, is refused."""
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise sqlite3.DatabaseError("it is empty, or another program's file")
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{path} has format {version}, from a newer gridgate; this one reads up to {len(MIGRATIONS)}. "
            "It is left untouched. Upgrade gridgate"
        )
    return version < len(MIGRATIONS)


def migrate(connection: sqlite3.Connection) -> None:
    """Apply the migrations that are due. Call inside a transaction."""
    for migration in MIGRATIONS[connection.execute("PRAGMA user_version").fetchone()[0] :]:
        migration(connection)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _build(path: Path) -> None:
    """The store appears whole or not at all, however many commands race to make it."""
    draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}")
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.execute("BEGIN")
            with connection:
                migrate(connection)
            connection.execute("PRAGMA journal_mode = WAL")
        draft.chmod(0o600)
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)
