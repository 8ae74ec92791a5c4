import json

import pytest

from gateway.explain import failures, report, requests
from gateway.lifecycle.costs import Cost
from gateway.store.database import open_store
from gateway.store.home import Home
from tests.support import fake_site
from tests.support.user import User

SWEEP = """
case $1 in
    1|2|3) echo "noise" >&2; echo "ValueError: bad sample $1 in /data/s$1.csv" >&2; exit 1;;
    4) echo "ImportError: no module named 'numpy'" >&2; exit 1;;
    5) printf 'gone\\033[2J\\n' >&2; kill -9 $$;;
    6|7) exit 0;;
esac
touch result
"""


def as_json(user, *names):
    return json.loads(user.run("report", *names, "--json").stdout)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("report"), "[pool]\ncpus = 4\n")
    user.script("run.sh", SWEEP)
    lines = "executable = run.sh\narguments = $(Process)\nerror = err.$(Process)\nshould_transfer_files = yes\n"
    user.submit(
        f"{lines}queue 6\ntransfer_output_files = result.$(Process)\nqueue 2\nhold = true\nqueue 2",
        *("-batch-name", "sweep (v2)"),
    )
    user.run("rm", "1.9")
    user.run("wait", "--check", 1, status=1)
    yield user
    user.close()


def test_failures_are_grouped_by_cause_and_by_their_last_words(swept):
    found = as_json(swept, 1)
    groups = [(each["count"], each["jobs"], each["cause"].split(":")[0], each["stderr"]) for each in found["failures"]]
    assert groups == [
        (3, ["1.1", "1.2", "1.3"], "exited with code 1", "ValueError: bad sample 1 in /data/s1.csv"),
        (2, ["1.6", "1.7"], "held", ""),
        (1, ["1.4"], "exited with code 1", "ImportError: no module named 'numpy'"),
        (1, ["1.5"], "was ended by signal 9", "gone\\x1b[2J"),
        (1, ["1.9"], "removed", ""),
    ]
    counts = {"total": 10, "succeeded": 1, "failed": 5, "held": 3, "removed": 1}
    assert {state: count for state, count in found["jobs"].items() if count} == counts
    assert "transfer_output_files" in found["failures"][1]["advice"]


def test_the_text_has_what_the_json_has(swept):
    text = swept.run("report", 1).stdout
    for failure in as_json(swept, 1)["failures"]:
        assert f"{failure['count']}  {failure['cause']}" in text and failure["stderr"] in text
    assert "jobs 1.1-3\n" in text and "\x1b" not in text


def test_a_batch_name_a_cluster_and_its_jobs_give_one_report(swept):
    by_name, by_cluster = as_json(swept, "sweep (v2)"), as_json(swept, 1)
    by_jobs = as_json(swept, *(f"1.{proc}" for proc in range(10)))
    assert by_name | {"name": ""} == by_cluster | {"name": ""} == by_jobs | {"name": ""}


@pytest.mark.parametrize(
    ("name", "message"), [("9", "no job 9"), ("sweep", "is called `sweep`"), ("' OR 1", "is called")]
)
def test_an_unknown_name_is_an_error(swept, name, message):
    assert message in swept.run("report", 1, name, status=1).stderr


@pytest.mark.parametrize(("ids", "groups"), [(["1.1", "1.2", "1.3"], [3]), (["1.1", "1.2", "1.4"], [1, 1, 1])])
def test_jobs_that_are_not_read_join_the_others_only_if_those_agree(swept, monkeypatch, ids, groups):
    monkeypatch.setattr(failures, "_MOST_READ", 2)
    with open_store(Home.find(swept.home)) as store:
        found = report.of(store, ids).failures
    assert [each.count for each in found] == groups and found[-1].is_mixed == (len(groups) > 1)


def test_each_attempt_is_billed_to_its_own_site(user):
    fake_site.install(user, "a", "b")
    user.script("run.sh", f"sleep 2; [ -e {user.folder}/mended ]")
    user.submit(
        "executable = run.sh\nrequest_cpus = 3\nrequest_memory = 300\nbatch_runtime = 600\nqueue", "--site", "a"
    )
    user.run("wait", "--check", 1, status=1)
    user.write("mended")
    user.run("retry", 1, "--site", "b", "request_cpus=1")
    user.run("wait", "--check", 1)
    found = as_json(user, 1)
    runs = json.loads(user.run("history", "-epochs", "-json").stdout)
    seconds = {run["GridgateSite"]: run["RemoteWallClockTime"] for run in runs}
    billed = {each["site"]: (each["runs"], round(each["core_hours"] * 3600)) for each in found["sites"]}
    assert billed == {"a": (1, 3 * seconds["a"]), "b": (1, seconds["b"])} and min(seconds.values()) >= 2
    (program,) = found["programs"]
    assert (program["runs"], program["memory"]["requested"], program["time"]["requested"]) == (2, 300, 600)
    assert found["seconds"]["running"] == sum(seconds.values()) and not found["failures"]


