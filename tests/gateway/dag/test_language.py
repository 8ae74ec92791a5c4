"""What the rarer commands and settings do when a DAG runs."""

import json
import re

import pytest

from gateway import Gateway
from tests.support import dags
from tests.support.dag_cases import done, events, lines, peak, ran, rescues, status_ads, sub, text
from tests.support.waiting import eventually

GATE = {"gate.sh": "#!/bin/sh\nuntil [ -e open ]; do sleep 0.05; done\n", "gate.sub": "executable = gate.sh\nqueue\n"}


def run(user, dag, more=None, *flags, status=0):
    dags.lay_out(user, dag, more)
    return user.run("submit-dag", "x.dag", "--wait", *flags, status=status)


def test_a_script_is_deferred_at_no_cost_of_a_retry_and_its_output_is_kept(user):
    script = '#!/bin/sh\necho "try $1"; echo bad >&2\n[ -e once ] || { touch once; exit 3; }\n'
    run(user, "JOB A say.sub\nSCRIPT DEFER 3 1 DEBUG d.txt STDOUT PRE A late.sh $RETRY\n", {"late.sh": script})
    assert re.fullmatch(r"(\*\*\* Node=A Type=PRE Status=[30] .*Cmd='late.sh 0'\ntry 0\n){2}", user.read("d.txt"))


def test_post_sees_how_the_jobs_and_pre_ended(user):
    dag = (
        "JOB many many.sub\nTOLERANCE many 50%\nJOB barred say.sub\nSCRIPT PRE barred note.sh 4\nJOB none none.sub\n"
        "RETRY none 3\nCONFIG c\nSCRIPT POST ALL_NODES note.sh 0 $JOB $RETURN $PRE_SCRIPT_RETURN $SUCCESS $JOB_COUNT"
        " $JOB_ABORT_COUNT $EXIT_CODES $EXIT_CODE_COUNTS $EXIT_CODE_LIST $NODE_COUNT\n"
    )
    more = {"many.sub": sub(queue="queue code in (5 0 5 0)"), "c": "DAGMAN_MAX_SUBMIT_ATTEMPTS = 2\n"}
    run(user, dag, more, "-AlwaysRunPost")
    assert sorted(filter(None, lines(user.folder))) == [
        "barred -1004 4 False 0 0    3",
        "many 0 -1 True 4 0 0,5 0:2,5:2 5,0,5,0 3",
        "none -1001 -1 False 0 0    3",
    ]
    assert events(user.folder, "x.dag.nodes.log").count("016") == 3


def test_a_weak_edge_survives_a_failure_but_not_futility(user):
    dag = (
        'JOB A say.sub\nJOB B say.sub\nJOB C say.sub\nJOB D say.sub\nJOB E say.sub\nVARS A code="1"\nVARS C code="1"\n'
        "WEAK PARENT A CHILD B\nPARENT C CHILD D\nWEAK PARENT D CHILD E\n"
    )
    run(user, dag, status=1)
    assert (ran(user.folder), done(user.folder)) == (set("ABC"), set("AB"))


@pytest.mark.parametrize(("line", "status"), [("9 RETURN 7", 7), ("9", 9), ("9 RETURN 0", 0)])
def test_an_abort_gives_its_code_once_whatever_that_is(user, line, status):
    run(user, f'JOB A say.sub\nVARS A code="9"\nABORT-DAG-ON A {line}\n', status=status)
    assert (user.job(1)["NumJobStarts"], rescues(user.folder)) == (1, ["rescue001"] * bool(status))


def test_a_failed_final_node_fails_a_good_dag_and_a_good_one_hides_no_failure(user):
    run(user, 'JOB A say.sub\nFINAL F say.sub\nVARS F code="1"\n', status=1)
    assert done(user.folder) == {"A"}
    said = run(user, 'JOB A say.sub\nFINAL F say.sub\nVARS A code="1"\n', None, "-force").stderr
    assert "Node A failed: Job proc" in said


def test_nodes_wait_for_the_provisioner_and_a_service_ends_with_the_dag(user):
    dags.lay_out(user, "PROVISIONER P gate.sub\nSERVICE S stuck.sub\nJOB A say.sub\n", GATE)
    gate, dag = Gateway(user.home), dags.submit(user)
    (first,) = eventually(lambda: [node for node in gate.nodes(dag) if node.cluster])
    assert [node.state for node in gate.nodes(dag)] == ["queued", "not_ready", "not_ready"]
    user.run("qedit", first.cluster, "ProvisionerState", "2")
    eventually(lambda: ran(user.folder))
    user.write("open")
    (ended,) = gate.wait(dag, timeout=120)
    assert (ended.exit_code, ended.ad["DAG_NodesTotal"], events(user.folder, "stuck.log")) == (0, 2, ["000", "009"])


