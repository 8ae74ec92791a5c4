import io
import tarfile

import pytest

from backends import staging
from backends.base import PermanentError, TransientError
from translators.translation import StagedFile


def archive(*members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, kind, content in members:
            info = tarfile.TarInfo(name)
            info.type, info.mode = kind, 0o4755
            if kind == tarfile.REGTYPE:
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content.encode()))
            else:
                info.linkname = content
                tar.addfile(info)
        end = tar.offset
    return stream.getvalue()[: end + 512]


def test_an_archive_cut_anywhere_is_never_taken_for_whole(tmp_path):
    whole = archive(("a", tarfile.REGTYPE, "1" * 600), ("long" * 40, tarfile.REGTYPE, ""), ("b", tarfile.LNKTYPE, "a"))
    for length in range(0, len(whole), 128):
        with pytest.raises(TransientError):
            staging.unpack(io.BytesIO(whole[:length]), tmp_path)
    staging.unpack(io.BytesIO(whole), tmp_path)
    assert (tmp_path / "b").read_text() == "1" * 600 and not (tmp_path / "a").stat().st_mode & 0o7000


@pytest.mark.parametrize(
    "member", [("../x", tarfile.REGTYPE, ""), ("{}/x", tarfile.REGTYPE, ""), ("x", tarfile.LNKTYPE, "../mine")]
)
def test_names_that_lead_out_are_refused(tmp_path, member):
    with pytest.raises(PermanentError, match="leads out"):
        staging.unpack(io.BytesIO(archive((member[0].format(tmp_path), *member[1:]))), tmp_path / "box")
    assert [path.name for path in tmp_path.rglob("*")] == ["box"]


def test_links_and_devices_are_not_made(tmp_path):
    members = ("up", tarfile.SYMTYPE, ".."), ("up/x", tarfile.REGTYPE, "x"), ("pipe", tarfile.FIFOTYPE, "")
    staging.unpack(io.BytesIO(archive(*members)), tmp_path / "box")
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")} == {"box", "box/up", "box/up/x"}


@pytest.mark.parametrize("size", [2, 4])
def test_an_input_that_changed_size_is_not_sent_as_if_whole(tmp_path, size):
    (tmp_path / "f").write_text("123")
    with pytest.raises(TransientError, match="changed"), tarfile.open(fileobj=io.BytesIO(), mode="w|") as tar:
        staging.add_to_archive(tar, [StagedFile("f", str(tmp_path / "f"), size)])
