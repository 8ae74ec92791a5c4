"""What the commands and the Python API say and do about a DAG."""

import json
import os
import re
import signal

import pytest

from gateway import Gateway, InputError, WaitTimeout
from tests.support import dags
from tests.support.dag_cases import events, lines, ran, sub, text
from tests.support.waiting import eventually

FAILING = {
    "fail.sub": sub("fail.sh", more="error = $(JOB).err\ntransfer_input_files = code\n"),
    "fail.sh": '#!/bin/sh\necho "no such sample" >&2\nexit "$(cat code)"\n',
    "code": "3\n",
}


def test_all_mistakes_are_told_at_once_and_nothing_is_written(user):
    dag = (
        "JOB A say.sub\nJOB B later.sub\nJOB C gone.sub\nJOB D bad.sub\nPARENT A CHILD B b\nPARENT B CHILD A\n"
        "SCRIPT PRE A nothing.sh\nSCRIPT POST A note.sh $RETRUN\nRETYR A 2\nSUBDAG EXTERNAL S in.dag\n"
    )
    dags.lay_out(user, dag, {"bad.sub": "executable = /bin/true\nrequest_memory = lots of it\n", "in.dag": "JOB\n"})
    before = sorted(user.folder.iterdir())
    said = user.run("submit-dag", "x.dag", status=1).stderr
    warnings, errors = said.split("ERROR: ")
    assert re.search(r"x.dag:2: node B: there is no file later.sub .*earlier step", warnings)
    for expected in (
        "x.dag:5: there is no node `b`; did you mean B?",
        "x.dag:9: `RETYR` is not a DAG command; did you mean RETRY?",
        "x.dag:6: these nodes form a cycle: A -> B -> A",
        "x.dag:8: $RETRUN is not a script macro",
        "x.dag:7: there is no script nothing.sh",
        "x.dag:3: node C: there is no file gone.sub",
        "x.dag:4: node D: bad.sub:2: request_memory",
        "in.dag:1: write `JOB name file",
    ):
        assert expected in errors
    assert sorted(user.folder.iterdir()) == before


def test_the_graph_is_printed_without_the_nodes_files(user):
    user.write("x.dag", 'JOB A a.sub DIR d\nJOB B b.sub\nPARENT A CHILD B\nVARS A +X="1"\n')
    graph = json.loads(user.run("submit-dag", "-no_submit", "--graph", "x.dag").stdout)
    assert (graph["edges"], graph["nodes"]["A"]["vars"], graph["nodes"]["A"]["dir"]) == (
        [["A", "B"]],
        {"My.X": "1"},
        "d",
    )
    user.write("x.dag", "JOB A a.sub\nRETRY B 1\nJOB B\n")
    refused = user.run("submit-dag", "-no_submit", "--graph", "x.dag", status=1)
    assert json.loads(refused.stdout) == {"dag": "x.dag", "valid": False, "error_line": 3}


def test_why_names_failed_and_held_nodes_and_retry_runs_them_while_the_dag_lives(user):
    dag = (
        "JOB bad fail.sub\nJOB barred say.sub\nJOB other fail.sub\nJOB held stuck.sub\nJOB next say.sub\n"
        "JOB last say.sub\nPARENT bad CHILD next\nPARENT next held CHILD last\nSCRIPT PRE barred pre.sh\n"
    )
    dags.lay_out(user, dag, FAILING | {"pre.sh": '#!/bin/sh\necho "the disk is offline"\nexit "$(cat code)"\n'})
    gate, cluster = Gateway(user.home), dags.submit(user)
    user.await_job(f"{cluster}.0", DAG_NodesFailed=3, DAG_NodesFutile=2, DAG_Status=2)
    said = user.run("why", cluster).stdout
    assert re.search(r"Node bad failed: .* status 3\n  \| no such sample\n  It blocks next, last\.", said)
    assert "Node barred failed: PRE script failed with status 3\n  | the disk is offline" in said
    assert re.search(r"Node held waits, since job \S+ is held: submitted on hold.*\n  It blocks last\.", said)

    user.write("code", "0\n")
    nodes = {node.name: node for node in gate.nodes(cluster)}
    assert [nodes[name].state for name in ("bad", "held", "last")] == ["failed", "queued", "futile"]
    assert "has no failed node next" in user.run("retry", cluster, "--node", "next", status=1).stderr
    user.run("retry", nodes["bad"].cluster)
    user.await_job(f"{cluster}.0", DAG_NodesFailed=2, DAG_NodesDone=2, DAG_NodesFutile=0)
    user.run("retry", cluster, "--node", "barred")
    user.await_job(f"{cluster}.0", DAG_NodesFailed=1, DAG_NodesDone=3)
    user.run("retry", cluster)
    user.run("release", nodes["held"].cluster)
    assert [job.exit_code for job in gate.wait(cluster, timeout=120)] == [0]
    assert user.job(nodes["bad"].cluster)["NumJobStarts"] == 1


