import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from tests.support.xrsl import TOKEN, job_with, text_of, written
from translators.ad import Ad
from translators.arc import adl
from translators.errors import InputError
from translators.job import MIB, Input

CHARACTERS = st.characters(min_codepoint=32, max_codepoint=0xD7FF) | st.sampled_from(["\r", "\n", "\t", "&lt;", "]]>"])
TEXTS = st.lists(CHARACTERS, max_size=5).map("".join)


def texts(translation, path):
    root = etree.fromstring(text_of(translation))
    return [element.text or "" for element in root.iterfind(f".//{path}", {None: adl.NAMESPACE})]


def with_fragment(command, xml, token="", **fields):
    job = job_with(command, ad=Ad({command.replace("_", ""): xml}), **fields)
    assert adl.needs_adl(job)
    return written(job, token, adl)


def test_only_fragments_need_adl():
    assert not adl.needs_adl(job_with(extra_xrsl="(count=2)", runtime_environments=("A",)))


def test_sizes_are_bytes_for_each_slot_and_times_are_seconds():
    translation = written(job_with("request_memory", cpus=8, memory=16384 * MIB, extra_xrsl="(walltime=7200)"), "", adl)
    assert texts(translation, "SlotRequirement/*") == ["8", "8"]
    assert texts(translation, "WallTime") == ["7200"]
    assert translation.fates[0].result == f"<IndividualPhysicalMemory>{2048 * MIB}</IndividualPhysicalMemory>"


@given(st.lists(TEXTS, max_size=3), TEXTS, TEXTS.filter(lambda name: "/" not in name))
def test_any_text_stays_text(arguments, value, name):
    name = "f" + name
    job = job_with(arguments=tuple(arguments), environment={"A": value}, inputs=(Input(name, name),), outputs=(name,))
    translation = written(job, "", adl)
    assert texts(translation, "Argument") == arguments
    assert texts(translation, "Environment/Value") == [value]
    assert texts(translation, "InputFile/Name") == texts(translation, "OutputFile/Name") == [name]


@pytest.mark.parametrize("text", ["\x1b", "\udcff"])
def test_text_that_xml_cannot_hold_needs_the_runner(text):
    job = job_with(arguments=(text,))
    assert "XML can't hold" in written(job, "", adl).refusal
    assert not written(job, TOKEN, adl).refusal


@pytest.mark.parametrize("wrapper", ["{}", "<Resources>{}</Resources>"])
def test_fragments_are_merged(wrapper):
    xml = """<RuntimeEnvironment><Name>B</Name></RuntimeEnvironment> <QueueName>q</QueueName> <!-- whole node -->
    <SlotRequirement><ExclusiveExecution>true</ExclusiveExecution></SlotRequirement>"""
    translation = with_fragment("arc_resources", wrapper.format(xml), cpus=2, queue="q", runtime_environments=("A",))
    assert texts(translation, "RuntimeEnvironment/Name") == ["A", "B"]
    assert texts(translation, "QueueName") == ["q"]
    assert texts(translation, "SlotRequirement/*") == ["2", "2", "true"]
    assert translation.fates[0].kind == "exact"


@pytest.mark.parametrize(
    ("command", "xml"),
    [
        ("arc_resources", "<QueueName>other</QueueName>"),
        ("arc_application", "<Executable><Path>other</Path></Executable>"),
        ("arc_data_staging", "<InputFile><Name>other</Name></InputFile>"),
    ],
)
def test_what_conflicts_or_would_never_arrive_is_reported(command, xml):
    translation = with_fragment(command, xml, TOKEN, queue="q")
    assert "other" not in text_of(translation)
    assert translation.fates[0].kind == "dropped"


def test_a_fragments_queue_outranks_the_sites():
    job = job_with("arc_resources", ad=Ad({"ArcResources": "<QueueName>mine</QueueName>"}))
    assert texts(written(job, TOKEN, adl, queue="main"), "QueueName") == ["mine"]
    assert "translate to adl" in written(job).fates[0].reason


def test_a_fragment_may_have_the_ce_fetch_a_file():
    xml = "<InputFile><Name>f</Name><Source><URI>srm://example.org/f</URI></Source></InputFile>"
    assert texts(with_fragment("arc_data_staging", xml, TOKEN), "Source/URI") == ["srm://example.org/f"]


@pytest.mark.parametrize("xml", ["<a>", "words", "<a>&e;</a>", '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "<a>" * 999])
def test_a_bad_fragment_names_its_line(xml):
    with pytest.raises(InputError, match=r"^job\.sub:1: arc_resources must be well-formed"):
        with_fragment("arc_resources", xml)


def test_what_only_xrsl_can_say_is_dropped():
    (fate,) = written(job_with("arc_rsl", extra_xrsl="(ftpthreads=2)"), "", adl).fates
    assert (fate.kind, "ADL can't say ftpthreads" in fate.reason) == ("dropped", True)
