import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends import registry
from gateway.placement import packing
from translators.ad import Ad
from translators.job import MIB, Job

NODE = Ad({"Cpus": 16, "Memory": 16384, "TotalCpus": 64, "FreeCpus": 64, "MaxWallTime": 3600})


def job(**fields):
    return Job(cluster=1, executable="/bin/true", iwd="/", **fields)


def sizes(one=None, waiting=2000, seconds=None, node=NODE, most_packs=1000, **settings):
    site = registry.site("batch slurm", "hpc", settings)
    return packing.sizes(one or job(), waiting, seconds, site, [node], 0, most_packs)


def test_a_sweep_spreads_over_the_site():
    chosen = sizes()
    assert (chosen.lanes, chosen.per_lane) == (8, 32)


def test_a_whole_node_is_filled_as_far_as_its_memory_goes():
    whole = NODE | {"WholeNodes": True}
    assert (sizes(node=whole).lanes, sizes(job(memory=4096 * MIB), node=whole).lanes) == (16, 4)


def test_a_site_that_takes_few_jobs_gets_wider_packs():
    assert sizes(most_packs=4).lanes == 16


def test_the_last_packs_are_the_shortest():
    assert [sizes(waiting=left, seconds=100).per_lane for left in (6400, 1280, 256, 64)] == [17, 10, 2, 1]


def test_the_settings_override():
    chosen = sizes(job(cpus=2), pack_cpus=6, pack_runtime=900)
    assert (chosen.lanes, chosen.seconds) == (3, 900)


@pytest.mark.parametrize("wall_time", [3550, 3600])
def test_a_job_that_needs_all_of_the_queue_s_time_goes_alone(wall_time):
    assert sizes(job(wall_time=wall_time)) is None


@given(st.integers(1, 16), st.integers(1, 16384), st.integers(1, 3500), st.integers(2, 10**5), st.floats(0, 5000))
def test_a_pack_fits_its_node_and_its_queue(cpus, memory, wall_time, waiting, seconds):
    member = job(cpus=cpus, memory=memory * MIB, wall_time=wall_time)
    chosen = sizes(member, waiting, seconds)
    shape = chosen.shape([member] * min(waiting, chosen.lanes), is_pool=False)
    assert shape.lanes * cpus <= 16 and shape.lanes * member.memory <= shape.memory <= 16384 * MIB
    assert shape.seconds + wall_time <= shape.wall_time <= 3600