def test_retry_of_a_dag_that_has_ended_goes_on_from_what_is_done(user):
    dags.lay_out(user, "JOB A say.sub\nJOB B fail.sub\nFINAL F say.sub NOOP\nSCRIPT PRE F note.sh $DAG_STATUS F\n"
                 "SCRIPT PRE ALL_NODES note.sh 0 $JOB\nPARENT A CHILD B\n", FAILING)  # fmt: skip
    assert "Next: gridgate retry 1" in user.run("submit-dag", "x.dag", "--wait", status=1).stderr
    user.write("code", "0\n")
    user.run("retry", 1)
    user.wait(1)
    assert (lines(user.folder), user.job("1.0")["ExitCode"]) == (list("ABFBF"), 0)


def test_q_shows_a_dag_as_one_row_or_with_its_nodes_below_it(user):
    dags.lay_out(user, "JOB A say.sub\nJOB B stuck.sub\nSUBDAG EXTERNAL S in.dag\nJOB C say.sub\nPARENT B CHILD C\n",
                 {"in.dag": "JOB deep stuck.sub\n"})  # fmt: skip
    cluster = dags.submit(user)
    user.submit("executable = /bin/true\nhold = true\nqueue")
    user.await_job(f"{cluster}.0", DAG_NodesDone=1)
    eventually(lambda: events(user.folder, "stuck.log") == ["000"] * 2)
    assert re.search(r"x\.dag\+1 +\S+ +\S+ +1 +_ +_ +2 +4 \d\.0 \.\.\. \d\.0\n", user.run("q").stdout)
    table = user.run("q", "-dag", "-nobatch").stdout
    assert re.findall(r"(?m)^ +\d+\.0   ( *\|-\w+|\w)", table)[1:4] == [" |-B", " |-S", "  |-deep"]
    assert user.run("q", cluster, "-af", "DAGNodeName").stdout.split() == ["undefined", "B", "S"]
    assert "Node deep waits" in user.run("why", cluster).stdout


def test_a_held_dag_leaves_its_nodes_running_and_catches_up(user):
    dags.lay_out(user, "JOB A stuck.sub\nJOB B say.sub\nPARENT A CHILD B\nSCRIPT POST A note.sh 0 post\n")
    cluster = dags.submit(user)
    user.await_job(f"{cluster}.0", DAG_NodesQueued=1)
    user.run("hold", cluster)
    eventually(lambda: "stops for now" in user.read("x.dag.dagman.out"))
    assert "running already" in user.run("submit-dag", "-force", "x.dag", status=1).stderr
    user.run("release", 2)
    user.wait(2)
    assert (ran(user.folder), lines(user.folder), events(user.folder, "x.dag.nodes.log")[-1]) == ({"A"}, [], "005")
    assert Gateway(user.home).prune(older_than=0) == {}
    user.run("release", cluster)
    user.wait(cluster)
    assert (ran(user.folder), lines(user.folder)) == ({"A", "B"}, ["post"])
    pruned = {}
    eventually(lambda: pruned.update(Gateway(user.home).prune(older_than=0)) or len(pruned) == 3)


