"""The bindings as a process sees them. tests/differential compares their answers with a real pool's."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.clients import run_client, with_shims
from tests.support.waiting import eventually

PRELUDE = """
import os, signal, sys, threading, time, warnings
import classad2, htcondor2
schedd = htcondor2.Schedd()
def job(**more):
    return htcondor2.Submit({"executable": "/bin/true", "hold": "true", **more})
def helper():
    return sys.modules["gridgate_bindings.link"].HELPER._process.pid
def error_of(call):
    try:
        call()
    except htcondor2.HTCondorException as error:
        return str(error)
"""


def client(user, text, **variables):
    user.write("client.py", PRELUDE + textwrap.dedent(text))
    return run_client(user, sys.executable, "-W", "error::ResourceWarning", "client.py", **variables).splitlines()


def test_threads_and_forked_children_each_get_their_own_answers(user):
    text = """
        from concurrent.futures import ThreadPoolExecutor
        import multiprocessing
        def one(number):
            cluster = schedd.submit(job(**{"MY.N": str(number)})).cluster()
            return schedd.query(f"ClusterId == {cluster}", ["N"])[0]["N"]
        with ThreadPoolExecutor(4) as threads:
            started = [threads.submit(one, number) for number in range(20)]
            with multiprocessing.get_context("fork").Pool(2) as children:  # while a thread is inside a call
                print(children.map(one, range(20, 26)) == list(range(20, 26)))
            print([each.result() for each in started] == list(range(20)), len(schedd.query()))
    """
    assert client(user, text) == ["True", "True 26"]


def test_the_helper_ends_with_a_killed_client_though_its_child_lives_on(user):
    text = """
        schedd.query()
        if not os.fork():
            input()
            os._exit(0)
        print(helper(), flush=True)
        os.kill(os.getpid(), 9)
    """
    user.write("client.py", PRELUDE + textwrap.dedent(text))
    command = with_shims(user, sys.executable, "client.py")
    with subprocess.Popen(
        command, cwd=user.folder, env=user.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as killed:
        state = Path(f"/proc/{int(killed.stdout.readline())}/cmdline")
        eventually(lambda: not state.exists() or not state.read_bytes())
        killed.communicate(b"\n")


def test_a_call_works_after_a_dead_helper_after_an_interrupt_and_inside_a_signal_handler(user):
    user.script("slow", "kill -$1 $CLIENT; sleep 1; echo item")
    text = """
        os.environ["CLIENT"] = str(os.getpid())
        schedd.submit(job())
        os.kill(helper(), 9)
        os.waitid(os.P_PID, helper(), os.WEXITED | os.WNOWAIT)
        print(len(schedd.query()))
        signal.signal(signal.SIGUSR1, lambda *_: print(len(schedd.query("ClusterId == 1"))))
        print(schedd.submit(job(), queue="from ./slow USR1 |").cluster())
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` leaves it ignored
        try:
            schedd.submit(job(), queue="from ./slow INT |")
        except KeyboardInterrupt:
            print(schedd.query("ClusterId == 1", ["ClusterId"])[0]["ClusterId"])
    """
    assert client(user, text) == ["1", "1", "2", "1"]


def test_each_job_gets_the_folder_variables_and_umask_of_its_moment(user):
    user.script("show", "echo $PWD $COLOUR $(umask)")
    text = """
        for colour, umask in ("red", 0o22), ("blue", 0o77):
            os.mkdir(colour), os.chdir(colour), os.umask(umask)
            os.environ["COLOUR"] = colour
            schedd.submit(job(executable="../show", hold="false", getenv="COLOUR", output="out"))
            os.chdir("..")
    """
    client(user, text)
    user.wait()
    assert [user.read(f"{name}/out") for name in ("red", "blue")] == [
        f"{user.folder}/red red 0022\n",
        f"{user.folder}/blue blue 0077\n",
    ]


def test_a_tool_s_own_modules_do_not_reach_gridgate(user):
    user.write("theirs/sqlite3.py", "raise SystemExit('it is for another Python')")
    text = """
        os.environ["PYTHONPATH"] += ":" + os.path.abspath("theirs")
        schedd.submit(job(hold="false", log="log"))
        sys.exit(os.system("condor_wait log"))
    """
    assert client(user, text) == ["All jobs done."]


def test_what_is_not_served_raises_htcondor_s_exception_with_the_cause(user):
    text = """
        print(error_of(lambda: schedd.export_jobs("true", "a", "b")))
        print(error_of(lambda: htcondor2.Credd().add_password("x")))
        print(error_of(htcondor2.Negotiator))
        print(error_of(lambda: htcondor2.Collector().locate(htcondor2.DaemonType.Master)))
        print(error_of(lambda: schedd.query(opts=htcondor2.QueryOpt.AutoCluster)))
        print(error_of(lambda: schedd.submit(job(request_cpus="-1"))))
        os.environ["GRIDGATE_HOME"] = "/dev/null/home"
        print(error_of(schedd.query))
    """
    causes = [
        "Schedd.export_jobs",
        "stores no credentials",
        "Negotiator",
        "has no Master",
        "autoclusters",
        "request_cpus",
    ]
    for cause, line in zip([*causes, "set GRIDGATE_HOME"], client(user, text), strict=True):
        assert cause in line


def test_the_gateway_is_found_by_its_own_names_and_a_warning_is_python_s(user):
    text = """
        htcondor2.reload_config()
        collector = htcondor2.Collector(htcondor2.param["COLLECTOR_HOST"])
        found = htcondor2.Schedd(collector.locate(htcondor2.DaemonType.Schedd, htcondor2.param["SCHEDD_NAME"]))
        with warnings.catch_warnings(record=True) as told:
            found.submit(job(reqest_cpus="2"))
        print(os.path.basename(told[0].filename), "reqest_cpus" in str(told[0].message))
        print(collector.query(htcondor2.AdType.Schedd)[0]["TotalHeldJobs"], type(found) is htcondor2._schedd.Schedd)
    """
    assert client(user, text) == ["client.py True", "1 True"]


def test_an_empty_job_spec_stands_for_no_job(user):
    text = """
        import contextlib
        schedd.submit(job())
        for spec in ("", " ", []):
            with contextlib.suppress(ValueError, htcondor2.HTCondorException):
                schedd.edit(spec, "Mark", "1")
            with contextlib.suppress(ValueError, htcondor2.HTCondorException):
                schedd.act(htcondor2.JobAction.Remove, spec)
        print([(ad["JobStatus"], "Mark" in ad) for ad in schedd.query()])
    """
    assert client(user, text) == ["[(5, False)]"]


def test_submit_warns_that_the_agent_is_stopped(user):
    user.run("agent", "stop")
    text = """
        with warnings.catch_warnings(record=True) as told:
            schedd.submit(job())
        print(told[0].message)
    """
    assert "`gridgate agent start`" in client(user, text)[0]


def test_text_that_a_submit_file_can_t_hold_arrives_whole(user):
    text = r"""
        description = job()
        description["MY.Path"] = '"C:\\"'
        description["queue_it"] = "a\nqueue 5\n@end\nb\\"
        result = schedd.submit(description, itemdata=iter([{"+Word": '"x"', "rest": "a,b c"}]))
        schedd.edit(result.cluster(), "Tree", classad2.ExprTree(r'strcat("a\\b", "\"")'))
        (ad,) = schedd.query()
        print(ad["Path"], ad["Word"], ad.eval("Tree"))
    """
    assert client(user, text) == ['C:\\ x a\\b"']


@pytest.mark.parametrize("path", ["with the shims", "without"])
def test_a_dag_from_the_bindings_runs_here(user, path):
    user.write("x.dag", "JOB a {\nexecutable = /bin/echo\narguments = done\noutput = out\n}\n")
    unset = 'os.environ["PATH"] = "/usr/bin:/bin"\n' * (path == "without")
    client(user, unset + 'schedd.submit(htcondor2.Submit.from_dag("x.dag", {"force": True}))')
    user.wait()
    assert user.read("out") == "done\n"


def test_a_python_without_the_wheel_is_told_what_to_install(user):
    user.write("client.py", "try:\n    import htcondor\nexcept ModuleNotFoundError as error:\n    print(error)")
    assert "pip install 'htcondor<25'" in run_client(user, sys.executable, "client.py")
