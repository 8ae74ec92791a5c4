import os

import pytest

from backends import staging
from backends.base import Attempt, HoldCode, PermanentError
from translators.classad.jobad import input_named
from translators.errors import InputError
from translators.job import Command, Input, Job

NO_SCHEMES = frozenset()


@pytest.fixture
def home(tmp_path):
    for name in ("run", "a/x", "a/deep/y", "b/x"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


def job_in(home, *sources, preserve=False, **fields):
    inputs = tuple(input_named(source, preserve) for source in sources)
    return Job(**{"executable": "run", "iwd": str(home), "inputs": inputs, **fields})


def names(job, schemes=NO_SCHEMES):
    staging.check(job, schemes)
    return [file.name for file in staging.gather(job, schemes, job.iwd).files]


@pytest.mark.parametrize(
    ("sources", "preserve", "expected"),
    [
        (["a"], False, ["a", "a/deep", "a/deep/y", "a/x"]),
        (["a/"], False, ["deep", "deep/y", "x"]),
        (["a/deep/y"], False, ["y"]),
        (["a/deep/y", "b/x", "a/x"], True, ["a", "a/deep", "a/deep/y", "b", "b/x", "a/x"]),
        (["{home}/b/x"], True, ["x"]),
        (["file://{home}/a/%78"], False, ["%78"]),
        (["run", "b/x", "./b/x"], False, ["x"]),
    ],
)
def test_names_in_the_sandbox(home, sources, preserve, expected):
    job = job_in(home, *(source.format(home=home) for source in sources), preserve=preserve)
    assert names(job) == ["run", *expected]


def test_the_copy_made_at_submit_is_sent_even_if_the_executable_is_also_an_input(home):
    job = job_in(home, "run", executable_copy=str(home / "a/x"))
    staging.place(staging.gather(job, NO_SCHEMES, home), (), home / "box")
    assert (home / "box/run").read_text() == "a/x" and os.access(home / "box/run", os.X_OK)


def test_urls_of_the_site_are_left_to_it(home):
    job, schemes = job_in(home, "gsiftp://se/f", "http://127.0.0.1:1/g"), frozenset({"gsiftp", "http"})
    staging.check(job, schemes)
    assert staging.gather(job, schemes, home).urls == (("f", "gsiftp://se/f"), ("g", "http://127.0.0.1:1/g"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"executable": "absent"}, "absent: No such file"),
        ({"executable": "a"}, "not a regular file"),
        ({"stdin": "absent"}, "`input`"),
        ({"iwd": "/no/such/folder"}, "does not exist"),
        ({"arguments": ("a\0",)}, "NUL"),
        ({"inputs": (Input("a/x", "x"), Input("b/x", "x"))}, "both be x"),
        ({"inputs": (Input("a/x", "run"),)}, "both be run"),
        ({"inputs": (Input("a/x", "../x"),)}, "leads out"),
        ({"inputs": (Input("a/x", "/x"),)}, "leads out"),
        ({"inputs": (Input("a/x", ".gridgate/record"),)}, "reserved"),
        ({"inputs": (Input("srm://me:secret@se/f?secret", "f"),)}, "srm URLs"),
        ({"inputs": (Input("http://:x/f", "f"),)}, "no usable host"),
        ({"inputs": (Input("file://far/f", "f"),)}, "no file of this machine"),
        ({"stdout": "a"}, "is a folder"),
        ({"stderr": "run/err"}, "Not a directory"),
        ({"remaps": {"x": "srm://se/x"}}, "srm URLs"),
        ({"remaps": {"x": "root:///x"}}, "no usable host"),
        ({"output_destination": "gsiftp://se/"}, "list them in transfer_output_files"),
        ({"outputs": ("../x",), "preserve_relative_paths": True}, "outside"),
    ],
)
def test_refusals_at_submit(home, fields, words):
    with pytest.raises(InputError, match=words) as refusal:
        staging.check(job_in(home, **fields), frozenset({"gsiftp"}))
    assert "secret" not in str(refusal.value)


def test_a_refusal_names_the_line(home):
    command = Command("transfer_input_files", "no", "job.sub", 7, ("transfer_input_files",))
    with pytest.raises(InputError, match=r"^job\.sub:7: "):
        staging.check(job_in(home, "no", commands=(command,)), NO_SCHEMES)


def test_what_shows_only_later_holds_the_job(home):
    (home / "a/deep/loop").symlink_to("..")
    for job, code, words in [
        (job_in(home, "b/", "a/x"), HoldCode.INPUT_TRANSFER, "both be x"),
        (job_in(home, "a"), HoldCode.INPUT_TRANSFER, "link to a folder"),
        (job_in(home, "gone"), HoldCode.INPUT_TRANSFER, "gone: No such file"),
        (job_in(home / "gone"), HoldCode.BAD_IWD, "is gone"),
    ]:
        with pytest.raises(PermanentError, match=words) as failure:
            staging.gather(job, NO_SCHEMES, home)
        assert failure.value.code == code


@pytest.mark.parametrize("name", [".gridgaterc", ".gridgate.toml", ".gridgate-settings", ".gridgate-2024"])
def test_a_name_that_only_starts_like_ours_is_the_users(home, name):
    (home / "b" / name).write_text("mine")
    assert names(job_in(home, "b")) == ["run", "b", f"b/{name}", "b/x"]
    assert names(job_in(home, "b/")) == ["run", name, "x"]


def test_our_own_files_in_an_input_folder_are_not_sent(home):
    for name in (".gridgate", f".gridgate-{'ab' * 8}", ".gridgate-draft-k3_x9qzw"):
        (home / "b" / name).write_text("ours")
    with staging.landing_folder(Attempt("0a" * 12, job_in(home / "b")), home) as folder:
        assert folder.parent == home / "b"
        assert names(job_in(home, "b")) == ["run", "b", "b/x"]
