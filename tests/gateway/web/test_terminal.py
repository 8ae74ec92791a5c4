import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.web.terminal import render


@pytest.mark.parametrize(
    ("printed", "seen"),
    [
        ("10%\r50%\r100%\ndone\n", "100%\ndone\n"),
        ("working\r", "working"),
        ("longer\rab", "abnger"),
        ("longer\r\x1b[Kab\r\n", "ab\n"),
        ("longer\x1b[2K\x1b[1Gab", "ab"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2\n"),
        ("|\b/\b-\x07\x00", "-"),
        ("\x1b]0;title\x07\x1b[?25l\x1b(Ba\tb\x1b[3", "a\tb"),
    ],
)
def test_redrawn_lines_are_shown_in_their_last_form(printed, seen):
    assert render(printed) == [(seen, "")]


def test_colours_are_kept_and_backgrounds_are_not_taken_for_them():
    printed = "\x1b[1;31mbad\x1b[22m so\x1b[m \x1b[38;5;46mgood\x1b[38;2;0;0;200m sky\x1b[0;48;5;31m plain"
    assert render(printed) == [
        *(("bad", "red bold"), (" so", "red"), (" ", "")),
        *(("good", "green"), (" sky", "blue"), (" plain", "")),
    ]


@given(st.lists(st.sampled_from(["\x1b[", "\x1b", *"\r\n\b;:?]x2ABCDEFGJKm", "38", "5", "9" * 30])).map("".join))
def test_any_codes_leave_only_text_of_a_bounded_size(printed):
    seen = "".join(text for text, _ in render(printed))
    assert not {*"\x1b\r\b"} & {*seen} and len(seen) <= 200 * len(printed)
