"""What audits say of parallel jobs and checkpoints, at each target."""

import json

import pytest

from gateway.cli import main

TARGETS = ("local", "slurm", "xrsl", "condor")
PARALLEL = "universe = parallel\nmachine_count = 2\n"
EVICT = "when_to_transfer_output = ON_EXIT_OR_EVICT"


@pytest.mark.parametrize(
    ("lines", "command", "fates"),
    [
        (PARALLEL, "universe", "emulated emulated approximate exact"),
        (PARALLEL, "machine_count", "exact exact approximate exact"),
        (PARALLEL + EVICT, "when_to_transfer_output", "approximate " * 4),
        (PARALLEL + "checkpoint_exit_code = 85", "checkpoint_exit_code", "dropped " * 4),
        ("checkpoint_exit_code = 85", "checkpoint_exit_code", "emulated emulated emulated approximate"),
        (EVICT, "when_to_transfer_output", "emulated emulated emulated approximate"),
        ("universe = standard", "universe", "approximate " * 4),
        ("want_checkpoint = true", "want_checkpoint", "emulated emulated emulated approximate"),
        (PARALLEL + "want_checkpoint = true", "want_checkpoint", "dropped " * 4),
        ("checkpoint_interval = 60", "checkpoint_interval", "dropped " * 4),
        ("transfer_checkpoint_files = a", "transfer_checkpoint_files", "dropped " * 4),
    ],
)
def test_fates(tmp_path, capsys, monkeypatch, lines, command, fates):
    monkeypatch.setenv("GRIDGATE_HOME", str(tmp_path))
    (file := tmp_path / "job.sub").write_text(f"executable = /bin/true\n{lines}\nqueue\n")
    found = []
    for target in TARGETS:
        main(["audit", str(file), "--to", target, "--format", "json"])
        (job,) = json.loads(capsys.readouterr().out)["jobs"]
        found += (fate["fate"] for fate in job["fates"] if fate["command"] == command)
    assert found == fates.split()
