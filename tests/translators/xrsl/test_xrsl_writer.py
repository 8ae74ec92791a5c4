import io
import re
import tarfile

import pytest

from backends import staging
from tests.support.xrsl import TOKEN, fates_of, job_with, text_of, written
from translators import runner
from translators.arc import uploads
from translators.arc.grammar import parse
from translators.job import KIB, MIB, Input
from translators.translation import Manifest, Order, StagedFile

both_ways = pytest.mark.parametrize("token", ["", TOKEN])
OFFERED = ("APPS/X-1.9", "APPS/X-1.10", "APPS/X-2.0", "APPS/XY-9", "ENV/PROXY")


def relations(translation):
    return {relation.name: relation.values for relation in next(parse(text_of(translation)))}


def test_standalone_text_is_what_a_person_would_write():
    job = job_with(arguments=("-l",), stdout="pov.out", inputs=(Input("a.pov", "a.pov"),), outputs=("a.png",))
    assert text_of(written(job)) == (
        '&(executable="run.sh")\n (arguments="-l")\n (stdout="pov.out")\n'
        ' (inputfiles=("a.pov" ""))\n (outputfiles=("a.png" ""))\n'
    )


@both_ways
@pytest.mark.parametrize(
    ("command", "fields", "result", "kind"),
    [
        ("request_cpus", {"cpus": 8}, '(count="8") (countpernode="8")', "exact"),
        ("machine_count", {"cpus": 4, "nodes": 3}, '(count="12") (countpernode="4")', "exact"),
        ("machine_count", {"nodes": 2, "universe": "parallel"}, '(count="2") (countpernode="1")', "approximate"),
        ("request_memory", {"cpus": 8, "memory": 16384 * MIB}, '(memory="2048")', "exact"),
        ("request_memory", {"cpus": 3, "memory": 1000 * MIB}, '(memory="334")', "approximate"),
        ("request_memory", {"memory": 100 * KIB}, '(memory="1")', "approximate"),
        ("request_disk", {"disk": 2000 * KIB}, '(disk="2")', "approximate"),
        ("batch_runtime", {"wall_time": 7200}, '(walltime="2 hours")', "exact"),
        ("batch_runtime", {"wall_time": 90}, '(walltime="90 seconds")', "exact"),
        ("batch_queue", {"queue": "short"}, '(queue="short")', "exact"),
        ("batch_queue", {"queue": "short, long"}, '(queue="short")', "approximate"),
        ("priority", {"priority": 20}, '(priority="70")', "exact"),
        ("priority", {"priority": -500}, '(priority="1")', "approximate"),
        ("notification", {"notification": "complete", "notify_user": "a@b.org"}, '(notify="e a@b.org")', "exact"),
        ("notification", {"notification": "error", "notify_user": "a@b.org"}, '(notify="e a@b.org")', "approximate"),
        ("notification", {"notification": "always"}, "", "dropped"),
        ("request_gpus", {"gpus": 1}, "", "dropped"),
        ("batch_project", {"project": "p"}, "", "dropped"),
        ("requirements", {"requirements": "Memory > 999", "cpus": 2}, '(memory="500")', "exact"),
        ("arc_rte", {"runtime_environments": ("A-1 x y",)}, '(runtimeenvironment="A-1" "x" "y")', "exact"),
    ],
)
def test_needs(token, command, fields, result, kind):
    translation = written(job_with(command, **fields), token)
    assert (translation.fates[0].result, translation.fates[0].kind) == (result, kind)
    assert result in " ".join(text_of(translation).split())


def test_requirements_are_reported_clause_by_clause():
    expression = '(Arch == "X86_64") && OpSys == "LINUX" && TARGET.Machine != "n1" && (HasA || HasB)'
    translation = written(job_with("requirements", requirements=expression))
    (fate,) = translation.fates
    assert relations(translation)["architecture"] == ("amd64",)
    assert (fate.kind, fate.reason.count("ARC can't ask for")) == ("dropped", 2)


