import pytest
from hypothesis import given
from hypothesis import strategies as st

from translators.batch.slurm import directives, values
from translators.errors import InputError


def options(text):
    return list(directives.parse(directives.split(text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-J a -pmain", [("job-name", "a"), ("partition", "main")]),
        ("--mem 4G # -t 5", [("mem", "4G")]),
        ("-J a#b -t 5", [("job-name", "a")]),
        (r"""-J 'it\'s'" a #b"\ c""", [("job-name", "it's a #b c")]),
        ("--part=x --tasks=2", [("partition", "x"), ("ntasks-per-node", "2")]),
        ("-HOc2", [("hold", None), ("overcommit", None), ("cpus-per-task", "2")]),
        ("--exclusive --nice=3", [("exclusive", None), ("nice", "3")]),
        ("--comment --hold", [("comment", "--hold")]),
        ("--from-a-plugin=1", [("from-a-plugin", "1")]),
    ],
)
def test_words_are_read_as_sbatch_reads_them(text, expected):
    assert options(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-J 'a", "never closed"),
        ("-J \u201cmy job\u201d", "curly quote"),
        ("-J my job", "`job` is not an option"),
        ("--mem-per=1", "ambiguous"),
        ("--time", "needs a value"),
        ("--hold=yes", "takes no value"),
        ("\u2013mem=1G", "plain hyphens"),
        ("-Z", "not an option of sbatch"),
        ("hetjob", "heterogeneous"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        options(text)


@given(st.text().filter(directives.fits_a_line))
def test_any_value_stays_one_word(value):
    line = directives.render({"comment": value})
    assert options(line.removeprefix("#SBATCH")) == [("comment", value)]


@pytest.mark.parametrize("character", "\n\r\0")
def test_a_value_cannot_start_a_new_line(character):
    with pytest.raises(InputError, match="line break"):
        directives.render({"comment": f"a{character}rm -r x"})


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("1:30", 2), ("1:30:00", 90), ("2-3", 3060), ("0-2:05", 125), ("1-0:0:1", 1441)],
)
def test_every_time_format(text, minutes):
    assert values.seconds(text) == minutes * 60


@pytest.mark.parametrize("text", ["0", "0:00", "UNLIMITED", "infinite", "-1"])
def test_no_time_limit(text):
    assert values.seconds(text) is None
