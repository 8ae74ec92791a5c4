import dataclasses
import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.submit_files import awkward_text, condor_submit_ads, fate_of, read_job
from translators import formats
from translators.ad import Ad, Expr
from translators.classad.jobad import input_named, job_from_ad
from translators.htcondor import writer
from translators.job import MIB, Command, FateKind, Input, Job
from translators.reading import ReadContext
from translators.translation import Order

FILES = {
    "policy": """
        executable = /bin/sleep
        arguments = "--stop '2025-09-15 00:00:00' '' ""q"" 'it''s'"
        environment = A=1;B=x y
        output = run $(Process).out
        log = run.log
        request_memory = ifThenElse(NumJobStarts > 0, 4096, 1024)
        request_disk = 2GB
        request_boats = 2
        requirements = OpSys == "LINUX" && regexp("^n\\d+", Machine)
        rank = Mips
        max_retries = 3
        retry_until = 5
        periodic_hold = time() - EnteredCurrentStatus > 60
        periodic_hold_reason = "too slow"
        periodic_release = HoldReasonCode == 3
        accounting_group = physics
        accounting_group_user = me
        concurrency_limits = db, licence
        kill_sig = SIGINT
        batch_name = fit(a,b) $HOME #1
        priority = -2
        hold = true
        +Project = "C:\\temp"
        MY.Sizes = { 1, "two" }
        +OnExitHold = ExitCode == 7
    """,
    "retries from macros": "n = 4\nexecutable = /bin/true\nmax_retries = $(n)\nsuccess_exit_code = 2",
    "transfers": """
        executable = /bin/true
        should_transfer_files = YES
        when_to_transfer_output = ON_EXIT_OR_EVICT
        transfer_input_files = a, d/, https://example.org/x
        transfer_output_files = b, sub/c
        transfer_output_remaps = "b = far/b\\;1; c = c2"
        preserve_relative_paths = true
    """,
    "no outputs": 'executable = /bin/true\ntransfer_output_files = ""',
    "shared": "executable = /bin/true\ntransfer_executable = false\nshould_transfer_files = NO",
    "container": "executable = /bin/true\ncontainer_image = my.sif\nrequest_gpus = 1\ngpus_minimum_memory = 4GB",
    "docker": "universe = docker\ndocker_image = debian",
    "docker image": "universe = container\nexecutable = /bin/true\ndocker_image = debian",
    "parallel": "universe = parallel\nexecutable = /bin/true\nmachine_count = 3\noutput = o.$(Node)",
    "grid": """
        universe = grid
        grid_resource = arc ce.example.org
        executable = /bin/true
        arc_rte = ENV/PROXY, APPS/X 1
        batch_queue = main
        batch_runtime = 90
        remote_universe = vanilla
        +remote_Flavour = "long"
    """,
}


def write(job):
    (translation,) = writer.write([Order(job)])
    return translation


def stating(*names, **fields):
    commands = tuple(Command(name, "$(x)", "job.sub", 1, (name,)) for name in names)
    return Job(**{"executable": "/bin/true", "iwd": "/work", "commands": commands} | fields)


def differences(one, other):
    """The attributes that differ in more than spacing, or in spelling out a default."""

    def plain(value):
        return "".join(str(value or False).replace("=?=", "is").split())

    return {name for name in (*one, *other) if plain(one.value(name)) != plain(other.value(name))}


def survives(job, same):
    """Either the job reads back the same, or its one command is reported; and nothing else has crept in."""
    translation = write(job)
    back = read_job(translation.documents[0].text)
    assert (back.executable, back.universe, back.iwd) == (job.executable, job.universe, job.iwd)
    assert same(back) == same(job) or translation.fates[0].kind is FateKind.DROPPED
    return translation.fates[0]


@pytest.mark.parametrize("name", FILES)
def test_a_submit_file_reads_back_to_the_same_ad(name):
    job = read_job(FILES[name] + "\nqueue")
    translation = write(job)
    back = read_job(translation.documents[0].text, cwd="/elsewhere")
    assert back == job
    assert differences(back.ad, job.ad) == set()
    assert {fate.kind for fate in translation.fates} == {FateKind.EXACT}


@pytest.mark.sites
@pytest.mark.parametrize("name", FILES)
def test_condor_submit_makes_the_same_ad_of_both_files(name, sites, scratch):
    original = FILES[name] + "\nqueue\n"
    written = write(read_job(original, scratch)).documents[0].text
    before, after = (condor_submit_ads(sites, scratch, text)[0] for text in (original, written))
    incidental = {"QDate", "EnteredCurrentStatus", "Env", "EnvDelim", "Environment"}
    assert differences(before, after) <= incidental
    assert job_from_ad(after).environment == job_from_ad(before).environment


