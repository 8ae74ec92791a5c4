import htcondor2
import pytest

from tests.support.submit import attribute


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        ("from table", "a, b\n1 2,3,4\n5"),
        ("x, y from table", "a,b\n1,2"),
        ("a, b from table(csv)", "1 2, 3"),
        ("a, b from table(standard)", "1 2,3"),
        ("from table(sep=;)", "b;a\n1,5;2"),
        ("from table [1:]", "a,b\n1,2\n3,4"),
        ("from table(header=1)", "a title\na,b\n1,2\n3,4"),
    ],
)
def test_a_table_has_the_rows_that_htcondor_finds(statement, rows):
    queue = f"queue {statement} (\n{rows}\n)\n"
    theirs = [f"{row['a']}|{row['b']}" for row in htcondor2.Submit(f"executable = x\n{queue}").itemdata()]
    ours = attribute("JobDescription", f"description = $(a)|$(b)\n{queue}")
    assert ours == theirs[-len(ours) :] and len(ours) >= len(theirs) - 1  # HTCondor keeps the rows before the headings


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "t.csv").write_bytes("\ufeffname\tsize\r\nnaïve one\t2\r\n".encode("utf-16-le"))
    assert attribute(
        "JobDescription", "description = $(name)|$(size)\nqueue from table(sep=\\t) t.csv", cwd=tmp_path
    ) == ["naïve one|2"]


def test_a_template_s_arguments_are_filled_in_as_htcondor_fills_them():
    lines = "description = $(0)/$(1)/$(2:x)/$(3:y)/$(1?)/$(3?)/$(0#)/$(2+)"
    for source in ({"templates": {"foo": lines}}, {"environ": {"_CONDOR_SUBMIT_TEMPLATE_Foo": lines}}):
        assert attribute("JobDescription", "use template : Foo(a,b)\nqueue", **source) == ["a,b/a/b/y/1/0/2/b"]
