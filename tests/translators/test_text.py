import pytest

from translators.errors import InputError
from translators.text import decode, read_text

TEXT = "name = caf\xe9 \u201cx\u201d\nqueue\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_way_to_save_reads_the_same(encoding, newline):
    assert decode(TEXT.replace("\n", newline).encode(encoding), "job.sub") == TEXT


def test_what_cannot_be_read_is_named(tmp_path):
    (tmp_path / "program").write_bytes(b"\x7fELF\0\0")
    for name, limit, cause in [("program", 9, "not a text file"), ("program", 5, "limit of 5"), ("no", 9, "No such")]:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_text(tmp_path / name, limit)