def test_a_dag_is_reported_by_its_nodes(user):
    user.script("flaky.sh", "[ -e tried ] || { touch tried; exit 4; }")
    user.script("pre.sh", "echo 'no licence' >&2; exit 2")
    user.write("inner.dag", "JOB deep {\nshell = echo 'too deep' >&2; exit 5\nerror = deep.err\n}\n")
    nodes = "JOB flaky {\nexecutable = flaky.sh\n}\nRETRY flaky 1\nJOB gated {\nexecutable = /bin/true\n}\n"
    user.write("work.dag", f"{nodes}SCRIPT PRE gated pre.sh\nSUBDAG EXTERNAL inner inner.dag\n")
    status = user.run("submit-dag", "work.dag", "--wait", status=None).returncode
    assert user.run("wait", "--check", 1, status=None).returncode == status == 1
    found = as_json(user, "work.dag")
    assert found | {"name": "1"} == as_json(user, 1)
    assert {state: count for state, count in found["jobs"].items() if count} == {
        "total": 3,
        "succeeded": 1,
        "failed": 1,
        "superseded": 1,
    }
    by_line = {each["stderr"]: (len(each["jobs"]), each["nodes"]) for each in found["failures"]}
    assert by_line == {"too deep": (1, []), "no licence": (0, ["gated"])}


@pytest.mark.parametrize(
    ("script", "lines", "groups"),
    [
        ("[ $1 = 0 ] || kill -SEGV $$", "transfer_output_files = result", [(1, ""), (1, "")]),
        ("echo mine is $1 >&2; exit 1", "error = shared\nshould_transfer_files = no", [(2, "")]),
        (
            """set -- $1 open reach; shift $(($1 + 1)); echo "can't $1 it, it isn't there" >&2; exit 1""",
            "error = err.$(Process)",
            [(1, "can't open it, it isn't there"), (1, "can't reach it, it isn't there")],
        ),
    ],
)
def test_no_job_is_blamed_with_another_s_ending(user, script, lines, groups):
    user.script("run.sh", script)
    user.submit(f"executable = run.sh\narguments = $(Process)\n{lines}\nqueue 2")
    user.run("wait", "--check", 1, status=1)
    assert [(each["count"], each["stderr"]) for each in as_json(user, 1)["failures"]] == groups


@pytest.mark.parametrize("limit", ["batch_runtime", "allowed_execute_duration"])
def test_the_next_request_mends_a_time_out(user, limit):
    user.submit(f"executable = /bin/sleep\narguments = 3\n{limit} = 1\nqueue")
    user.run("wait", "--check", 1, status=1)
    advised = user.run("report", 1).stdout.rpartition("Next time: ")[2].splitlines()[0]
    user.run("retry", 1, advised)
    user.run("wait", "--check", 1)
    assert "asked for 1 s to 1 min" in user.run("report", 1).stdout


def run(memory, limit=1000, hit=""):
    return Cost("a", "p", 1, None, limit, 10, memory, 0, 0, hit)


@pytest.mark.parametrize(
    ("runs", "least", "most"),
    [
        ([run(1)], 64, 64),
        ([run(100), run(800)], 1000, 1100),
        ([run(100), run(990, hit="request_memory")], 2000, 2250),
        ([run(1000, hit="request_memory"), run(1200, limit=4000)], 1500, 1700),
        ([run(None, hit="request_memory")], 2000, 2250),
    ],
)
def test_the_next_request_covers_what_was_used_and_doubles_a_limit_that_was_hit(runs, least, most):
    use = requests.memory(runs)
    assert least <= use.suggested <= most
    assert sum(use.bars) == len(runs) and use.bars[-1] and len(use.bars) * use.bar_width >= use.peak


def test_memory_that_no_site_measured_gets_no_advice():
    assert requests.memory([run(None)]) is None