def test_gpus_use_the_sites_mapping():
    job = job_with("request_gpus", gpus=2)
    translation = written(job, TOKEN, queue="main", gpu_queue="gpu", gpu_rte="ENV/GPU {gpus}")
    assert (relations(translation)["queue"], relations(translation)["runtimeenvironment"]) == (
        ("gpu",),
        ("ENV/GPU", "2"),
    )
    assert translation.fates[0].kind == "exact"
    assert written(job, TOKEN, gpu_queue="gpu").fates[0].kind == "approximate"
    assert written(job_with("request_gpus", gpus=2, queue="cpu"), TOKEN, gpu_queue="gpu").fates[0].kind == "dropped"


@pytest.mark.parametrize(
    ("labels", "extra", "chosen"),
    [
        (("APPS/X-1.9",), "", "APPS/X-1.9"),
        (("APPS/X",), "", "APPS/X-2.0"),
        (("env/proxy",), "", "ENV/PROXY"),
        ((">=APPS/X-1.10",), "", "APPS/X-2.0"),
        (("APPS/X >= 1.9",), "(runtimeenvironment<APPS/X-2)", "APPS/X-1.10"),
        ((), "(|(runtimeenvironment=APPS/Z)(runtimeenvironment=APPS/XY-9))", "APPS/XY-9"),
    ],
)
def test_the_ce_gets_one_exact_runtime_environment(labels, extra, chosen):
    translation = written(job_with(runtime_environments=labels, extra_xrsl=extra), TOKEN, runtime_environments=OFFERED)
    assert [line for line in text_of(translation).split() if "runtime" in line] == [f'(runtimeenvironment="{chosen}")']


def test_a_runtime_environment_that_the_ce_lacks_refuses_the_job():
    job = job_with("arc_rte", runtime_environments=(">=APPS/X-3",))
    assert "it has APPS/X-1.9" in written(job, TOKEN, runtime_environments=OFFERED).refusal
    offline = written(job, TOKEN)
    assert (offline.refusal, offline.fates[0].kind) == ("", "approximate")
    assert '(runtimeenvironment>="APPS/X-3")' in text_of(written(job))


KEPT = tuple((name, "") for name in (".gridgate-out.tar", ".gridgate-record", ".gridgate-site.out", runner.FOLDER))


def test_a_managed_job_starts_the_runner_and_declares_every_size():
    files = [StagedFile("run.sh", "/jobs/run.sh", 7, 0o755), StagedFile("a $b", "/jobs/a $b", 5)]
    job = job_with(name="é", arguments=("$(date)",), inputs=(Input("srm://example.org/f", "f"),), stdout="/tmp/a b")
    translation = written(job, TOKEN, files=files, delegation_id="d1")
    assert relations(translation) == {
        "executable": ("/bin/sh",),
        "arguments": (".gridgate-runner.sh",),
        "jobname": (f"gridgate-{TOKEN}",),
        "stdout": (".gridgate-site.out",),
        "stderr": (".gridgate-site.out",),
        "inputfiles": (
            *((document.name, str(len(document.content))) for document in translation.documents[1:]),
            ("run.sh", "7"),
            (".gridgate-in.tar", "10240"),
            ("f", "srm://example.org/f", "cache=copy"),
        ),
        "outputfiles": KEPT,
        "delegationid": ("d1",),
    }
    assert [document.name for document in translation.documents[1:]] == [".gridgate-runner.sh", ".gridgate-job.sh"]


def test_the_ce_sends_outputs_to_their_urls():
    job = job_with(outputs=("a", "dir/"), stdout="logs/out", output_destination="srm://example.org/d")
    assert {entry[:2] for entry in relations(written(job, TOKEN))["outputfiles"]} == {
        *KEPT,
        ("a", "srm://example.org/d/a"),
        ("dir/", "srm://example.org/d/"),
        (".gridgate-output-2", "srm://example.org/d/out"),
    }


@both_ways
def test_a_ce_shares_no_disk(token):
    (fate,) = written(job_with("should_transfer_files", shared_filesystem=True), token).fates
    assert (fate.kind, "shares no disk" in fate.reason) == ("approximate", True)


