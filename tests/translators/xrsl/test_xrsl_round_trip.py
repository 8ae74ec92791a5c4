"""What the writer says, the reader reads."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.xrsl import job_with, read_one, text_of, written
from translators.job import MIB, Input

AWKWARD = ["(*", "*)", '"', "'", "$(X)", "#", "^", "\\", "\n", " ", ",", ";", "=", "@", ":", "\udcff"]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.characters(exclude_characters="\0"), max_size=6).map("".join)
NAMES = TEXTS.filter(lambda name: "/" not in name and name not in ("", ".", ".."))
PATHS = st.lists(st.lists(NAMES, min_size=1, max_size=2).map("/".join), max_size=3, unique=True)


def again(**fields):
    return read_one(text_of(written(job_with(**fields))))


@given(st.lists(TEXTS, max_size=4).map(tuple))
def test_arguments(arguments):
    assert again(arguments=arguments).arguments == arguments


@given(st.dictionaries(st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,5}", fullmatch=True), TEXTS, max_size=3))
def test_variables(environment):
    assert again(environment=environment).environment == environment


@given(PATHS, PATHS, st.sampled_from(["", "/data/", "sub/"]))
def test_file_names(inputs, outputs, folder):
    job = again(inputs=tuple(Input(folder + name, name) for name in inputs), outputs=tuple(outputs))
    sources = {item.name: job.path(item.source).replace("/./", "/") for item in job.inputs}
    assert sources == {name: job.path(folder + name) for name in inputs}
    assert job.outputs == tuple(outputs)


@given(st.integers(1, 64), st.integers(1, 4), st.integers(1, 2**36), st.integers(1, 10**7))
def test_limits_only_ever_round_up(cpus, nodes, size, seconds):
    job = again(cpus=cpus, nodes=nodes, memory=size, disk=size, wall_time=seconds, cpu_time=seconds)
    assert (job.cpus, job.nodes, job.wall_time, job.cpu_time) == (cpus, nodes, seconds, seconds)
    assert size <= job.memory < size + cpus * MIB
    assert size <= job.disk <= size + MIB
