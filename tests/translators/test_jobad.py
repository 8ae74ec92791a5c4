import pytest
from hypothesis import given
from hypothesis import strategies as st

from translators.ad import Ad, Expr
from translators.classad.jobad import describe, input_named, job_from_ad
from translators.errors import InputError
from translators.job import MIB, Input, Job

text = st.text(st.sampled_from("ab ,;='\"\\\n\t$é"))
name = text.filter(bool)


@given(
    arguments=st.lists(text),
    environment=st.dictionaries(name.filter(lambda key: "=" not in key), text),
    inputs=st.lists(st.builds(Input, name, name)),
    outputs=st.none() | st.lists(name).map(tuple),
    remaps=st.dictionaries(name, name),
)
def test_a_job_survives_its_ad(arguments, environment, inputs, outputs, remaps):
    job = Job(
        executable="/x",
        iwd="/w",
        arguments=tuple(arguments),
        environment=environment,
        inputs=tuple(inputs),
        outputs=outputs,
        remaps=remaps,
        memory=3 * MIB,
    )
    assert job_from_ad(*describe(job)) == job


def test_requests_are_evaluated():
    assert job_from_ad(Ad({"RequestCpus": 4, "RequestMemory": Expr("RequestCpus * 0.5")})).memory == 2 * MIB
    with pytest.raises(InputError, match="RequestCpus"):
        job_from_ad(Ad({"RequestCpus": "many"}))


@pytest.mark.parametrize(
    ("source", "preserve", "expected"),
    [("a/b", False, "b"), ("a/b", True, "a/b"), ("a/", False, ""), ("../a", True, "a"), ("http://h/x?y", False, "x")],
)
def test_inputs_are_named_by_htcondor_s_rules(source, preserve, expected):
    assert input_named(source, preserve).name == expected
