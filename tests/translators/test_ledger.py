import pytest

from translators import formats, targets
from translators.classad.jobad import job_from_ad
from translators.reading import ReadContext
from translators.translation import Order


def fate_of(line, target):
    (description,) = formats.read(f"{line}\nexecutable = x\nqueue", ReadContext(file="job.sub", cwd="/work"))
    return targets.write(target, [Order(job_from_ad(*description), token="0" * 24)])[0].fates[0]


@pytest.mark.parametrize("target", ["xrsl", "adl", "slurm"])
@pytest.mark.parametrize("command", ["request_cpus", "request_memory", "request_disk", "request_gpus", "batch_runtime"])
def test_a_request_that_only_a_machine_could_answer_is_a_loss(command, target):
    fate = fate_of(f"{command} = TARGET.Cpus", target)
    assert (fate.kind, fate.reason) == ("dropped", "`TARGET.Cpus` has no value here; write a number")


def test_of_several_reasons_the_loss_comes_first():
    fate = fate_of("nordugrid_rsl = (runtimeenvironment=X)(middleware<=0.4.5)", "xrsl")
    assert (fate.kind, "X" in fate.result) == ("dropped", True)
    assert fate.reason.startswith("middleware<=0.4.5 is obsolete")


@pytest.mark.parametrize("target", ["xrsl", "adl", "slurm"])
@pytest.mark.parametrize("bound", ["NaN", "INF", "-INF"])
@pytest.mark.parametrize("operator", [">", ">="])
def test_a_bound_that_is_no_finite_number_is_a_loss(operator, bound, target):
    assert fate_of(f'requirements = Memory {operator} Least\n+Least = real("{bound}")', target).kind == "dropped"
