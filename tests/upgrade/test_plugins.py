"""A plug-in backend that was written against the release keeps working."""

import json
import subprocess
import sys

import pytest

from tests.support.tally import Tally
from tests.support.waiting import eventually
from tests.upgrade.installs import TODAY, add_plugin_site

# Prints each public name of the modules, with the parameters of what can be called.
SURFACE = """
import enum, importlib, inspect, json, sys

def parameters(thing):
    try:
        signature = inspect.signature(thing)
    except (TypeError, ValueError):
        return []
    return [[each.name, each.kind.name, each.default is each.empty] for each in signature.parameters.values()]

surface = {}
for path in sys.argv[1:]:
    module = importlib.import_module(path)
    for name in getattr(module, "__all__", vars(module)):
        thing = getattr(module, name)
        if inspect.ismodule(thing) or getattr(thing, "__module__", "").partition(".")[0] in sys.stdlib_module_names:
            continue
        surface[f"{path}.{name}"] = [] if isinstance(thing, enum.EnumMeta) else parameters(thing)
        for member in dir(thing) if inspect.isclass(thing) else ():
            surface[f"{path}.{name}.{member}"] = parameters(getattr(thing, member, None))
print(json.dumps({name: each for name, each in surface.items() if "._" not in name}))
"""
PUBLIC = ["gateway", "backends.base", "backends.staging"]
PUBLIC += [f"translators.{name}" for name in ("job", "ad", "errors", "translation", "ledger", "runner")]


def surface(python):
    return json.loads(subprocess.run([python, "-P", "-c", SURFACE, *PUBLIC], capture_output=True, check=True).stdout)


def accepts(new, old):
    """Whether every call that fitted the old parameters fits the new."""
    names, positional = [name for name, _, _ in old], [name for name, kind, _ in old if "POSITIONAL" in kind]
    required = {name for name, _, needed in old if needed}
    return (
        [name for name, kind, _ in new if "POSITIONAL" in kind][: len(positional)] == positional
        and {name for name, _, _ in new} >= set(names)
        and {name for name, _, needed in new if needed} <= required
    )


def test_every_public_name_of_the_release_is_there_and_takes_the_same_arguments(release):
    old, new = surface(release.python), surface(sys.executable)
    assert "backends.base.Backend.create" in old
    assert [name for name in old if name not in new or not accepts(new[name], old[name])] == []


@pytest.mark.parametrize("way", ["site", "resource", "broker"])
def test_a_plug_in_named_pbs_runs_a_job(user, way):
    add_plugin_site(user, "hpc", kind="pbs")
    resource = {"site": "site hpc", "resource": f"pbs {user.home.parent / 'other'}", "broker": "auto"}[way]
    user.write("data", "tide\n")
    job = 'executable = /bin/cat\narguments = data\ntransfer_input_files = data\nrequirements = SiteName =!= "local"'
    user.submit(f"grid_resource = {resource}\n{job}\noutput = out\nqueue", "--wait")
    assert (user.read("out"), user.job(1)["GridJobId"].split()[0]) == ("tide\n", "pbs")


def test_a_job_that_runs_at_a_plug_in_s_site_outlives_the_upgrade(user, install, release_source):
    user.command = install.copy_in(release_source).command
    add_plugin_site(user, "hpc")
    tally = Tally(user, None, "hpc")
    user.write("closed")
    tally.submit(2)
    eventually(lambda: len(tally.runs) == 2)
    install.copy_in(TODAY)
    tally.submit(1)
    (user.folder / "closed").unlink()
    user.wait()
    assert tally.runs == dict.fromkeys(tally.jobs, 1)
    assert [user.read(f"out.{job}").strip() for job in tally.jobs] == tally.jobs
