"""A sweep over Slurm by SSH, an ARC CE and a remote pool, from its submit to its merge step."""

import json

import pytest

pytestmark = [pytest.mark.sites, pytest.mark.timeout(1200)]

SITES = ("ssh", "arc", "condor")
FIT = """
[ $(($1 % {every})) != 1 ] || {{ echo "no starting point for sample $1" >&2; exit 3; }}
echo "$1 $(cat table)" >"fit.$1"
"""


@pytest.mark.parametrize(("each", "every"), [(2, 2), pytest.param(100, 25, marks=pytest.mark.long)])
def test_a_campaign_by_commands(grid_user, each, every):
    user, total = grid_user, 3 * each
    user.script("fit.sh", FIT.format(every=every))
    user.write("table", "shared")
    common = "executable = fit.sh\narguments = $(Process)\nerror = err.$(Process)\ntransfer_input_files = table\n"
    queues = "".join(f"grid_resource = site {site}\nqueue {each}\n" for site in SITES)
    user.submit(f"{common}request_memory = 200\n{queues}", "-batch-name", "sweep")
    user.submit("shell = cat fit.[0-9]* | sort -n >merged\nqueue", "--after", 1)
    user.run("wait", "--check", 1, status=1, timeout=900)

    (failure,) = json.loads(user.run("report", "sweep", "--json").stdout)["failures"]
    assert failure["jobs"] == [f"1.{proc}" for proc in range(1, total, every)]
    assert (failure["cause"], failure["stderr"]) == ("exited with code 3", "no starting point for sample 1")
    assert user.job(2)["NumJobStarts"] == 0

    user.script("fit.sh", FIT.splitlines()[-1])
    user.run("retry", 1, "--fresh", "request_memory=100MB")
    user.run("wait", "--check", 2, timeout=600)
    assert user.read("merged") == "".join(f"{proc} shared\n" for proc in range(total))
    report = json.loads(user.run("report", 1, "--json").stdout)
    assert {site["site"]: site["runs"] for site in report["sites"]} == dict.fromkeys(SITES, each + each // every)
    assert report["programs"][0]["memory"]["least_requested"] == 100 and report["seconds"]["waiting"] > 0
