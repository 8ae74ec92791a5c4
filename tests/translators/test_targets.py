import pytest

from tests.support.submit_files import read_job
from translators import targets
from translators.ad import Ad
from translators.errors import InputError
from translators.job import Job
from translators.translation import Order


def test_xrsl_gives_way_to_adl_job_by_job():
    ads = [Ad(), Ad({"ArcResources": "<QueueName>a</QueueName>"}), Ad()]
    written = targets.write("xrsl", [Order(Job(executable="x", iwd="/", ad=ad)) for ad in ads])
    assert [translation.target for translation in written] == ["xrsl", "adl", "xrsl"]


def test_only_a_managed_order_goes_through_the_runner():
    job = Job(executable="x", iwd="/")
    plain, managed = targets.write("slurm", [Order(job), Order(job, token="0" * 24)], {"queue": "short"})
    assert "exec ./x" in plain.documents[0].text
    assert "runner.sh" in managed.documents[0].text
    assert all("--partition=short" in written.documents[0].text for written in (plain, managed))


def test_an_unknown_target_is_answered_with_the_known_ones():
    with pytest.raises(InputError, match="xrsl, adl"):
        targets.write("lsf", [])


@pytest.mark.parametrize("limit", ["120", "2*60", "Limit\n+Limit = 120"])
@pytest.mark.parametrize(
    ("target", "other", "said"),
    [
        ("xrsl", "", '(walltime="2 minutes")'),
        ("slurm", "", "--time=2\n"),
        ("condor", "batch_runtime = 600", "allowed_execute_duration = 120\n"),
    ],
)
def test_an_execute_limit_counts_however_it_is_written(limit, target, other, said):
    job = read_job(f"executable = x\n{other}\nallowed_execute_duration = {limit}\nqueue")
    assert said in targets.write(target, [Order(job)])[0].documents[0].text
