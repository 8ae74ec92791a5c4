import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from translators.errors import InputError
from translators.text import decode, read_text

TEXT = "name = caf\xe9 \u201cx\u201d\nqueue\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_way_to_save_reads_the_same(encoding, newline):
    assert decode(TEXT.replace("\n", newline).encode(encoding), "job.sub") == TEXT


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("")
@example("executable = run.sh\n€")
@example("#queue\nÉÉx=1queue\n")
@example("# coding: latin-1\né")
def test_unicode_is_never_taken_for_another_encoding(text):
    for encoding, mark in [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")]:
        assert decode((mark + text).encode(encoding), "job.sub") == text


@pytest.mark.parametrize("padding", [0, 11_000_000], ids=["short", "long"])
@pytest.mark.parametrize(
    ("text", "encoding"), [("é", "utf-8"), ("é", "cp1252"), ("…µ€", "cp1252"), ("\x81é", "latin-1")]
)
def test_the_last_bytes_can_decide_the_encoding(text, encoding, padding):
    assert decode(b"#" * padding + text.encode(encoding), "job.sub")[padding:] == text


@pytest.mark.parametrize("data", [TEXT.encode("utf-16-le"), TEXT.encode("utf-16")[:-1], TEXT.encode("utf-32")])
def test_an_encoding_that_is_not_supported_is_refused(data):
    with pytest.raises(InputError, match=r"job\.sub: .*save it as UTF-8"):
        decode(data, "job.sub")


def test_what_cannot_be_read_is_named(tmp_path):
    (tmp_path / "program").write_bytes(b"\x7fELF\0\0")
    for name, limit, cause in [("program", 9, "not a text file"), ("program", 5, "limit of 5"), ("no", 9, "No such")]:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_text(tmp_path / name, limit)
