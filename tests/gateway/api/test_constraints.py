import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.lifecycle.states import JobId
from gateway.operations.constraints import narrow
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.classad import classads
from translators.errors import InputError

ATOMS = st.sampled_from(
    [
        *("ClusterId == 1", "MY.clusterid =?= 2", "2 == ClusterId", "ClusterId is 1", "member(ClusterId, {1, 3})"),
        *("ProcId == 0", "ProcId==1", "member(ProcId, {0,2})", "ClusterId != 1", "ClusterId == 1 + 1", "true"),
        *('S == "ClusterId == 1 || x"', "Nope", "TARGET.ClusterId == 1", "false /* || ClusterId == 1 */"),
    ]
)
FORMS = st.sampled_from(
    ["{} && {}", "{} || {}", "({}) && ({})", "({} || {})", "!({}) && {}", "{} ? {} : false", "{} ?: {}"]
)


@given(st.recursive(ATOMS, lambda parts: st.builds(str.format, FORMS, parts, parts), max_leaves=6))
def test_narrowing_keeps_exactly_the_jobs_that_meet_the_constraint(constraint):
    selection, rest = narrow(constraint)
    for job in (JobId(cluster, proc) for cluster in (1, 2, 3) for proc in (0, 1, 2)):
        ad = Ad({"ClusterId": job.cluster, "ProcId": job.proc, "S": "ClusterId == 1 || x"})
        is_selected = selection == Selection() or job in selection.jobs or job.cluster in selection.clusters
        meets = [classads.matcher(classads.parse(text))(ad) for text in (constraint, rest or "true")]
        assert meets[0] == (is_selected and meets[1])


def test_the_forms_that_tools_write_become_ids():
    assert narrow("(ClusterId == 7 && ProcId == 0) && JobStatus == 4") == (Selection.of(["7.0"]), "(JobStatus == 4)")
    many = " || ".join(f"(ClusterID == {cluster} && ProcID == 1)" for cluster in range(2000))
    assert narrow(f'Owner == "me" && ({many})').selection == Selection.of(f"{cluster}.1" for cluster in range(2000))


@pytest.mark.parametrize(
    "text", ["ClusterId == 1 &&", "ClusterId == 1 || ", "ClusterId == 1 && a b", "(ClusterId == 1"]
)
def test_a_broken_constraint_is_still_refused(text):
    with pytest.raises(InputError):
        narrow(text)
