import pytest
from hypothesis import given

from tests.support.submit_files import awkward_text, fate_of, read_job
from translators.ad import Ad
from translators.htcondor import pool
from translators.job import MIB, Command, FateKind, Job
from translators.translation import Manifest, Order, StagedFile

TOKEN = "0123456789abcdef01234567"
GRID = "universe = grid\ngrid_resource = condor ap cm\nexecutable = /bin/true\n"


def write(lines, token="", manifest=Manifest()):  # noqa: B008
    (translation,) = pool.write([Order(read_job(GRID + lines + "\nqueue"), manifest, token)], pool.PoolFacts())
    return translation, read_job(translation.documents[0].text)


@pytest.mark.parametrize("token", ["", TOKEN])
def test_remote_attributes_apply(token):
    translation, job = write(
        """
        request_memory = 100
        requirements = false
        remote_request_cpus = 4
        +remote_JobUniverse = 5
        +remote_RequestMemory = 200
        +remote_Requirements = Arch == "X86_64"
        +remote_PeriodicRemove = NumJobStarts > 3
        +remote_queue = "long"
        """,
        token,
    )
    assert (job.universe, job.grid_resource, job.cpus, job.memory) == ("vanilla", "", 4, 200 * MIB)
    assert job.requirements == 'Arch == "X86_64"'
    assert (str(job.ad["PeriodicRemove"]), job.ad["queue"]) == ("NumJobStarts > 3", "long")
    assert not [name for name in job.ad if name.lower().startswith("remote_")]
    assert {fate.kind for fate in translation.fates if "remote_" in fate.command} == {FateKind.EXACT}
    assert fate_of(translation, "requirements").kind is FateKind.APPROXIMATE


@pytest.mark.parametrize("token", ["", TOKEN])
def test_what_a_pool_does_natively_is_passed_on(token):
    lines = """
        request_gpus = 2
        request_disk = 1GB
        request_boats = 1
        gpus_minimum_capability = 7.5
        rank = Mips
        accounting_group = physics
        container_image = docker://debian
        +Flavour = "long"
    """
    translation, job = write(lines, token)
    source = read_job(GRID + lines + "\nqueue")
    names = ("RequestGPUs", "RequestDisk", "Requestboats", "GPUsMinCapability", "Rank", "AcctGroup", "ContainerImage")
    assert [job.ad[name] for name in (*names, "Flavour")] == [source.ad[name] for name in (*names, "Flavour")]
    assert job.universe == "container"
    assert FateKind.DROPPED not in {fate.kind for fate in translation.fates}


def test_policy_and_log_go_to_the_pool_only_when_standalone():
    lines = "max_retries = 2\nperiodic_remove = true\n+PeriodicRelease = true\nlog = l\nhold = true"
    names = ("JobMaxRetries", "PeriodicRemove", "PeriodicRelease", "UserLog", "HoldReason")
    assert all(name in write(lines)[1].ad for name in names)
    translation, job = write(lines, TOKEN)
    assert not any(name in job.ad for name in names)
    assert {fate.kind for fate in translation.fates[3:-1]} == {FateKind.EMULATED}


def test_like_jobs_differ_only_in_their_token():
    one, job = write("arguments = 1\noutput = a", TOKEN)
    other, _ = write("arguments = 2\noutput = b", TOKEN[::-1])
    assert one.group == other.group
    assert one.documents[0].text == f"token = {TOKEN}\n{one.group}queue\n"
    assert one.group != write("request_cpus = 2", TOKEN)[0].group
    assert (job.ad["GridgateToken"], job.arguments) == (TOKEN, (".gridgate-runner.sh",))


@pytest.mark.parametrize("name", ["GridgateToken", "remote_Iwd", "remote_LeaveJobInQueue", "remote_TransferOutput"])
def test_a_job_cannot_change_how_the_gateway_runs_it(name):
    translation, _ = write(f'+{name} = "mine"', TOKEN)
    assert "mine" not in translation.documents[0].text
    assert fate_of(translation, f"+{name.lower()}").kind is FateKind.DROPPED


@given(awkward_text.filter(bool))
def test_no_text_injects_a_command_or_macro(text):
    commands = (Command("+note", "", "job.sub", 1, ("+note",)),)
    fields = {"arguments": (text,), "environment": {"V": text}, "name": text, "queue": text, "stdout": text}
    job = Job(executable="/bin/true", iwd="/work", ad=Ad({"Note": text}), commands=commands, **fields)
    (translation,) = pool.write([Order(job, token=TOKEN)], pool.PoolFacts())
    back = read_job(translation.documents[0].text)
    assert (back.executable, back.arguments, back.ad["GridgateToken"]) == ("/bin/sh", (".gridgate-runner.sh",), TOKEN)
    assert back.name in (text, "") and back.queue in (text, "")
    assert back.ad.value("Note") == (None if translation.fates[0].kind is FateKind.DROPPED else text)


def test_a_job_gets_one_machine():
    assert fate_of(write("machine_count = 2", TOKEN)[0], "machine_count").kind is FateKind.DROPPED
    for lines in ("remote_universe = parallel", "want_parallel_scheduling = true"):
        assert "send it to Slurm" in write(f"machine_count = 2\n{lines}", TOKEN)[0].refusal
    translation, job = write("machine_count = 2\nremote_universe = parallel")
    assert (job.universe, job.nodes, translation.refusal) == ("parallel", 2, "")


def test_an_image_file_travels_outside_the_archive():
    manifest = Manifest((StagedFile("data", "/work/data"), StagedFile("my.sif", "/work/images/my.sif")))
    _, job = write("container_image = images/my.sif\ntransfer_input_files = data", TOKEN, manifest)
    ours = [".gridgate-runner.sh", ".gridgate-job.sh", ".gridgate-in.tar"]
    assert (job.ad["ContainerImage"], [item.source for item in job.inputs]) == ("my.sif", [*ours, "my.sif"])


@pytest.mark.parametrize(
    ("lines", "urls", "words"),
    [
        ("", (("renamed", "osdf:///area/x"),), "another name"),
        ("", (("a,b", "osdf:///area/a,b"),), "comma"),
        ("remote_universe = scheduler", (), "scheduler universe"),
        ("+remote_RequestMemory = -1", (), "remote_RequestMemory"),
    ],
)
def test_a_job_that_cannot_be_sent_is_refused(lines, urls, words):
    order = Order(read_job(GRID + lines + "\nqueue"), Manifest(urls=urls), TOKEN)
    assert words in pool.write([order], pool.PoolFacts())[0].refusal


def test_a_ce_is_told_the_requests_in_its_own_words():
    def asked(commands):
        (translation,) = pool.write(
            [Order(read_job(f"executable = x\n{commands}\nqueue"), token=TOKEN)], pool.PoolFacts()
        )
        ad = read_job(translation.documents[0].text).ad
        return [ad.get(name) for name in ("maxMemory", "xcount", "maxWallTime")]

    assert asked("") == [None] * 3
    assert asked("request_memory = 6GB\nrequest_cpus = 8\nbatch_runtime = 61") == [6144, 8, 2]
    assert asked("request_memory = 6GB\n+maxMemory = 9000\nrequest_cpus = 8\n+remote_xcount = 4") == [9000, 4, None]
