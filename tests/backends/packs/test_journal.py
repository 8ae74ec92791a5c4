import pytest

from backends.packs.journal import Journal

TAR = b"end b 0\ndone\n"  # a job's output may look like entries
WHOLE = b"pack n1\nstart a 10\nstart b 11\nuse b 5 6 0.5 0\nend a %d \n%bskip c\nclosed\n" % (len(TAR), TAR)


@pytest.mark.parametrize("piece", [1, 7, len(WHOLE)])
def test_it_reads_the_same_in_pieces_of_any_size(tmp_path, piece):
    journal = Journal(tmp_path / "journal")
    for start in range(0, len(WHOLE), piece):
        journal.append(WHOLE[start : start + piece])
    assert (set(journal.started), set(journal.results), journal.skipped) == ({"a", "b"}, {"a"}, {"c"})
    assert journal.is_closed and not journal.is_done and journal.started["b"].peak_memory == 5
    with journal.archive(journal.results["a"]) as stream:
        assert stream.read(len(TAR)) == TAR


@pytest.mark.parametrize(
    "damage", [b"\0\0\0\n", b"start b soon\n", b"end b -1\n", b"end b 9999\n", b"x" * 5000 + b"\n"]
)
def test_nothing_after_a_damaged_entry_counts(tmp_path, damage):
    journal = Journal(tmp_path / "journal")
    journal.append(b"pack n1\nstart a 1\n" + damage + b"end a 0\n")
    assert (set(journal.started), journal.results) == ({"a"}, {})


def test_a_pack_that_starts_again_keeps_only_what_had_finished(tmp_path):
    journal = Journal(tmp_path / "journal")
    journal.append(b"pack n1\nstart a 1\nstart b 1\nend a 0\nclosed\nend b 0 cut\ndone\npack n2\n")
    assert (set(journal.started), set(journal.results), journal.is_closed) == ({"a"}, {"a"}, False)
