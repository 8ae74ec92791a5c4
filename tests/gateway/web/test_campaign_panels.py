"""The campaign view's answers, held against the command line's."""

import json

from tests.support import dags
from tests.support.waiting import eventually


def test_the_report_and_a_retry_say_what_the_commands_say(server, user):
    user.script("job.sh", 'echo "bad sample $1" >&2; exit $(($1 % 3))')
    user.submit("executable = job.sh\narguments = $(Process)\nerror = err.$(Process)\nbatch_name = a b\nqueue 6")
    user.wait(1)
    page, text = server.get("/page/campaign", of="a b", members=True), user.run("report", "a b").stdout
    failures = json.loads(user.run("report", "a b", "--json").stdout)["failures"]
    assert [each["jobs"] for each in page["failures"]] == [each["jobs"] for each in failures]
    (program,) = page["programs"]
    phrases = [page["headline"], program["memory"]["text"], program["time"]["text"], page["sites"][0]["text"]]
    phrases += [each[key] for each in page["failures"] for key in ("cause", "stderr", "members")]
    phrases += [f"{each['text']} {each['name']}" for each in page["times"]]
    assert [phrase for phrase in phrases if not phrase or phrase not in text] == []
    assert server.get("/page/campaign", of="a b", unless=page["version"]) is None
    assert server.get("/page/campaign", 400, of="c")["error"] in user.run("report", "c", status=1).stderr

    refusal = server.post("/page/campaign/retry", 400, jobs=["1.1"], commands="request_memory = 2 gigs")["error"]
    assert refusal in user.run("retry", "1.1", "request_memory=2 gigs", status=1).stderr
    assert "KEY=VALUE" in server.post("/page/campaign/retry", 400, jobs=["1.1"], commands="2GB")["error"]
    assert server.post("/page/campaign/retry") == {"said": [], "warnings": []}
    user.script("job.sh", "exit 0")
    outcome, done = server.post("/page/campaign/retry", jobs=["1.1"]), user.run("retry", "1.2")
    assert outcome["said"] == done.stdout.splitlines() and "has changed since" in outcome["warnings"][0]
    assert outcome["warnings"][0] in done.stderr
    assert server.get("/page/campaign", of="a b", unless=page["version"]) is not None


def test_a_dag_s_failed_nodes_are_retried_only_while_it_runs(server, user):
    dag = "JOB A a.sub NOOP\nSCRIPT PRE A /usr/bin/test -e go\nJOB B a.sub NOOP\nPARENT A CHILD B\n"
    dag += "SUBDAG EXTERNAL S s.dag\n"
    dags.write(user, {"x.dag": dag, "s.dag": "JOB H a.sub\n", "a.sub": "executable = /bin/true\nhold = true\nqueue"})
    dags.submit(user)

    def states():
        graph = server.get("/page/dags/1")
        return graph and {box["title"]: next(iter(box["counts"])) for box in graph["boxes"]}

    eventually(lambda: states() == {"A": "failed", "B": "futile", "S": "held"})
    (held,) = server.get("/page/dags/1", state="held")["listing"]["nodes"]
    assert (held["name"], held["cluster"], held["is_dag"]) == ("S", 2, True)
    for name in ("1", "x.dag+1", "x.dag"):
        report = server.get("/page/campaign", of=name)
        assert report["dag"]["cluster"] == 1 and ["A"] in [each["nodes"] for each in report["failures"]]
    user.write("go")
    assert server.post("/page/campaign/retry", dag=1, nodes=["A"])["said"] == ["1 failed node(s) will run again."]
    eventually(lambda: states() == {"A": "done", "B": "done", "S": "held"})
    user.run("rm", 1)
    user.wait(1)
    assert "has ended meanwhile" in server.post("/page/campaign/retry", 409, dag=1, jobs=["3.0"])["error"]
