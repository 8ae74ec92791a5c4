import pytest

from translators import formats
from translators.batch.slurm.facts import SlurmFacts
from translators.batch.slurm.options import options_for
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.ledger import Ledger
from translators.reading import ReadContext
from translators.translation import Order


def translate(lines, token="", **settings):
    (description,) = formats.read(f"executable = x\n{lines}\nqueue\n", ReadContext(file="j.sub", cwd="/w"))
    order = Order(job_from_ad(*description), token=token)
    ledger = Ledger(order, "slurm")
    options = options_for(order, SlurmFacts.from_settings(settings), ledger)
    return options, {fate.command: fate for fate in ledger.fates()}


@pytest.mark.parametrize(
    ("line", "option", "value", "kind"),
    [
        ("request_memory = 0.5GB", "mem", "512M", "exact"),
        ("request_memory = 1.5GB", "mem", "1536M", "exact"),
        ("request_memory = 100KB", "mem", "1M", "exact"),
        ("request_memory = 24GB", "mem", "24576M", "exact"),
        ("request_memory = 2000", "mem", "2000M", "exact"),
        ("request_disk = 2000", "tmp", "2M", "approximate"),
        ("request_cpus = 4", "cpus-per-task", "4", "exact"),
        ("request_gpus = 2", "gres", "gpu:2", "exact"),
        ("batch_runtime = 7200", "time", "120", "exact"),
        ("batch_runtime = 90", "time", "2", "approximate"),
        ("batch_runtime = 1", "time", "1", "approximate"),
        ("allowed_execute_duration = 600", "time", "10", "approximate"),
        ("batch_queue = short", "partition", "short", "exact"),
        ("batch_project = p 1", "account", "p 1", "exact"),
        ("notification = error", "mail-type", "FAIL", "exact"),
        ("priority = -5", "nice", "5", "approximate"),
        ("requirements = TARGET.HasAVX2", "constraint", "avx2", "exact"),
        ('requirements = Arch == "AARCH64" && HasAVX2 =?= true', "constraint", "arm&avx2", "exact"),
        ('requirements = Machine == "n1.example.org"', "nodelist", "n1", "approximate"),
        ('requirements = Machine != "a" && Machine != "b"', "exclude", "a,b", "exact"),
        ("requirements = Memory > 2000 && Memory >= 10", "mem", "2001M", "approximate"),
    ],
)
def test_commands_become_options(line, option, value, kind):
    options, fates = translate(line, tmp_disk=True, features={"HasAVX2": "avx2", "Arch=aarch64": "arm"})
    assert options[option] == value
    assert fates[line.split()[0]].kind == kind


def test_disk_is_not_asked_of_a_site_that_may_advertise_none():
    options, fates = translate("request_disk = 1GB\nrequirements = Disk > 5")
    assert "tmp" not in options
    assert fates["request_disk"].kind == fates["requirements"].kind == "dropped"
    assert "tmp_disk" in fates["request_disk"].reason


def test_only_the_clauses_that_are_lost_are_reported():
    options, fates = translate(
        'requirements = HasAVX2 && (Mips > 9 || X) && OpSys == "LINUX"', features={"hasavx2": "a"}
    )
    assert options["constraint"] == "a"
    assert fates["requirements"].kind == "dropped"
    assert fates["requirements"].reason.count("is lost") == 1
    assert "Mips > 9" in fates["requirements"].reason


@pytest.mark.parametrize(
    ("line", "extra", "gone"),
    [
        ("request_memory = 1GB", "--mem-per-cpu=5G", "--mem=1024M"),
        ("request_gpus = 1", "-G 3", "--gres=gpu:1"),
        ("request_cpus = 2", "-c4", "--cpus-per-task=2"),
        ("batch_runtime = 60", "-t 5", "--time=1"),
        ("batch_queue = a", "--part b", "--partition=a"),
    ],
)
def test_extra_arguments_win_and_the_conflict_is_reported(line, extra, gone):
    options, fates = translate(f"{line}\nbatch_extra_submit_args = {extra}")
    assert gone not in [f"--{name}={value}" for name, value in options.items()]
    assert fates[line.split()[0]].kind == "dropped"
    assert "overrides" in fates[line.split()[0]].reason
    assert fates["batch_extra_submit_args"].kind == "exact"


def test_lists_add_up_across_site_job_and_extra_arguments():
    lines = "request_gpus = 1\nrequest_memory = 9\nbatch_extra_submit_args = --gres=ssd:1 -C 'a|b' --qos=mine"
    options, _ = translate(lines, extra_args="-C c --qos=site --mem-per-cpu=1G -L x", queue="q")
    assert options == {
        "constraint": "c&(a|b)",
        "gres": "gpu:1,ssd:1",
        "qos": "mine",
        "licenses": "x",
        "partition": "q",
        "cpus-per-task": "1",
        "mem": "9M",
    }


@pytest.mark.parametrize(
    "extra", ["-J x", "--array=1-9", "-o x", "--err=x", "-D /", "--wrap=x", "--requeue", "-H", "--export=NONE", "-W"]
)
def test_a_managed_job_keeps_the_gateways_own_options(extra):
    options, fates = translate(f"batch_extra_submit_args = --qos=a {extra}", token="0" * 24, extra_args=extra)
    assert options == {"cpus-per-task": "1", "qos": "a"}
    assert fates["batch_extra_submit_args"].kind == "dropped"


@pytest.mark.parametrize("extra", ["--qos='a", "stray", "--mem=lots", "-N x"])
def test_extra_arguments_that_sbatch_would_refuse_are_reported(extra):
    options, fates = translate(f"batch_extra_submit_args = {extra}")
    assert options == {"cpus-per-task": "1"}
    assert fates["batch_extra_submit_args"].reason.startswith("none of it is sent")


@pytest.mark.parametrize("settings", [{"queue": 1}, {"features": {"a": 1}}, {"extra_args": "x"}, {"tmp_disk": "yes"}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SlurmFacts.from_settings(settings)
