"""Damaged input gives an answer or an InputError, never a crash. `make fuzz` searches much further."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.parsers import PARSERS, SEEDS
from translators.errors import InputError

SPICE = [
    *(bytes([byte]) for byte in b"()\"'$\\\n\r\0=:,;%#&+-*[]{}@/. 09\xff"),
    b"$(",
    b"9" * 30,
    b"1e999",
    "²“".encode(),
]

edits = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 12), st.sampled_from([b"", *SPICE])), min_size=1, max_size=3
)


def test_the_seeds_are_sound():
    read = {name: PARSERS[name](seed) for name, seed in SEEDS.items()}
    assert [len(read[name]) for name in ("submit", "xrsl", "sbatch")] == [2, 2, 2]
    assert (read["record"].exit_code, read["record"].peak_memory) == (3, 4096)
    assert [site.name for site in read["config"][:3]] == ["local", "hpc", "grid"]


@pytest.mark.parametrize("name", SEEDS)
@settings(max_examples=300)
@given(edits=edits)
def test_a_damaged_file_is_read_or_refused(name, edits):
    data = SEEDS[name]
    for position, length, insertion in edits:
        start = position * len(data) // 1000
        data = data[:start] + insertion + data[start + length :]
    try:
        PARSERS[name](data)
    except InputError as error:
        assert error.cause
