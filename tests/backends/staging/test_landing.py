import errno
import os
import stat
from dataclasses import replace

import pytest

from backends import staging
from backends.base import Attempt, HoldCode, PermanentError, TransientError
from translators import runner
from translators.ad import Ad
from translators.classad.own_attributes import APPENDS
from translators.job import Job
from translators.reasons import Cause


@pytest.fixture
def box(tmp_path):
    files = {runner.RECORD: "waiter=perl\nexit=0\nend\n", runner.STDOUT: "said", "top": "t", "d/x": "x", "d/e/y": "y"}
    for name, text in files.items():
        (tmp_path / "box" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "box" / name).write_text(text)
    return tmp_path / "box"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def job_in(home, **fields):
    return Job(**{"executable": "run", "iwd": str(home), "stdout": "out", "outputs": ("top",), **fields})


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"outputs": ("d",)}, {"out": "said", "d/x": "x", "d/e/y": "y"}),
        ({"outputs": ("d/",)}, {"out": "said", "x": "x", "e/y": "y"}),
        ({"outputs": ("d/e/y",)}, {"out": "said", "y": "y"}),
        ({"outputs": ("d/e/y",), "preserve_relative_paths": True}, {"out": "said", "d/e/y": "y"}),
        ({"remaps": {"top": "new/95% a"}, "stdout": "logs/1/o"}, {"logs/1/o": "said", "new/95% a": "t"}),
        ({"remaps": {"top": "into/"}}, {"out": "said", "into/top": "t"}),
        ({"remaps": {"top": "/dev/null"}}, {"out": "said"}),
        ({"output_destination": "file://{home}/a%20b"}, {"a b/out": "said", "a b/top": "t"}),
        ({"outputs": ("out",), "remaps": {"out": "copy"}}, {"out": "said", "copy": "said"}),
    ],
)
def test_where_outputs_land_however_often_it_is_done(box, home, fields, expected):
    fields = {key: value.format(home=home) if isinstance(value, str) else value for key, value in fields.items()}
    before = contents(box)
    for _ in range(2):
        assert staging.land(job_in(home, **fields), box).failure is None
        assert contents(home) == expected
    assert contents(box) == before and stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_a_landing_that_was_killed_leaves_nothing_once_it_is_repeated(box, home):
    staging.land(job_in(home), box)
    if not (child := os.fork()):
        try:
            os.rename = lambda *paths: os._exit(0)
            staging.land(job_in(home), box)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert len(contents(home)) == 3
    staging.land(job_in(home), box)
    assert contents(home) == {"out": "said", "top": "t"}


@pytest.mark.parametrize("earlier", [None, "", "old\n", "said"])
@pytest.mark.parametrize(
    ("cut", "of_others", "expected"),
    [(0, "", "said"), (2, "", "said"), (4, "", "said"), (0, "more", "saidmore"), (4, "more", "moresaid")],
)
def test_a_repeated_landing_appends_a_stream_once(box, home, tmp_path, earlier, cut, of_others, expected):
    """`cut` is what a killed landing had yet to write."""
    if earlier is not None:
        (home / "out").write_text(earlier)
    job = job_in(home, ad=Ad({APPENDS: True, "NumJobMatches": 1}), checkpoint_folder=str(tmp_path / "spool"))
    assert staging.land(job, box).output_bytes == len("said" + "t")
    text = (home / "out").read_text()
    (home / "out").write_text(text[: len(text) - cut] + of_others)
    for _ in range(2):
        staging.land(job, box)
        assert (home / "out").read_text() == (earlier or "") + expected
    staging.land(replace(job, ad=job.ad | {"NumJobMatches": 2}), box)
    assert (home / "out").read_text() == (earlier or "") + expected + "said"


