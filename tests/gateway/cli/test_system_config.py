"""The system's config under the user's, and the commands that show and change it."""

import json

import pytest

SYSTEM = """\
profiles = ["cern"]

[[rules]]
default = { batch_project = "all", batch_queue = "main" }

[sites.hpc]
resource = "batch slurm"
max_jobs = 50
attributes = { HasA = true, HasB = true }

[[routes]]
sites = ["hpc"]
"""


@pytest.fixture
def system(user):
    user.env["XDG_CONFIG_DIRS"] = f"{user.folder}/etc:relative:{user.folder}/lower"
    user.write("lower/gridgate/config.toml", "[broker]\nmax_wait = 7\n[sites.hpc]\nmax_jobs = 1\n")
    user.write("j.sub", "executable = /bin/true\nqueue\n")
    return user.write("etc/gridgate/config.toml", SYSTEM)


def settings(user):
    found = json.loads(user.run("config", "--json").stdout)["settings"]
    return {
        each["key"]: (each["value"], each["file"].split("/")[-3:][each["file"].count("/home/")], each["line"])
        for each in found
    }


def test_each_value_comes_from_the_uppermost_file_that_has_it(user, system):
    user.configure("[sites.hpc.attributes]\nHasB = false\n[[routes]]\nwhen = 'Small'\nsites = ['local']\n")
    found = settings(user)
    assert found["broker.max_wait"] == (7, "lower", 2)
    assert found["sites.hpc.max_jobs"] == (50, "etc", 8)
    assert (found["sites.hpc.attributes.HasA"], found["sites.hpc.attributes.HasB"]) == (
        (True, "etc", 9),
        (False, "home", 2),
    )
    assert [found[f"routes.{n}"][1:] for n in (1, 2)] == [("home", 3), ("etc", 11)]
    assert user.run("config", "sites.hpc.max_jobs").stdout == f"sites.hpc.max_jobs = 50  # {system}:8\n"
    assert "Not set" in user.run("config", "sites.hp", status=1).stderr


def test_the_user_s_default_beats_the_system_s(user, system):
    user.configure("[[rules]]\ndefault = { batch_project = 'mine' }")
    script = user.run("translate", "j.sub", "--site", "hpc").stdout
    assert "--account=mine" in script and "--partition=main" in script


@pytest.mark.parametrize(
    ("old", "new", "line"), [("50", '"many"', 8), ("]]\nsites", "]]\nsites sites", 12), ("batch_queue", "bqueue", 4)]
)
def test_a_fault_is_blamed_on_the_file_that_has_it(user, system, old, new, line):
    user.configure("[sites.hpc]\nqueue = 'q'\n")
    system.write_text(SYSTEM.replace(old, new))
    assert f"{system}:{line}: " in user.run("audit", "j.sub", status=1).stderr


def test_the_agent_follows_the_system_s_file(user, system):
    user.configure("")
    system.write_text("[pool]\ncpus = 1\n")
    cluster = user.submit("executable = /bin/true\nrequest_cpus = 3\nqueue")
    system.write_text("[pool]\ncpus = 3\n")
    user.wait(cluster)


def test_sites_set_and_remove_change_only_the_user_s_file(user, system):
    user.configure("# mine\n[sites.own]  # kept\nresource = 'batch slurm'\nqueue = 'a'\n")
    user.run("sites", "set", "hpc", "max_jobs=5", "attributes.OpSysMajorVer=9", "prologue=module load a\nmodule load b")
    user.run(
        "sites", "set", "own", "queue=", 'url_paths={ "root://h//eos/" = "/eos/" }', "transfer_commands.root=xrdcp -f"
    )
    found = settings(user)
    assert [found[f"sites.hpc.{key}"][:2] for key in ("max_jobs", "attributes.OpSysMajorVer", "attributes.HasA")] == [
        (5, "home"),
        (9, "home"),
        (True, "etc"),
    ]
    assert "sites.own.queue" not in found and found['sites.own.url_paths."root://h//eos/"'][0] == "/eos/"
    assert user.read(user.home / "config.toml").startswith("# mine\n[sites.own]  # kept\n")
    assert "still has the site" in user.run("sites", "remove", "hpc").stdout
    user.run("sites", "remove", "own")
    assert not any(
        key.startswith("sites.own") or file == "home" for key, (_, file, _) in settings(user).items() if "." in key
    )
    assert system.read_text() == SYSTEM


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("set hpc max_jobs=lots", "no value for max_jobs"),
        ("set hpc max_jobs=0", "at least 1"),
        ("set hpc queu=a", "is not a setting"),
        ("set hpc max_jobs=", "does not set"),
        ("set hpc url_paths.eos=/eos", "write url_paths as in"),
        ("set hpc resource=nowhere", "not changed"),
        ("set hpc oops", "is not KEY=VALUE"),
        ("set other max_jobs=1", "there is no site"),
        ("set local cpus=1", "[pool]"),
        ("remove hpc", "is the system's"),
        ("remove own", "a route sends jobs"),
        ("remove other", "there is no site"),
    ],
)
def test_a_change_that_would_break_something_is_refused(user, system, words, cause):
    user.configure(before := "[sites.own]\nresource = 'batch slurm'\n[[routes]]\nsites = ['own']\n")
    assert cause in user.run("sites", *words.split(), status=1).stderr
    assert user.read(user.home / "config.toml") == before


def test_the_next_table_keeps_its_comment_and_a_feature_can_be_set_by_its_attribute(user):
    user.configure("[sites.a]\nresource = 'slurm'\n\n# about b\\1\n[sites.b]\nresource = 'slurm'\n")
    user.run("sites", "remove", "a")
    user.run("sites", "set", "b", "features.v100.GPUs_Capability=7.0")
    assert "# about b\\1\n[sites.b]" in user.read(user.home / "config.toml")
    assert settings(user)["sites.b.features.v100.GPUs_Capability"][0] == 7
