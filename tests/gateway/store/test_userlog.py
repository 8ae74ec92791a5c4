import errno
import os

import pytest

from gateway.lifecycle.events import Event, EventCode, held
from gateway.lifecycle.states import JobId
from gateway.store import userlog
from gateway.store.database import open_store
from gateway.store.home import Home
from translators.ad import Ad


class Killed(BaseException):
    pass


@pytest.fixture
def store(tmp_path):
    with open_store(Home.find(tmp_path / "home")) as opened:
        yield opened


def owe(store, log, count=3):
    for proc in range(count):
        store.events.add(JobId(1, proc), Ad({"UserLog": str(log)}), [Event(EventCode.GENERIC, f"note {proc}")], 0)


def notes(log):
    return [block.split(" ", 4)[4] for block in log.read_text().split("\n...\n") if block]


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("written", [0, 10, 49, 60, 10_000])
def test_a_writer_killed_anywhere_in_an_append_costs_and_repeats_no_event(store, tmp_path, monkeypatch, written, count):
    log = tmp_path / "log"
    owe(store, log, count)
    real_write = os.write

    def write_and_die(descriptor, data):
        real_write(descriptor, data[:written])
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "write", write_and_die)
        userlog.flush(store)
    userlog.flush(store)
    userlog.flush(store)
    assert notes(log) == [f"note {proc}" for proc in range(count)]


def test_events_stay_owed_while_the_disk_is_full(store, tmp_path):
    log = tmp_path / "log"
    log.symlink_to("/dev/full")
    owe(store, log)
    assert os.strerror(errno.ENOSPC) in userlog.flush(store)[0]
    log.unlink()
    assert userlog.flush(store) == []
    assert len(notes(log)) == 3


def test_a_log_in_a_deleted_folder_does_not_hold_up_another(store, tmp_path):
    owe(store, tmp_path / "gone" / "log")
    owe(store, tmp_path / "log")
    assert "gone/log" in userlog.flush(store)[0]
    assert len(notes(tmp_path / "log")) == 3
    assert store.events.owed(0, 1) == []


def test_a_reason_cannot_forge_an_event():
    assert held("a\n...\n005 (001.000.000) x", 2, 0).text.count("\n") == 2