def test_a_missing_output_is_named_and_the_rest_comes_home(box, home):
    outcome = staging.land(job_in(home, outputs=("nope", "top")), box)
    assert (outcome.exit_code, outcome.failure.code, outcome.failure.subcode) == (0, 12, errno.ENOENT)
    assert "nope" in str(outcome.failure) and contents(home) == {"out": "said", "top": "t"}


def test_the_cause_tells_a_missing_output_from_an_unwritable_one(box, home):
    assert staging.land(job_in(home, outputs=("folder_sizes.txt",)), box).failure.cause is Cause.MISSING_OUTPUT
    (home / "file").write_text("")
    assert staging.land(job_in(home, remaps={"top": "file/top"}), box).failure.cause is Cause.UNWRITABLE_OUTPUT
    assert staging.land(job_in(home / "gone"), box).failure.cause is Cause.UNWRITABLE_OUTPUT


def test_the_verdict_outranks_the_record(box, home):
    verdict = PermanentError("out of time", HoldCode.EXECUTE_DURATION)
    outcome = staging.land(job_in(home), box, verdict=verdict)
    assert (outcome.failure, outcome.exit_code, contents(home)) == (verdict, 0, {"out": "said"})


@pytest.mark.parametrize("record", ["", "exit=0\n", "host=a\nend\n", "exit=zero\nend\n", "exit=0\nuser=nan\nend\n"])
def test_no_evidence_is_never_success(box, home, record):
    (box / runner.RECORD).write_text(record)
    assert "lost" in str(staging.land(job_in(home), box).failure)
    assert contents(home) == {"out": "said"}


def test_names_from_the_site_write_nothing_outside(box, home, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("mine")
    (home / "top").symlink_to(outside / "kept")
    (home / "e").symlink_to(outside)
    (box / runner.OUTPUT_LIST).write_text(f"top\0../box/d/x\0{box}/d/x\0..\0")
    assert staging.land(job_in(home, outputs=None, preserve_relative_paths=True), box).failure is None
    assert contents(home) == {"out": "said", "top": "t"}
    assert staging.land(job_in(home, outputs=("d/",)), box).failure.code == HoldCode.OUTPUT_TRANSFER
    assert contents(outside) == {"kept": "mine"}


@pytest.mark.parametrize("output", ["away", "away/", "away/sub", "d/away/sub/", "near/away/sub"])
def test_an_output_behind_a_link_to_elsewhere_is_missing_and_nothing_there_changes(box, home, tmp_path, output):
    (tmp_path / "mine/sub").mkdir(parents=True)
    (tmp_path / "mine/sub/link").symlink_to(home)
    for link, target in {"away": tmp_path / "mine", "d/away": tmp_path / "mine", "near": "d"}.items():
        (box / link).symlink_to(target)
    assert output in str(staging.land(job_in(home, outputs=(output,)), box).failure)
    assert (tmp_path / "mine/sub/link").is_symlink()


def test_a_link_that_the_user_named_is_followed(box, home):
    (home / "out").symlink_to("real")
    staging.land(job_in(home), box)
    assert (home / "out").is_symlink() and (home / "real").read_text() == "said"


def test_a_full_disk_leaves_no_short_file_and_costs_no_rerun(box, home, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (home / "top").write_text("old")
    with monkeypatch.context() as patch, pytest.raises(TransientError, match="No space"):
        patch.setattr(os, "link", full)
        patch.setattr(os, "write", full)
        staging.land(job_in(home), box)
    assert contents(home) == {"top": "old"}
    assert staging.land(job_in(home), box).failure is None


def test_a_deleted_iwd_is_reported_and_not_made_again(box, home, tmp_path):
    home.rmdir()
    job = job_in(home, stdout="logs/out")
    with staging.landing_folder(Attempt("t", job), tmp_path / "spare") as folder:
        assert folder.parent == tmp_path / "spare"
        failure = staging.land(job, box).failure
    assert failure.code == HoldCode.OUTPUT_TRANSFER and "is gone" in str(failure)
    assert not home.exists() and not folder.exists()