def test_removal_reaches_the_nodes_of_a_dag_with_no_process_and_its_progress_is_kept(user):
    dag = "JOB A say.sub\nSUBDAG EXTERNAL S in.dag\nPARENT A CHILD S\nSCRIPT PRE A note.sh 0 A\n"
    dags.lay_out(user, dag, {"in.dag": "JOB deep stuck.sub\n"})
    cluster = dags.submit(user)
    eventually(lambda: events(user.folder, "stuck.log"))
    user.run("hold", cluster)
    eventually(lambda: "stops for now" in user.read("x.dag.dagman.out"))
    user.run("rm", cluster)
    assert events(user.folder, "stuck.log") == ["000", "009"]
    user.wait()
    user.write("in.dag", "JOB deep say.sub\n")
    assert "goes on from job 1" in user.run("submit-dag", "x.dag", "--wait").stderr
    assert (lines(user.folder), ran(user.folder)) == (["A"], {"A", "deep"})


def test_removal_ends_a_running_script_and_waits_for_a_final_job(user):
    more = {"slow.sh": "#!/bin/sh\necho $$ >pid\nexec sleep 600\n", "f.sub": sub(arguments="0 $(DAG_STATUS)")}
    dags.lay_out(user, "JOB A say.sub\nSCRIPT PRE A slow.sh\nFINAL F f.sub\n", more)
    waiting = user.start("submit-dag", "x.dag", "--wait")
    pid = eventually(lambda: text(user.folder, "pid"))
    user.run("rm", 1)
    assert (waiting.wait(120), text(user.folder, "F.out"), user.job("1.0")["DAG_Status"]) == (2, "4", 4)
    assert not text(user.folder, f"/proc/{pid}/cmdline")


def test_a_dag_whose_file_breaks_while_it_is_away_is_held_and_loses_nothing(user):
    dags.lay_out(user, "JOB A stuck.sub\n")
    cluster = dags.submit(user)
    user.await_job(f"{cluster}.0", DAG_NodesQueued=1)
    user.write("x.dag", "JOB A\n")
    user.run("vacate-job", f"{cluster}.0")
    assert "x.dag:1: write `JOB" in user.await_job(f"{cluster}.0", JobStatus=5)["HoldReason"]
    user.write("x.dag", "JOB A stuck.sub\n")
    user.run("release", "-all")
    user.wait(cluster)
    assert (user.job("1.0")["ExitCode"], list(user.jobs())) == (0, ["1.0", "2.0"])


def test_a_missing_input_holds_the_node_s_job(user):
    dags.lay_out(user, 'JOB A join.sub\nVARS A a="data"\n')
    assert "node A would be held" in user.run("submit-dag", "x.dag").stderr
    eventually(lambda: "012" in events(user.folder, "x.dag.nodes.log"))
    user.write("data", "here")
    user.run("release", 2)
    user.wait(1)
    assert text(user.folder, "A.out") == "A(here)"


def test_a_node_waits_for_its_site_s_login_for_as_long_as_it_takes(user):
    dag = 'JOB A say.sub\nVARS A grid_resource="arc localhost:1"\nSCRIPT PRE A note.sh 0\nCONFIG c\n'
    dags.lay_out(user, dag, {"c": "DAGMAN_MAX_SUBMIT_ATTEMPTS = 1\n"})
    user.env |= {"X509_USER_PROXY": str(user.folder / "none"), "XDG_RUNTIME_DIR": str(user.folder)}
    cluster = dags.submit(user)
    eventually(lambda: "submit attempt 2" in text(user.folder, "x.dag.dagman.out"))
    assert re.search("Node A waits to try again: .*proxy", user.run("why", cluster).stdout)


def test_site_spares_the_nodes_that_run_on_this_machine(user):
    user.configure('[sites.far]\nresource = "batch slurm nowhere.invalid"\n')
    dags.lay_out(user, "JOB A {\nuniverse = local\nshell = echo A >A.out\n}\nSUBDAG EXTERNAL S in.dag\n",
                 {"in.dag": "JOB B stuck.sub\n"})  # fmt: skip
    dags.submit(user, "--site", "far")
    eventually(lambda: ran(user.folder) and events(user.folder, "stuck.log"))
    assert user.run("q", "-pool", "far", "-af", "DAGNodeName").stdout == "B\n"


