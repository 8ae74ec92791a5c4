import json
import socket
import subprocess
import time
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.base import Site
from gateway.operations import site_editing
from gateway.placement.health import Health
from gateway.sites import config
from gateway.store.database import open_store
from gateway.store.home import Home
from tests.support import credentials


def test_add_keeps_the_rest_of_the_file_and_list_shows_the_site(user):
    user.configure("# mine\n[pool]\ncpus = 1")
    user.run("sites", "add", "hpc", "batch", "slurm", "me@login", 'workdir=/a "b"', "max_jobs=7")
    assert (user.home / "config.toml").read_text() == (
        '# mine\n[pool]\ncpus = 1\n\n[sites.hpc]\nresource = "batch slurm me@login"\n'
        'workdir = "/a \\"b\\""\nmax_jobs = 7\n'
    )
    listed = json.loads(user.run("sites", "list", "--json").stdout)["sites"]
    assert [(site["name"], site["state"]) for site in listed] == [("local", "up"), ("hpc", "untried")]


@pytest.mark.parametrize(
    "words",
    [
        ["ce", "arc localhost:1"],
        ["rest", "slurmrest http://127.0.0.1:1", "token_file=/nope", "workdir=/tmp"],
        ["pool", "condor ap localhost:1"],
    ],
)
def test_a_site_can_be_added_before_its_credential_exists(user, words):
    user.run("sites", "add", *words)
    assert "FAILED  login" in user.run("sites", "check", words[0], status=1).stdout
    assert "unusable" in user.run("sites").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["local", "slurm"], "can't name a site"),
        (["a", "nonesuch x"], "not a kind of site"),
        (["a", "arc"], "arc"),
        (["a"], "write `gridgate sites ["),
        (["a", "slurm", "queue=caf\udce9"], "valid UTF-8"),
        (["a", "slurm", "qeue=x"], "`qeue` is not a setting"),
        (["a", "slurm", "max-jobs=3"], "`max-jobs` is not a setting"),
        (["a", "slurm", "max_jobs=many"], "`many` is no value for max_jobs; write one such as 10"),
        (["a", "slurm", "tmp_disk=yes"], "such as true"),
        (["a", "slurm", "max_jobs=1.5"], "must be a whole number"),
    ],
)
def test_a_bad_site_is_not_added(user, words, message):
    before = (user.home / "config.toml").read_text()
    assert message in user.run("sites", "add", *words, status=1).stderr
    assert (user.home / "config.toml").read_text() == before


def test_add_makes_paths_of_this_machine_absolute_and_leaves_the_site_s_own(user):
    user.run("sites", "add", "hpc", "slurm login", "ssh_config=ssh/config", "workdir=work", "queue=12")
    user.run("sites", "add", "ce", "arc localhost:1", "proxy=./proxy", "ca_dir=cas", "token_file=~/token")
    hpc, ce = tomllib.loads((user.home / "config.toml").read_text())["sites"].values()
    assert (hpc["ssh_config"], hpc["workdir"], hpc["queue"]) == (f"{user.folder}/ssh/config", "work", "12")
    assert (ce["proxy"], ce["ca_dir"], ce["token_file"]) == (f"{user.folder}/proxy", f"{user.folder}/cas", "~/token")


def test_a_site_that_only_jobs_name_is_listed_checked_and_cleaned(user):
    user.env["BEARER_TOKEN_FILE"] = str(user.write("token", credentials.token(lifetime=3600), 0o600))
    user.run("sites", "check", "arc localhost:2", status=1)  # a mere check is not remembered
    with open_store(Home.find(user.home)) as store, store.transaction():
        for resource, days in (("arc localhost:1", 29), ("arc localhost:3", 31)):
            route = store.endpoints.add(Site(resource, resource), {})
            store.endpoints.set_health(route.id, Health(heard_at=int(time.time()) - days * 86400))
    listed = json.loads(user.run("sites", "list", "--json").stdout)["sites"]
    assert [site["resource"] for site in listed] == ["local", "arc localhost:1"]
    assert "can't connect to localhost:1" in user.run("sites", "check", status=1).stdout
    assert "arc localhost:1" in user.run("sites", "clean", status=1).stderr


def test_a_resource_stands_for_a_name(user):
    assert "ok      settings    slurm" in user.run("sites", "check", "slurm", status=None).stdout
    assert "in quotes" in user.run("sites", "login", "me@login", status=1).stderr


def failed_step(user, site):
    lines = user.run("sites", "check", site, status=1).stdout.splitlines()
    return " ".join(" ".join(lines[next(index for index, line in enumerate(lines) if "FAILED" in line) :]).split())


@pytest.mark.sites
def test_every_real_site_passes_its_check_and_shows_its_capacity(grid_user):
    assert "FAILED" not in grid_user.run("sites", "check").stdout
    for site in ("arc", "slurm", "ssh", "rest", "condor"):
        assert "16" in grid_user.run("status", "-pool", site, "-af", "Cpus").stdout.split()


@pytest.mark.sites
def test_check_names_a_wrong_ca_an_expired_token_an_unknown_host_key_and_a_closed_port(grid_user, sites):
    user, keys = grid_user, grid_user.home.parent / "keys"
    other_ca = user.write("ca/other.pem").parent
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout /dev/null -out other.pem -subj /CN=other && openssl rehash ."
    )
    subprocess.run(make, shell=True, cwd=other_ca, check=True, capture_output=True)
    expired = user.write("expired", credentials.token(lifetime=-60), 0o600)
    ssh = (keys / "ssh_config").read_text().replace("UserKnownHostsFile", "UserKnownHostsFile /dev/null #")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        user.run("sites", "add", "ca", "arc localhost:8443", f"ca_dir={other_ca}")
        user.run("sites", "add", "token", "arc localhost:8443", f"token_file={expired}")
        user.run("sites", "add", "key", "batch slurm login", f"ssh_config={user.write('ssh', ssh)}")
        user.run("sites", "add", "port", f"arc localhost:{closed.getsockname()[1]}")
        steps = {site: failed_step(user, site) for site in ("ca", "token", "key", "port")}
    assert steps["ca"].startswith("FAILED trust") and "X509_CERT_DIR" in steps["ca"]
    assert steps["token"].startswith("FAILED login") and "expired" in steps["token"]
    assert steps["key"].startswith("FAILED trust") and "host key" in steps["key"].lower()
    assert steps["port"].startswith("FAILED reach") and " cure " in steps["port"]


@given(value=st.text(st.characters(codec="utf-8", exclude_characters="\n")), name=st.sampled_from(["a", "a.b", "1-_"]))
@settings(max_examples=60)
def test_any_text_of_a_setting_is_read_back_as_it_was_given(tmp_path_factory, name, value):
    home = Home.find(tmp_path_factory.mktemp("home"))
    site_editing.add(
        home, name, "slurm", {"refresh_command": value, "attributes": '{ Tags = ["x", "y"] }', "max_jobs": "3"}
    )
    expected = {"refresh_command": value, "attributes": {"Tags": ("x", "y")}, "max_jobs": 3}
    assert config.load(home).site(name).settings == expected
