"""Jobs as `#$` and `#PBS` scripts."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.submit_files import awkward_text, fate_of, read_job
from translators import formats, targets
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.job import FateKind, Job
from translators.reading import ReadContext
from translators.translation import Order

SYSTEMS = pytest.mark.parametrize("target", ["sge", "pbs"])
words = awkward_text.filter(lambda text: ("\0" not in text and text.isprintable()) or text in ("\n#$ -h", "\n#PBS -h"))


def sent(target, commands, **site):
    job = read_job(f"executable = run\n{commands}\nqueue")
    return targets.write(target, [Order(job, token="0" * 24)], site)[0]


def directives(translation):
    return re.findall(r"^#(?:\$|PBS) (.*)", translation.documents[0].text, re.MULTILINE)


@pytest.mark.parametrize(
    ("target", "commands", "site", "expected"),
    [
        ("sge", "request_cpus = 3\nrequest_memory = 1000", {}, ["-pe smp 3", "-l h_vmem=334M"]),
        (
            "sge",
            "request_cpus = 2\nrequest_memory = 1000\nrequest_gpus = 1",
            {"parallel_environment": "omp", "memory_resource": "mem", "memory_per_slot": False, "gpu_resource": "v100"},
            ["-pe omp 2", "-l mem=1000M", "-l v100=1"],
        ),
        (
            "sge",
            "batch_runtime = 3661\nbatch_queue = a",
            {"queue": "b", "project": "p"},
            ["-l h_rt=1:01:01", "-q a", "-P p"],
        ),
        ("sge", 'requirements = Machine != "n1" && Machine != "n2"', {}, ["-l h=!n1&!n2"]),
        ("sge", "batch_extra_submit_args = -soft -l fast", {"extra_args": "-R y"}, ["-soft -l fast -hard", "-R y"]),
        (
            "pbs",
            "request_cpus = 3\nrequest_memory = 1000\nrequest_gpus = 1",
            {},
            ["-l select=1:ncpus=3:ngpus=1:mem=1000mb"],
        ),
        ("pbs", "batch_runtime = 90\nbatch_project = lab", {"project": "p"}, ["-l walltime=0:01:30", "-A lab"]),
        ("pbs", "request_cpus = 2\nbatch_extra_submit_args = -l select=1:model=a", {}, ["-l select=1:model=a:ncpus=2"]),
        ("pbs", "request_cpus = 2\nbatch_extra_submit_args = -l mem=1gb", {}, ["-l ncpus=2", "-l mem=1gb"]),
    ],
)
def test_commands_and_settings_become_options(target, commands, site, expected):
    assert set(expected) <= set(directives(sent(target, commands, **site)))


@SYSTEMS
def test_extra_options_override_commands_but_not_the_gateway_s_own(target):
    translation = sent(target, "batch_queue = a\nbatch_extra_submit_args = -q b -N mine")
    assert "-q b" in directives(translation) and "-N mine" not in directives(translation)
    assert "overrides it" in fate_of(translation, "batch_queue").reason
    assert "use batch_name" in fate_of(translation, "batch_extra_submit_args").reason


@SYSTEMS
def test_slurm_s_options_are_reported_and_not_sent(target):
    translation = sent(target, "batch_extra_submit_args = --qos=low")
    assert fate_of(translation, "batch_extra_submit_args").kind is FateKind.DROPPED
    assert "qos" not in translation.documents[0].text


@SYSTEMS
def test_a_job_on_several_nodes_is_refused(target):
    assert "machine_count = 1" in sent(target, "universe = parallel\nmachine_count = 2").refusal


@SYSTEMS
@pytest.mark.parametrize("key", ["queue", "project", "extra_args"])
def test_a_setting_can_t_add_a_line(target, key):
    with pytest.raises(InputError, match=f"`{key}`"):
        sent(target, "", **{key: "-q 'a\nid'"})


@SYSTEMS
@settings(max_examples=60)
@given(arguments=st.lists(words, max_size=3), value=words, name=words, queue=words)
def test_a_user_s_text_stays_text(target, arguments, value, name, queue):
    job = Job(
        executable="/w/run", iwd="/w", arguments=tuple(arguments), environment={"A": value}, name=name, queue=queue
    )
    (translation,) = targets.write(target, [Order(job)])
    assert {line.split()[0] for line in directives(translation)} <= {"-S", "-o", "-e", "-N", "-q", "-l"}
    context = ReadContext(file="job", cwd="/w", read_files=False)
    (back,) = (job_from_ad(*each) for each in formats.read(translation.documents[0].text, context))
    assert (back.executable, back.arguments, back.environment) == (job.executable, job.arguments, job.environment)
    assert back.queue in (queue, "")


def test_pbs_hears_of_an_array_before_its_mail():
    job = read_job("executable = run\nnotification = complete\nqueue")
    options = directives(targets.write("pbs", [Order(job, token=digit * 24) for digit in "01"])[0])
    assert options.index("-J 0-1") < options.index("-m ej")