def test_the_audit_covers_every_node(user):
    dag = (
        'JOB A say.sub\nJOB B say.sub\nVARS B request_gpus="1"\nJOB C {\nexecutable = /bin/true\nnice_user = true\n}\n'
        "JOB N x.sub NOOP\nJOB M missing.sub\nSUBDAG EXTERNAL S in.dag\n"
    )
    dags.lay_out(user, dag, {"in.dag": "JOB deep root.sub\n"})
    report = json.loads(user.run("audit", "x.dag", "--to", "xrsl", "--format", "json").stdout)
    assert {each["node"]: each["file"] for each in report["nodes"]} == {
        "A": "say.sub",
        "B": "say.sub",
        "C": "x.dag",
        "N": "x.dag",
        "S": "x.dag",
        "M": "missing.sub",
        "S/deep": "root.sub",
    }
    fates = [(job["job"], fate) for job in report["jobs"] for fate in job["fates"] if fate["fate"] == "dropped"]
    assert [(job, fate["command"], fate["file"], fate["line"]) for job, fate in fates] == [
        ("B", "request_gpus", "VARS", 1),
        ("C", "nice_user", "x.dag", 6),
    ]
    assert [error["file"] for error in report["errors"]] == ["missing.sub"]
    assert "2 nodes: A, B\nsay.sub: 2 jobs" in user.run("audit", "x.dag", "--strict", status=1).stdout
    assert "2 nodes: A, B" in user.run("audit", "x.dag", "--format", "html").stdout


def test_a_program_submits_and_follows_a_dag(user):
    dags.lay_out(user, "JOB A say.sub\nJOB B fail.sub\nJOB C say.sub\nPARENT B CHILD C\nRETRY B 1\n", FAILING)
    gate, seen = Gateway(user.home), []
    submitted = gate.submit_dag("x.dag", cwd=user.folder, environ={"PATH": user.env["PATH"]}, max_jobs=1, key="once")
    assert gate.submit_dag("x.dag", cwd=user.folder, key="once").cluster == submitted.cluster
    (job,) = gate.wait(submitted.cluster, timeout=120, progress=seen.append)
    assert (job.exit_code, seen[-1].done) == (1, 3)
    assert [(node.name, node.state, node.retries) for node in gate.nodes(job.id)] == [
        ("A", "done", 0),
        ("B", "failed", 1),
        ("C", "futile", 0),
    ]
    assert [event.kind for event in gate.events(2)] == ["submitted", "executing", "terminated"]
    with pytest.raises(InputError, match="is not a DAG"):
        gate.nodes(2)


def test_submit_points_a_dag_to_its_own_verb(user):
    dags.lay_out(user, "JOB A say.sub\n")
    assert "gridgate submit-dag" in user.run("submit", "x.dag", status=1).stderr
    assert "gridgate submit-dag" in user.run("dagman", "-dag", "x.dag", status=1).stderr


def test_dagman_log_is_a_second_log_for_any_job(user):
    user.submit("executable = /bin/true\nlog = one\ndagman_log = two\nqueue 2", "--wait", "--strict")
    assert user.read("one") == user.read("two")
    assert sorted(user.events("two")) == [0, 0, 1, 1, 5, 5]


@pytest.mark.parametrize("beside", ["", "JOB keeps stuck.sub\n"], ids=["ended", "alive"])
def test_force_counts_only_for_a_sub_dag_s_first_run(user, beside):
    inner = "JOB A say.sub\nJOB B fail.sub\nPARENT A CHILD B\nSCRIPT PRE ALL_NODES note.sh 0 $JOB\n"
    dags.lay_out(
        user, f"SUBDAG EXTERNAL S in.dag\n{beside}", FAILING | {"in.dag": inner, "in.dag.rescue001": "DONE A\n"}
    )
    dags.submit(user, "-force")
    user.await_job("1.0", DAG_NodesFailed=1, JobStatus=2 if beside else 4)
    user.write("code", "0\n")
    user.run("retry", 1)
    user.await_job("1.0", DAG_NodesDone=1)
    assert lines(user.folder) == list("ABB")


def test_waiting_and_retry_reach_into_a_sub_dag(user):
    dags.lay_out(user, "SUBDAG EXTERNAL S in.dag\n", FAILING | {"in.dag": "JOB B fail.sub\nJOB H stuck.sub\n"})
    gate, seen = Gateway(user.home), []
    dags.submit(user)
    eventually(lambda: "Node B failed" in gate.why(1).text)
    with pytest.raises(WaitTimeout):
        gate.wait(1, timeout=1.5, progress=seen.append)
    assert (seen[-1].held, [note.split()[1] for note in seen[-1].notes]) == (1, ["H", "B"])
    user.write("code", "0\n")
    user.run("retry", 1)
    user.await_job("2.0", DAG_NodesDone=1)


