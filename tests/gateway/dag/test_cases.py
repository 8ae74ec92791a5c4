"""The cases that real DAGMan passes, with their nodes in the built-in pool and at real sites."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import dags
from tests.support.dag_cases import CASES, text

SOME = ("diamond", "many_jobs", "remove")


@pytest.mark.parametrize("name", CASES)
def test_in_the_built_in_pool(user, name):
    dags.Play(user, name).check()


@pytest.mark.sites
@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    ("site", "names"), [("ssh", SOME), *(pytest.param(site, CASES, marks=pytest.mark.long) for site in ("ssh", "arc"))]
)
def test_at_a_site(grid_user, site, names):
    plays = [dags.Play(grid_user, name, f"grid_resource = site {site}", timeout=1200) for name in names]
    with ThreadPoolExecutor(len(plays)) as pool:
        list(pool.map(dags.Play.check, plays))
    places = grid_user.run("history", "-constraint", "JobUniverse != 7 && JobStatus == 4", "-af", "GridgateSite").stdout
    assert set(places.split()) == {site}


@pytest.mark.sites
def test_each_node_goes_to_its_own_site_and_like_nodes_share_an_array(grid_user):
    middle = [f"m{number}" for number in range(12)]
    dag = (
        "JOB top root.sub\nJOB end join.sub\nJOB here say.sub\n"
        + "".join(f'JOB {name} join.sub\nVARS {name} a="top.out" grid_resource="site slurm"\n' for name in middle)
        + 'VARS top grid_resource="site condor"\nVARS end a="m0.out" grid_resource="site arc"\n'
        + f"PARENT top CHILD {' '.join(middle)}\nPARENT {' '.join(middle)} CHILD end\n"
    )
    dags.lay_out(grid_user, dag)
    grid_user.run("submit-dag", "x.dag", "--wait")
    assert text(grid_user.folder, "end.out") == "end(m0(top()))"
    nodes = {ad["DAGNodeName"]: ad for ad in grid_user.jobs().values() if "DAGNodeName" in ad}
    assert [nodes[name]["GridgateSite"] for name in ("top", "m0", "end", "here")] == ["condor", "slurm", "arc", "local"]
    assert len({nodes[name]["GridJobId"].split()[-1].partition("_")[0] for name in middle}) == 1