def test_a_provisioner_that_never_signals_fails_the_dag(user):
    assert "before it set ProvisionerState" in run(user, "PROVISIONER P say.sub\nJOB A say.sub\n", status=1).stderr
    assert ran(user.folder) == {"P"}


def test_a_halted_dag_lets_queued_nodes_end_and_goes_on_when_submitted_again(user):
    dag = "JOB A say.sub\nJOB B say.sub\nPARENT A CHILD B\nSCRIPT POST A /bin/touch x.dag.halt\n"
    assert "halted by x.dag.halt" in run(user, dag, status=1).stderr
    assert (ran(user.folder), done(user.folder), user.job(1)["DAG_Status"]) == ({"A"}, {"A"}, 6)
    assert "goes on from x.dag.rescue001" in run(user, dag).stderr
    assert ran(user.folder) == {"A", "B"}


def test_a_save_point_runs_the_dag_again_from_its_node(user):
    dag = "JOB A say.sub\nJOB B say.sub\nPARENT A CHILD B\nSAVE_POINT_FILE B\nSCRIPT PRE ALL_NODES note.sh 0 $JOB\n"
    run(user, dag)
    run(user, dag, None, "-load_save", "B-x.dag.save")
    assert lines(user.folder) == list("ABB")
    assert done(user.folder, "save_files/B-x.dag.save") == done(user.folder, "save_files/B-x.dag.save.old") == {"A"}


def test_an_older_rescue_file_can_be_chosen(user):
    files = {"x.dag.rescue001": "DONE A\n", "x.dag.rescue002": "DONE A\nDONE B\n"}
    run(user, "JOB A say.sub\nJOB B say.sub\n", files, "-DoRescueFrom", "1")
    assert (ran(user.folder), rescues(user.folder)) == ({"B"}, ["rescue001", "rescue002.old"])
    assert json.loads(user.read("x.dag.metrics"))["rescue_dag_number"] == 1


def test_several_files_make_one_dag_each_in_its_own_folder(user):
    dags.lay_out(user, "JOB A say.sub\n", folder="one")
    dags.lay_out(user, 'JOB A say.sub\nVARS A code="1"\n', folder="two")
    user.run("submit-dag", "-usedagdir", "one/x.dag", "two/x.dag", "--wait", status=1)
    assert (text(user.folder, "two/1.A.out"), done(user.folder, "one/x.dag_multi.rescue001")) == ("1.A", {"0.A"})


def test_a_sub_dag_resumes_after_a_failure_and_adds_its_priority(user):
    inner = "JOB a say.sub\nJOB b b.sub\nPARENT a CHILD b\nPRIORITY a 2\nSCRIPT PRE ALL_NODES note.sh 0 $JOB\n"
    mend = "#!/bin/sh\ncp say.sub b.sub\nexit $1\n"
    dag = "SUBDAG EXTERNAL S in.dag\nRETRY S 1\nPRIORITY S 10\nSCRIPT POST S mend.sh $RETURN\n"
    run(user, dag, {"in.dag": inner, "b.sub": sub(arguments="1"), "mend.sh": mend})
    assert lines(user.folder) == list("abb")
    (node,) = (ad for ad in user.jobs().values() if ad.get("DAGNodeName") == "a")
    assert (node["JobPrio"], node["JobBatchName"], node["JobBatchId"]) == (12, "x.dag+1", "1.0")


def test_scripts_and_nodes_get_only_the_variables_that_are_asked_for(user):
    user.env |= {"WANTED": "1", "UNWANTED": "2", "FLAGGED": "3"}
    dag = (
        'JOB A {\nshell = env >job.env\ngetenv = true\n}\nSCRIPT PRE A env.sh\nENV GET WANTED\nENV SET X=a "b";Y=$(c)\n'
    )
    run(
        user,
        f'{dag}SET_JOB_ATTR Colour = "red"\n',
        {"env.sh": "#!/bin/sh\nenv >script.env\n"},
        "-include_env",
        "FLAGGED",
    )
    for file in ("script.env", "job.env"):
        seen = set(lines(user.folder, file))
        assert {"WANTED=1", "FLAGGED=3", 'X=a "b"', "Y=$(c)"} <= seen
        assert "UNWANTED=2" not in seen
    assert "TMPDIR" not in user.job("2.0")["Environment"]
    assert user.job("1.0")["Colour"] == "red"


