"""A CE rewrites a job's record in place, so a reader can get any start of it."""

import pytest
from lxml import etree

from backends.arc.rest import Item
from backends.arc.strays import Strays
from tests.support import attempts as drive


class Ce:
    """It has one job, whose name is only in its record."""

    def __init__(self, *records):
        self.records = list(records)
        self.controlled = []

    def states(self, wanted):
        return {"id": "ACCEPTING"}

    def act(self, action, ids):
        return {id: Item("200", "OK", id, etree.Element("job")) for id in ids}

    def record(self, id):
        return self.records.pop(0)

    def control(self, action, ids):
        self.controlled += [(action, id) for id in ids]


@pytest.mark.parametrize("torn", [{}, {"lrms": "fork"}, {"lrms": "fork", "jobname": ""}])
def test_a_job_whose_record_was_half_written_is_found_at_the_next_look(tmp_path, torn):
    context = drive.new_context(tmp_path)
    token = context.gateway_id + "0" * 16
    strays = Strays(Ce(torn, {"jobname": f"job {token}"}), context)
    assert [strays.find([token]) for _ in range(2)] == [{}, {token: "id"}]


def test_a_job_with_no_name_is_not_asked_about_for_ever(tmp_path):
    ce = Ce(*[{"lrms": "fork"}] * 5)
    strays = Strays(ce, drive.new_context(tmp_path))
    assert [strays.find(["token"]) for _ in range(5)] == [{}] * 5
    assert len(ce.records) == 3


def test_a_sweep_takes_a_job_that_the_ce_s_list_has_missed(tmp_path):
    ce, context = Ce({"jobname": "another's"}), drive.new_context(tmp_path)
    for token in ("wanted", "unwanted"):
        Strays(ce, context).created(token, f"{token}-id")
    assert Strays(ce, context).sweep(lambda token: token == "wanted") == ["unwanted-id"]
    assert ce.controlled == [("kill", "unwanted-id"), ("clean", "unwanted-id")]