@pytest.mark.parametrize("text", ["$HOME", "`id`", "a\\b", "a\nb", "(*"])
def test_arguments_that_arc_would_change_are_reported(text):
    job = job_with("arguments", arguments=("plain", text))
    assert (written(job).fates[0].kind, written(job, TOKEN).fates[0].kind) == ("approximate", "emulated")


@pytest.mark.parametrize(
    ("command", "fields", "kind"),
    [
        ("environment", {"environment": {"A": "$x `y`"}}, "exact"),
        ("environment", {"environment": {"A": "a\\b"}}, "approximate"),
        ("environment", {"environment": {"A-B": "x"}}, "dropped"),
        ("output", {"stdout": "logs/run 1.out"}, "approximate"),
        ("executable", {"executable": "hostname", "transfer_executable": False}, "approximate"),
        ("transfer_output_files", {"outputs": ("sub/x",)}, "approximate"),
        ("transfer_output_files", {"outputs": ("/tmp/x",)}, "dropped"),
        ("transfer_output_remaps", {"outputs": ("a",), "remaps": {"a": "b"}}, "dropped"),
        ("transfer_output_remaps", {"outputs": ("a",), "remaps": {"a": "srm://example.org/b"}}, "exact"),
        ("transfer_input_files", {"inputs": (Input("dir/", ""),)}, "dropped"),
        ("output_destination", {"output_destination": "/results"}, "dropped"),
    ],
)
def test_standalone_fates(command, fields, kind):
    assert fates_of(written(job_with(command, **fields)))[command].kind == kind


def test_standalone_streams_of_one_name_stay_apart():
    found = relations(written(job_with(stdout="out/1.txt", stderr="err/1.txt")))
    assert (found["stdout"], found["stderr"]) == (("1.txt",), ("_1.txt",))


@pytest.mark.parametrize("path", ["/", "..", "https://example.org/", "other/run.sh", "a $b"])
def test_standalone_stdin_always_gets_a_plain_name_of_its_own(path):
    found = relations(written(job_with(stdin=path)))
    assert found["stdin"] == (found["inputfiles"][0][0],)
    assert re.fullmatch(r"\w*_[\w.]*", found["stdin"][0])


def test_standalone_folders_are_spelt_out():
    files = [
        StagedFile("run.sh", "/spool/copy", mode=0o755),
        StagedFile("d", "/jobs/d", mode=0o755, is_folder=True),
        StagedFile("d/tool", "/jobs/d/tool", mode=0o755),
    ]
    found = relations(written(job_with(inputs=(Input("d", "d"), Input("absent", "absent"))), files=files))
    assert (found["inputfiles"], found["executables"]) == ((("absent", ""), ("d/tool", "")), ("d/tool",))


def test_inherited_values_stay_out_of_audits():
    translation = written(job_with("getenv", environment={"KEY": "hunter2"}, inherited=frozenset({"KEY"})))
    assert "hunter2" in text_of(translation)
    assert "hunter2" not in translation.documents[0].shown + repr(translation.fates)


def test_many_small_files_and_awkward_names_are_archived():
    def archived(*files):
        return uploads.plan(Order(job_with(), Manifest(files), TOKEN))[1]

    small = tuple(StagedFile(f"f{number}", "") for number in range(uploads.MAX_SMALL_UPLOADS + 1))
    awkward = tuple(StagedFile(name, "", MIB) for name in ("a b", "$a", "@a", "é", "a\n"))
    assert archived(*small[1:], *awkward) == awkward
    assert archived(*small, StagedFile("big", "", MIB)) == small


@pytest.mark.parametrize("name", ["a", "é", "x" * 101, "d/" * 300 + "x", "\udcff"], ids=range(5))
@pytest.mark.parametrize("size", [0, 7680, 7681, 8704, 8705])
def test_the_archives_size_is_exact(tmp_path, name, size):
    (tmp_path / "file").write_bytes(bytes(size))
    files = [StagedFile(name, str(tmp_path / "file"), size)]
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w|") as tar:
        staging.add_to_archive(tar, files)
    assert uploads.archive_size(files) == len(stream.getvalue())