@pytest.mark.sites
def test_condor_submit_reads_awkward_text_as_it_was(sites, scratch):
    pieces = ["$", "(", ")", "x", "ENV(", "$(", "DOLLAR)", "\\", '"', "'", " "]
    words = ["".join(parts) for size in (1, 2, 3) for parts in itertools.product(pieces, repeat=size)]
    jobs = [
        stating(
            "arguments",
            "output",
            "+note",
            "queue",
            iwd=str(scratch),
            arguments=(word, "end"),
            environment={"V": word},
            stdout=word,
        )
        for word in words
    ]
    jobs = [dataclasses.replace(job, ad=Ad({"Note": job.stdout})) for job in jobs]
    said = [(job, write(job)) for job in jobs if all(fate.kind == "exact" for fate in write(job).fates)]
    ads = condor_submit_ads(sites, scratch, "".join(written.documents[0].text for _, written in said))
    assert len(ads) == len(said) > 0.8 * len(words)
    for (job, _), ad in zip(said, ads, strict=True):
        back = job_from_ad(ad)
        assert (back.arguments, back.environment, back.stdout) == (job.arguments, job.environment, job.stdout)
        assert ad["Note"] == job.stdout


@given(st.lists(awkward_text, max_size=3))
def test_any_arguments_survive_or_are_reported(arguments):
    fate = survives(stating("arguments", arguments=tuple(arguments)), lambda job: job.arguments)
    if all(word.isprintable() and "$" not in word for word in arguments):
        assert fate.kind is FateKind.EXACT


@given(
    st.dictionaries(
        st.just("A_1") | awkward_text.filter(lambda name: name and "=" not in name), awkward_text, max_size=2
    )
)
def test_any_variables_survive_or_are_reported(variables):
    fate = survives(stating("environment", environment=variables), lambda job: job.environment)
    if all(name.isidentifier() and value.isprintable() and "$" not in value for name, value in variables.items()):
        assert fate.kind is FateKind.EXACT


@given(awkward_text.filter(bool) | st.from_regex(r"\w[\w.+ -]{0,8}\w", fullmatch=True))
def test_any_name_survives_or_is_reported(name):
    fates = [
        survives(stating("output", stdout=name), lambda job: job.stdout),
        survives(stating("batch_name", name=name), lambda job: job.name),
        survives(stating("transfer_input_files", inputs=(input_named(name),)), lambda job: job.inputs),
        survives(stating("transfer_output_files", outputs=(name, "b")), lambda job: job.outputs),
        survives(stating("transfer_output_remaps", remaps={name: name, "b": name}), lambda job: job.remaps),
        survives(stating("+note", ad=Ad({"Note": name})), lambda job: job.ad.value("Note")),
    ]
    if re.fullmatch(r"\w[\w.+ -]*\w", name):
        assert {fate.kind for fate in fates} == {FateKind.EXACT}


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (stating("arguments", arguments=("a\nqueue 9", "b")), "line break"),
        (stating("transfer_input_files", inputs=(Input("a,b", "a,b"),)), "comma"),
        (stating("transfer_input_files", inputs=(Input("a", "b"),)), "to be named 'b'"),
        (stating("output", stdout="caf\udce9"), "not text"),
        (stating("+x", ad=Ad({"X": Expr('strcat("a\\\\","b")')})), "backslash"),
        (stating("machine_count", nodes=2), "parallel universe"),
    ],
)
def test_what_the_language_cannot_say_is_reported(job, words):
    (fate,) = write(job).fates
    assert fate.kind is FateKind.DROPPED and words in fate.reason


def test_a_job_in_a_folder_that_cannot_be_named_is_refused():
    assert "line break" in write(stating(iwd="/a\nb")).refusal


def test_inherited_values_are_not_written():
    translation = write(stating("getenv", environment={"KEY": "hush", "A": "1"}, inherited=frozenset({"KEY"})))
    assert "hush" not in translation.documents[0].text
    assert fate_of(translation, "getenv").result == "getenv = true"


def test_a_job_from_another_language_reads_back():
    job = stating(cpus=8, memory=300 * MIB, gpus=1, wall_time=7200, cpu_time=60, tasks_per_node=2, queue="main")
    job = dataclasses.replace(job, extra_sbatch="--qos=high", runtime_environments=("ENV/PROXY",), notification="error")
    assert read_job(write(job).documents[0].text) == job


@pytest.mark.parametrize("name", ["job", "job.sub", "job.sh", "job.xrsl", "job.slurm"])
@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("executable = /bin/echo\nenvironment = A=$$(Arch)\nqueue", FateKind.EXACT),
        ('&(executable="/bin/echo")(environment=("A" "$$(Arch)"))', FateKind.APPROXIMATE),
        ("#!/bin/bash\n#SBATCH --export='A=$$(Arch)'\necho", FateKind.APPROXIMATE),
    ],
)
def test_a_match_time_macro_is_exact_only_from_a_submit_file_whatever_the_file_is_called(name, text, kind):
    ((ad, commands),) = formats.read(text, ReadContext(file=name, cwd="/work", read_files=False))
    (translation,) = writer.write([Order(job_from_ad(ad, commands))])
    assert [fate.kind for fate in translation.fates if fate.command in ("environment", "export")] == [kind]
