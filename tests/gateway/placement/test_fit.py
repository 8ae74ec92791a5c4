import json
import re
import subprocess

import pytest

from backends import registry
from backends.local import tools
from gateway.placement.choice import Size
from gateway.placement.fit import fit
from gateway.placement.match import advertised
from tests.support import fake_site
from translators import formats
from translators.ad import Ad
from translators.reading import ReadContext

NODE = Ad({"OpSys": "LINUX", "Cpus": 8, "Memory": 8192, "TotalCpus": 16, "FreeCpus": 12, "Nodes": 2})
SLURM = registry.site("batch slurm login", "hpc"), [
    NODE | {"Queue": "main", "IsDefaultQueue": True, "MaxWallTime": 3600, "GPUs": 0},
    NODE | {"Queue": "long", "MaxWallTime": 86400, "GPUs": 0},
    NODE | {"Queue": "gpu", "MaxWallTime": 3600, "GPUs": 1},
]  # fmt: skip
ARC = registry.site("arc ce.example.org", "ce"), [NODE | {"Queue": "grid", "RuntimeEnvironments": ("APPS/A",)}]
POOL = registry.site("condor ap cm", "pool", {"attributes": {"Cheap": True}}), [NODE | {"GPUs": 0, "HasDocker": True}]


def judged(lines, place):
    site, machines = place
    text = f"executable = /bin/true\ngrid_resource = auto\n{lines}\nqueue"
    ((ad, commands),) = formats.read(text, ReadContext(file="job.sub", cwd="/"))
    return fit(ad | {"GridgateSites": (site.name,)}, commands, site, advertised(site, machines))


@pytest.mark.parametrize(
    ("lines", "place", "obstacle"),
    [
        ("request_gpus = 1", ARC, "`request_gpus` would be dropped"),
        ("request_gpus = 1", POOL, "asks for 1 GPUs"),
        ("arc_rte = APPS/A", SLURM, "`arc_rte` would be dropped"),
        ("arc_rte = APPS/B", ARC, "APPS/B"),
        ("request_memory = 900GB", SLURM, "921600 MiB of memory (RequestMemory), and the most there is 8192"),
        ("batch_queue = nosuch", SLURM, "no queue `nosuch`"),
        ("universe = parallel\nmachine_count = 3", SLURM, "3 nodes"),
        ('requirements = OpSys == "WINDOWS"', POOL, "no machine there meets"),
        ("transfer_input_files = gsiftp://se.example.org/a", SLURM, "gsiftp"),
        ("should_transfer_files = NO", POOL, "does not share this machine's files"),
    ],
)
def test_a_job_never_goes_where_it_would_not_run_properly(lines, place, obstacle):
    assert obstacle in judged(lines, place).obstacle


@pytest.mark.parametrize(
    ("lines", "place", "queue", "size"),
    [
        ("", SLURM, "", Size(16, 12)),
        ("batch_runtime = 7200\nrequest_cpus = 4", SLURM, "long", Size(4, 3)),
        ("request_gpus = 1", SLURM, "gpu", Size(2, 2)),
        ('rank = Queue == "long"', SLURM, "long", Size(16, 12)),
        ("arc_rte = APPS/A\nrequest_memory = 4GB", ARC, "", Size(4, 4)),
    ],
)
def test_a_queue_is_named_only_when_it_matters(lines, place, queue, size):
    found = judged(lines, place)
    assert (found.obstacle, found.queue, found.size) == ("", queue, size)


def test_a_pool_still_enforces_all_but_what_only_the_gateway_knows():
    found = judged('requirements = HasDocker && Cheap && SiteName == "pool"', POOL)
    assert (found.obstacle, str(found.requirements)) == ("", "(HasDocker)")


def test_audit_and_translate_use_the_sites_that_the_broker_would(user):
    user.configure("""
        [sites.ce]
        resource = "arc ce.example.org"
        [sites.hpc]
        resource = "batch slurm login"
        queue = "wide"
        [sites.other]
        resource = "batch slurm other"
        [[routes]]
        when = "RequestCpus > 8"
        sites = ["hpc"]
    """)

    def audited(lines):
        user.write("job.sub", f'executable = /bin/true\nrank = SiteName == "ce"\n{lines}\nqueue')
        jobs = json.loads(user.run("audit", "job.sub", "--format", "json", "--strict").stdout)["jobs"]
        return [job["target"] for job in jobs]

    assert audited("request_cpus = 16") == ["slurm"]
    assert audited("grid_resource = auto") == ["local", "slurm", "xrsl"]
    assert audited('grid_resource = auto ce hpc unknown\nrequirements = SiteName != "x"') == ["slurm", "xrsl"]
    assert "--partition=wide" in user.run("translate", "job.sub", "--to", "slurm").stdout


@pytest.mark.parametrize("resource", ["batch slurm", "batch SLURM", "Slurm", "slurmrest https://localhost"])
def test_every_spelling_of_a_site_shares_files_alike(resource):
    assert judged("should_transfer_files = NO", (registry.site(resource), SLURM[1])).obstacle == ""


def test_a_list_of_queues_is_a_choice_among_them():
    assert judged("batch_queue = main,long", SLURM)[:3] == ("", 0, "main")
    assert judged("batch_queue = main,long\nbatch_runtime = 7200", SLURM)[:3] == ("", 0, "long")


def test_judging_a_container_job_starts_no_process(monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *arguments, **options: pytest.fail(str(arguments)))
    monkeypatch.setattr(tools, "find", lambda job, tool: f"/usr/bin/{tool}")
    assert judged("container_image = docker://alpine", (registry.site("local"), [NODE])).obstacle == ""


def test_a_site_that_lacks_a_tool_at_submit_gets_no_such_job(user):
    fake_site.install(user, "a")
    user.run("agent", "stop")
    user.script("bin/docker", "exit 1")
    user.env["PATH"] = str(user.folder / "bin")
    cluster = user.submit("grid_resource = auto\ndocker_image = alpine\nexecutable = /bin/true\nqueue")
    assert re.search(r"local +.*this machine", user.run("why", cluster).stdout)


def test_requirements_that_a_sites_attributes_meet_are_not_lost(user):
    user.configure('[sites.hpc]\nresource = "batch slurm login"\nattributes = { OpSysMajorVer = 9 }')
    for version, status in ((9, 0), (7, 1)):
        user.write("job.sub", f"executable = /bin/true\nrequirements = OpSysMajorVer == {version}\nqueue")
        user.run("audit", "--strict", "--site", "hpc", "job.sub", status=status)


@pytest.mark.parametrize("named", ["main,long", "long, main", "nosuch,main", "nosuch, main,"])
def test_of_a_list_of_queues_the_site_is_sent_one_that_it_has(named):
    assert judged(f"batch_queue = {named}", SLURM).queue == "main"
    assert judged(f"batch_queue = {named.replace('main', 'grid')}", ARC).queue == "grid"


def test_a_queue_that_is_too_small_is_named_with_its_limit():
    obstacle = judged("batch_queue = main\nbatch_runtime = 4000", SLURM).obstacle
    assert obstacle == "the job asks for 4000 s of run time (BatchRuntime), and the most in the queue `main` is 3600"
