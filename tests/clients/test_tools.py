"""Other people's tools, unchanged. Each trial prints `right` only if its result is."""

import shutil
import subprocess

import pytest

from tests.support import places
from tests.support.clients import TOOLS, python_of, run_client

pytestmark = pytest.mark.timeout(1200)

QUICK = ("bindings-v1", "ezdag", "pycondor-dag")


def trial(user, tool, python, **variables):
    shutil.copy(TOOLS / tool / "trial.py", user.folder)
    assert run_client(user, python, "trial.py", timeout=600, **variables).endswith("right\n")


def marked(tool):
    return pytest.param(tool, marks=[pytest.mark.clients, *[pytest.mark.packaging] * (tool in QUICK)])


@pytest.mark.parametrize("tool", [marked(folder.name) for folder in sorted(TOOLS.iterdir())])
def test_a_tool_runs_on_the_built_in_pool(user, tool):
    trial(user, tool, python_of(tool))


@pytest.mark.clients
@pytest.mark.sites
@pytest.mark.parametrize("tool", ["snakemake", "snakemake-transfer", "ezdag", "pycondor-dag"])
def test_a_route_sends_its_jobs_to_slurm_over_ssh(sites, scratch, login_node_program, tool):
    requirements = TOOLS / tool / "requirements.txt"
    with sites.scratch() as folder:
        subprocess.run([*places.PIP, "wheel", "--wheel-dir", folder, "-r", requirements], check=True)
        programs = places.environment_on_login_node(sites, folder, "--find-links", folder, "-r", requirements)
        owner = sites.run("id", "-u").stdout.strip()
        user = places.connect(
            places.LoginNodeUser(scratch, login_node_program, owner), sites, '[[routes]]\nsites = ["ssh"]\n'
        )
        config = (user.home / "config.toml").read_text()
        shared = f'shared_paths = ["{sites.env["SITES_SCRATCH"]}"]\n' * (tool != "snakemake-transfer")
        user.configure(config.replace("[sites.ssh]\n", f"[sites.ssh]\n{shared}"))
        try:
            trial(user, tool, programs / "python")
            places_used = [ad.get("GridgateSite") for ad in user.jobs().values() if ad["JobUniverse"] != 7]
            assert len(places_used) >= 3 and set(places_used) == {"ssh"}
        finally:
            user.close()
