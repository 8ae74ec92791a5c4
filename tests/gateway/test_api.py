import pytest

import gateway
from gateway import Gateway, InputError, Status, WaitTimeout


@pytest.fixture
def gate(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    return Gateway(user.home)


def test_every_public_name_exists():
    assert all(getattr(gateway, name) for name in gateway.__all__)


def test_submit_with_items_and_wait(gate, user):
    commands = {"executable": "/bin/echo", "arguments": "$(word)", "output": "out.$(n)"}
    submitted = gate.submit(commands=commands, items=[{"word": "a", "n": 1}, {"word": "b", "n": 2}])
    seen = []
    jobs = gate.wait(submitted.cluster, timeout=120, progress=seen.append)
    assert [(job.id, job.succeeded) for job in jobs] == [(job, True) for job in submitted.ids]
    assert (user.read("out.1"), user.read("out.2"), seen[-1].done) == ("a\n", "b\n", 2)
    assert [job.id for job in gate.history(constraint='Args == "b"')] == ["1.1"]


def test_hold_release_remove(gate):
    gate.submit(text="executable = /bin/sleep\narguments = 300\nqueue 2")
    with pytest.raises(WaitTimeout):
        gate.wait(timeout=0.05)
    assert gate.hold("1.0", reason="why not").done == ("1.0",)
    assert gate.hold(1).refused == {"1.0": "already held"}
    assert [job.hold_reason for job in gate.wait("1.0")] == ["why not"]
    assert gate.release(constraint="ProcId == 1").done == ("1.1",)
    gate.remove(1)
    assert [job.status for job in gate.wait(1, timeout=120)] == [Status.REMOVED] * 2
    assert list(gate.query()) == []


def test_mistakes(gate):
    with pytest.raises(InputError, match="name some jobs"):
        gate.remove()
    with pytest.raises(InputError, match="line break"):
        gate.submit(commands={"executable": "/bin/true\nhold = true"})
