"""The README alone takes a new user to a finished job, DAG and Snakemake run."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import places
from tests.support.user import User

pytestmark = [pytest.mark.clients, pytest.mark.timeout(1200)]

_, AT_SLURM, *FIRST_STEPS = re.findall(r"(?ms)^```sh\n(.*?)^```", (places.REPOSITORY / "README.md").read_text())
SAID = ("Hello from job 2\n", "hello\nworld\n", "Hello from Snakemake\n")


def shell(user, script):
    command = user.as_user(["sh", "-ec", script], user.env)
    done = subprocess.run(command, cwd=user.folder, env=user.env, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_in_a_clean_environment(tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    if source == "wheel":
        subprocess.run([*places.PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, places.REPOSITORY], check=True)
    package = next(tmp_path.glob("*.whl"), f"git+file://{places.REPOSITORY}")
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", package], check=True)
    # The tester's own variables may say how to reach the package index.
    user = User(tmp_path, env=os.environ | {"HOME": str(tmp_path), "PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin"})
    user.env["GRIDGATE_HOME"], user.program = str(user.home), tmp_path / "venv/bin/gridgate"
    try:
        assert all(shell(user, step).endswith(said) for step, said in zip(FIRST_STEPS, SAID, strict=True))
    finally:
        user.close()


@pytest.mark.sites
def test_the_first_screen_reaches_slurm(sites, scratch, login_node_program):
    tools = re.search("pip install (.*)", FIRST_STEPS[-1])[1].split()
    subprocess.run([*places.PIP, "wheel", "--wheel-dir", scratch / "wheels", *tools], check=True)
    places.environment_on_login_node(sites, scratch, "--find-links", scratch / "wheels", *tools)
    (scratch / "tools").symlink_to("venv")
    user = places.LoginNodeUser(scratch, login_node_program, sites.run("id", "-u").stdout.strip())
    user.env["PATH"] = f"{login_node_program.parent}:{user.env['PATH']}"
    del user.env["GRIDGATE_HOME"]
    try:
        shell(user, "".join(re.findall(r"(?ms)^cat >.*?^END\n", "".join(FIRST_STEPS))) + AT_SLURM)
        assert tuple(map(user.read, ("hello.2.out", "words", "greeting"))) == SAID
        assert [ad["GridgateSite"] for ad in user.jobs().values() if ad["JobUniverse"] != 7] == ["hpc"] * 6
    finally:
        user.run("agent", "stop")
