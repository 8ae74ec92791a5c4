"""Scripts call `q` in loops, so it must not load what only other verbs need."""

import importlib.util
import subprocess
import sys

import pytest

HEAVY = (
    *("classad2", "htcondor2", "cryptography", "requests", "lxml", "tenacity", "rich", "fastapi", "pydantic"),
    *("tomlkit", "charset_normalizer", "importlib.metadata", "subprocess", "tempfile"),
    *("backends.staging", "backends.credentials", "backends.transport", "backends.local.backend"),
    *("translators.audit", "translators.htcondor.read", "gateway.agent", "gateway.web", "gateway.api.board"),
    *(f"gateway.operations.{name}" for name in ("submit", "admission", "editing", "translate", "attach", "sites")),
)
PROGRAM = "import sys; from gateway.cli import main; assert not main(); print(*sys.modules, file=sys.stderr)"


@pytest.mark.parametrize("command", ["q", "q -nobatch", "q -af ClusterId JobStatus", "q -json", "history", "agent"])
def test_reading_the_queue_loads_no_heavy_module(user, command):
    user.submit("executable = /bin/true\nhold = true\nqueue 2")
    program = [sys.executable, "-c", PROGRAM, *command.split()]
    loaded = subprocess.run(program, env=user.env, capture_output=True, text=True, check=True).stderr.split()
    assert "gateway.api.gateway" in loaded
    assert sorted(set(HEAVY) & set(loaded)) == []


def test_each_heavy_module_exists():
    assert [name for name in HEAVY if not importlib.util.find_spec(name)] == []
