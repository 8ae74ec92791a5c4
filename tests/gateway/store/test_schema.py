import os
import sqlite3
from contextlib import closing

import pytest

from gateway.errors import StoreError
from gateway.store import schema
from gateway.store.database import open_store
from gateway.store.home import LEASE_SECONDS, Home


@pytest.fixture
def home(tmp_path):
    home = Home.find(tmp_path / "home")
    with open_store(home):
        return home


def version(home):
    with closing(sqlite3.connect(home.database)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_the_folder_is_private(home):
    assert home.folder.stat().st_mode & 0o777 == 0o700


def test_a_migration_runs_once_and_keeps_what_was_stored(home, monkeypatch):
    with open_store(home) as store:
        identity = store.gateway_id
    before = version(home)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, lambda db: db.execute("CREATE TABLE added (x)")])
    for _ in range(2):
        with open_store(home) as store:
            assert store.gateway_id == identity
    assert version(home) == before + 1


def test_a_migration_that_fails_leaves_the_old_format(home, monkeypatch):
    before = version(home)
    steps = [lambda db: db.execute("DROP TABLE jobs"), lambda db: db.execute("nonsense")]
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS + steps)
        with open_store(home):
            pass
    with open_store(home) as store:
        assert (version(home), store.has_work()) == (before, False)


def make_newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (make_newer, "newer gridgate"),
        (lambda path: path.write_bytes(b"not a database" * 500), "damaged"),
        (lambda path: os.truncate(path, 5000), "damaged"),
        (lambda path: os.truncate(path, 0), "damaged"),
    ],
    ids=["newer", "overwritten", "cut short", "emptied"],
)
def test_a_newer_or_damaged_store_is_refused_and_left_untouched(home, spoil, message):
    spoil(home.database)
    before = home.database.read_bytes()
    with pytest.raises(StoreError, match=message), open_store(home) as store:
        store.has_work()
    assert home.database.read_bytes() == before


def test_another_host_is_refused_until_the_lease_lapses_or_is_taken_over(home):
    lease = home.folder / "host"
    lease.write_text("login2\n")
    with pytest.raises(StoreError, match=r"login2.*agent start --take-over"):
        home.lease()
    os.utime(lease, (0, lease.stat().st_mtime - 2 * LEASE_SECONDS))
    home.busy_marker.touch()
    with pytest.raises(StoreError):
        home.lease()
    home.lease(take_over=True)
    assert lease.read_text().strip() == os.uname().nodename


def test_a_lapsed_lease_of_an_idle_gateway_passes_on(home):
    lease = home.folder / "host"
    lease.write_text("login2\n")
    os.utime(lease, (0, 0))
    home.lease()
    assert lease.read_text().strip() == os.uname().nodename
