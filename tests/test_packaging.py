"""Installed from git, away from the checkout. The wheel is tried on the sites' own Python by tests/contract."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.user import User

ROOT = Path(__file__).parent.parent


@pytest.mark.packaging
def test_an_install_from_git_runs_and_translates_a_job(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", f"git+file://{ROOT}"], check=True)
    user = User(tmp_path)
    user.command = lambda *words: [tmp_path / "venv/bin/gridgate", *map(str, words)]
    shutil.copytree(ROOT / "examples" / "counter", user.folder, dirs_exist_ok=True)
    user.run("submit", "counter.sub", "--wait")
    assert user.read("second.out").split()[-1] == "59"
    assert "runner.sh" in user.run("audit", "counter.sub", "--to", "slurm", "--format", "html").stdout
    assert "pip install fastapi uvicorn" in user.run("serve", status=1).stderr
    assert len(list(tmp_path.glob("venv/lib/*/site-packages/gateway/py.typed"))) == 1
    user.close()
