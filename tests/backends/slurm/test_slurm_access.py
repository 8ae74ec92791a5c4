import pytest

from backends import registry
from backends.base import Site
from backends.batch.access import LoginNode
from backends.batch.slurm.backend import SlurmBackend
from tests.support.attempts import new_context
from tests.support.slurm import FakeSlurm
from translators.ad import Ad
from translators.errors import InputError


@pytest.mark.parametrize(
    ("text", "resource"),
    [
        ("slurm", LoginNode()),
        ("Batch SLURM", LoginNode()),
        ("batch slurm me@login.example.org:2222", LoginNode("me@login.example.org", "2222")),
        ("batch slurm login --rgahp-glite ~/bosco", LoginNode("login")),
    ],
)
def test_resources(text, resource):
    assert LoginNode.parse(registry.parse(text).address) == resource


@pytest.mark.parametrize(
    ("resource", "settings", "named"),
    [
        *((text, {}, "not a Slurm resource") for text in ("slurm -v", "slurm a b", "slurm a;b")),
        *(
            (f"slurmrest {url}", {}, "URL")
            for url in ("", "http://hpc x", "hpc:6820", "http://hpc:x", "http://[", "http://a:b@hpc")
        ),
        ("slurmrest https://hpc", {}, "token_file"),
        ("slurmrest https://hpc", {"token_file": "t", "extra_args": "--spread-job"}, "spread-job"),
        ("slurm", {"workdir": "/a\nb"}, "workdir"),
        ("slurm login", {"ssh_config": "my/config"}, "`ssh_config` is the relative path"),
        ("slurmrest https://hpc", {"token_file": "t", "ca_file": "ca.pem"}, "`ca_file` is the relative path"),
    ],
)
def test_bad_resources_and_settings_are_refused(resource, settings, named, tmp_path):
    with pytest.raises(InputError, match=named):
        registry.backend_for(resource)(Site("hpc", resource, settings), {}, new_context(tmp_path))


def test_login_records_where_the_submitter_finds_sbatch(tmp_path):
    slurm, site = FakeSlurm(tmp_path), Site("hpc", "slurm")
    login = SlurmBackend.login(site, Ad(), {"PATH": f"/nowhere:{slurm.bin}"})
    (ad,) = SlurmBackend(site, login, slurm.context).describe()
    assert (ad["Queue"], ad["IsDefaultQueue"], ad["FreeCpus"], "MaxWallTime" in ad) == ("main", True, 4, False)
    with pytest.raises(InputError, match="sbatch is not on the PATH"):
        SlurmBackend.login(site, Ad(), {"PATH": "/nowhere"})


def test_the_agents_variables_reach_no_job(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "x")
    slurm = FakeSlurm(tmp_path)
    slurm.command("sinfo", f"env >{tmp_path}/seen")
    slurm.backend().describe()
    assert "PATH=" in (tmp_path / "seen").read_text() and "PRIVATE" not in (tmp_path / "seen").read_text()