@pytest.mark.parametrize(
    "ending", ["FINAL F say.sub NOOP", "ABORT-DAG-ON B 3 RETURN 7", "SCRIPT POST B /bin/cp code x.dag.halt"]
)
def test_retry_goes_on_however_the_dag_ended_and_still_survives_a_kill(user, ending):
    dags.lay_out(user, f"JOB B fail.sub\nJOB C stuck.sub\nPARENT B CHILD C\n{ending}\n", FAILING)
    user.run("submit-dag", "x.dag", "--wait", status=None)
    user.write("code", "0\n")
    user.run("retry", 1)
    eventually(lambda: events(user.folder, "stuck.log"))
    os.kill(int(user.read("x.dag.lock").split()[0]), signal.SIGKILL)
    eventually(lambda: "RECOVERY" in user.read("x.dag.dagman.out"))
    assert events(user.folder, "stuck.log") == ["000"]


def test_an_earlier_job_of_a_dag_is_not_retried(user):
    dags.lay_out(user, "JOB B fail.sub\n", FAILING)
    for _ in range(2):
        user.run("submit-dag", "x.dag", "--wait", status=1)
    assert "followed by job 3" in user.run("retry", 1, status=1).stderr


def test_removal_of_a_held_dag_ends_its_script(user):
    dags.lay_out(
        user, "JOB A say.sub\nSCRIPT PRE A slow.sh\n", {"slow.sh": "#!/bin/sh\necho $$ >pid\nexec sleep 600\n"}
    )
    dags.submit(user)
    pid = eventually(lambda: text(user.folder, "pid"))
    user.run("hold", 1)
    user.await_idle()
    assert text(user.folder, f"/proc/{pid}/cmdline")
    user.run("rm", 1)
    eventually(lambda: not text(user.folder, f"/proc/{pid}/cmdline"))


def test_why_tells_what_is_wrong_in_a_sub_dag_that_was_made_later(user):
    dags.lay_out(user, "SUBDAG EXTERNAL S in.dag\nSCRIPT PRE S /bin/cp bad in.dag\n", {"bad": "JOB\n"})
    assert "| ERROR: in.dag:1: write `JOB" in user.run("submit-dag", "x.dag", "--wait", status=1).stderr


@pytest.mark.parametrize(
    ("line", "flags", "said"),
    [
        ("JOBSTATE_LOG no/log", [], "no folder for no/log"),
        ("", ["-outfile_dir", "no"], "no folder for no/x.dag.dagman.out"),
        ("", ["-append", "queue"], "one job of its own"),
        ("", ["-force", "-dorescuefrom", "3"], "x.dag.rescue003: can't read"),
        ("SCRIPT PRE A crlf.sh", [], "x.dag:2: the script crlf.sh has Windows line endings"),
        ("SCRIPT PRE A bare.sh", [], "x.dag:2: the script bare.sh can't be started"),
        ('JOB B say.sub\nVARS B request_memory="2 x"', [], "x.dag:2: node B: VARS:1: request_memory"),
    ],
)
def test_what_would_stop_the_dag_later_is_refused(user, line, flags, said):
    dags.lay_out(user, f"JOB A say.sub\n{line}\n", {"crlf.sh": "#!/bin/sh\r\n"})
    user.write("bare.sh", "true\n", 0o755)
    assert said in user.run("submit-dag", "x.dag", *flags, status=1).stderr
    assert not list(user.folder.glob("x.dag.*"))


def test_python_s_variables_reach_scripts_and_not_the_dag_s_own_process(user):
    more = {"env.sh": '#!/bin/sh\necho "$PYTHONHOME $PYTHONPATH" >trace\n', "gateway.py": "raise SystemExit(9)\n"}
    dags.lay_out(user, "JOB A say.sub\nSCRIPT PRE A env.sh\nENV SET PYTHONHOME=/nowhere;PYTHONPATH=.\n", more)
    user.run("submit-dag", "x.dag", "--wait")
    assert lines(user.folder) == ["/nowhere ."]