def test_a_value_keeps_the_blanks_and_the_backslash_at_its_ends(user):
    dag = 'JOB A w.sub\nVARS A a=" x " b="y\\\\" c="=z"\n'
    run(user, dag, {"w.sub": sub(arguments="\"0 '[$(a)]' $(b) $(c)\"")})
    assert text(user.folder, "A.out") == "[ x ] y\\ =z"


def test_the_limits_on_idle_jobs_and_on_scripts_hold(user):
    script = "#!/bin/sh\nmkdir busy || exit 1\nsleep 0.05\nrmdir busy\n"
    dag = "".join(f"JOB n{number} n.sub\n" for number in range(5)) + "SCRIPT PRE ALL_NODES one.sh\n"
    dags.lay_out(user, dag, {"one.sh": script, "n.sub": sub(more="hold = true\nlog = n.log\n")})
    cluster = dags.submit(user, "-maxpre", "1", "-maxidle", "2")
    user.await_job(f"{cluster}.0", DAG_NodesReady=3, DAG_NodesQueued=2, DAG_NodesFailed=0)
    assert peak(user.folder, "n.log") == 2
    user.run("qedit", f"{cluster}.0", "DAGMan_MaxIdle", "4")
    user.await_job(f"{cluster}.0", DAG_NodesReady=1, DAG_NodesQueued=4)


def test_too_many_held_jobs_fail_their_node(user):
    more = {"h.sub": sub(more="hold = true\n", queue="queue 2"), "c": "DAGMAN_MAX_JOB_HOLDS = 2\n"}
    assert "has 2 held jobs" in run(user, "JOB A h.sub\nCONFIG c\n", more, status=1).stderr


def test_the_files_for_tools_tell_of_every_node(user):
    dag = (
        "JOB A tagged.sub\nJOB B say.sub\nJOB C say.sub\nJOB D say.sub\nPARENT A B CHILD C D\nSCRIPT POST A note.sh 0\n"
        "JOBSTATE_LOG state.log\nDOT x.dot UPDATE\nNODE_STATUS_FILE x.status\n"
    )
    run(user, dag, {"tagged.sub": sub(more='+pegasus_site = "here"\n')})
    records = [line.split(" ", 1)[1] for line in lines(user.folder, "state.log")]
    assert [records[0], records[-1]] == ["INTERNAL *** DAGMAN_STARTED 1.0 ***", "INTERNAL *** DAGMAN_FINISHED 0 ***"]
    steps = ("SUBMIT", "EXECUTE", "JOB_TERMINATED", "JOB_SUCCESS", "POST_SCRIPT_STARTED", "POST_SCRIPT_TERMINATED")
    assert [record for record in records if record.startswith("A ")] == [
        f"A {step} {'0' if step == 'JOB_SUCCESS' else '2.0'} here - 1" for step in (*steps, "POST_SCRIPT_SUCCESS")
    ]
    assert (user.read("x.dot").count("(Done)"), user.read("x.dot").count(" -> ")) == (5, 4)
    assert status_ads(user.folder, "x.status")[0]["NodesDone"] == "5"  # as in DAGMan, the join between them counts
    assert user.job("4.0")["DAGParentNodeNames"] == "A,B"


def test_htcondor_s_reader_takes_the_nodes_log(user):
    import htcondor2

    run(user, "JOB A say.sub\nSCRIPT POST A note.sh 0\n")
    logged = list(htcondor2.JobEventLog(str(user.folder / "x.dag.nodes.log")).events(0))
    assert (logged[0]["LogNotes"], logged[-1]["DAGNodeName"], logged[-1]["ReturnValue"]) == ("DAG Node: A", "A", 0)


def test_a_submit_file_that_htcondor_wrote_runs_through_the_shim(user):
    user.run("shims", "bin")
    dags.lay_out(user, "JOB A say.sub\nJOB B say.sub\n")
    arguments = (
        "-p 0 -f -l . -Lockfile x.dag.lock -AutoRescue 1 -DoRescueFrom 0 -Dag x.dag -MaxJobs 1 -Suppress_notification"
        " -CsdVersion $CondorVersion:' '23.9.6' '$ -Dagman bin/condor_dagman"
    )
    cluster = user.submit(
        f'universe = scheduler\nexecutable = bin/condor_dagman\narguments = "{arguments}"\nremove_kill_sig = SIGUSR1\n'
        '+OtherJobRemoveRequirements = "DAGManJobId =?= $(cluster)"\nqueue',
        "--wait",
    )
    assert (ran(user.folder), user.job(f"{cluster}.0")["DAGMan_MaxJobs"]) == ({"A", "B"}, 1)
