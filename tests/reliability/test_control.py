"""No job, and no input, gets the gateway out of its user's control."""

import contextlib
import http.server
import json
import signal
import sqlite3
import subprocess
import sys
import threading
import time

import pytest

from gateway import Gateway, InputError
from tests.support import places
from tests.support.jobs import hold_of, send, settled
from tests.support.waiting import eventually
from translators.classad import classads

COSTLY = r'"^(\w+_?)+$"'
NAME = "sample_2024_run_0001_calibrated_11.root"


def opened(user):
    return contextlib.closing(sqlite3.connect(user.home / "store.sqlite", isolation_level=None))


@pytest.mark.parametrize(
    "call",
    ["regexp(P, S)", 'RegExp(P, S, "i") || false', 'regexps(P, S, "x")', 'replace(strcat(P), S, "")', "Other"],
)
def test_a_costly_regular_expression_is_cut_off(call):
    ad = {"P": classads.parse(COSTLY), "S": "a" * 19 + ".", "Other": classads.parse("regexp(P, S)")}
    expression = classads.parse(call)
    assert classads.evaluate(expression, ad) == classads.ERROR and classads.is_cut_off(expression, ad)
    assert classads.evaluate(expression, ad | {"S": "aaa"}) != classads.ERROR


@pytest.mark.parametrize("text", ['regexp("(", "a")', 'regexp("a")', '1 / 0 + regexp("a", "a")'])
def test_another_error_is_not_taken_for_that(text):
    assert not classads.is_cut_off(classads.parse(text), {})


@pytest.mark.parametrize("policy", ["periodic_hold", "periodic_remove", "on_exit_hold", "on_exit_remove"])
def test_it_holds_its_own_job_alone(user, policy):
    script = "sleep 100" if policy.startswith("periodic") else "true"
    costly = send(user, "local", script, f'{policy} = regexp({COSTLY}, "{NAME}")')
    code, reason = hold_of(user, costly)
    assert code == 5 and "was cut off" in reason
    user.wait(send(user, "local", "true"))


def test_a_running_job_s_policy_does_not_wait_for_the_idle_ones(user):
    user.configure("[pool]\ncpus = 1\n")
    policy = "periodic_remove = JobStatus == 2 && time() - EnteredCurrentStatus > 2"
    send(user, "local", "sleep 300", policy, count=20_000)  # a round of all of them takes minutes
    user.await_job("1.0", timeout=60, JobStatus=3)
    user.run("agent", "stop")
    user.run("rm", "-all")
    user.run("agent", "start")


@pytest.mark.parametrize("line", ["queue x from yes |", "include command : yes\nqueue"])
def test_a_command_s_output_has_a_limit(user, line):
    user.write("job.sub", f"executable = /bin/true\n{line}\n")
    assert "job.sub:2: `yes` prints more than the limit" in user.run("submit", "job.sub", status=1).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('a = "' + '\\"' * 100_000, "not valid TOML"),
        ("#\n" + "a." * 20_000 + "b = 1", ":2: a key has more than the limit"),
        ("[" + '"a" . ' * 20_000 + "b]", "a key has more than the limit"),
        ("#" * (2 << 20), "larger than the limit"),
    ],
    ids=["quotes", "key", "table", "size"],
)
def test_a_config_past_a_limit_is_refused(user, text, said):
    user.configure(text)
    assert said in user.run("status", status=1, timeout=60).stderr


WATCHER = """
import os
from gateway.store import database
from translators.classad import classads
stores, make, evaluate = [], database.Store.__init__, classads._evaluate
def remembered(store, home, connection):
    stores.append(connection)
    make(store, home, connection)
def watched(expression, *rest):
    with open(os.environ["GRIDGATE_HOME"] + "/evaluated", "a") as file:
        print(stores[-1].in_transaction, expression, file=file)
    return evaluate(expression, *rest)
database.Store.__init__, classads._evaluate = remembered, watched
"""


@pytest.mark.parametrize("where", ["", "grid_resource = auto local"])
def test_the_store_is_not_locked_while_a_job_s_expressions_are_evaluated(user, where):
    user.env["PYTHONPATH"] = str(user.write("watch/sitecustomize.py", WATCHER).parent)
    lines = {
        "requirements": "Cpus > 0",
        "request_memory": "10 + NumJobStarts",
        "periodic_remove": "NumHolds > 7",
        "on_exit_hold": "ExitCode == 8",
        "on_exit_remove": "NumJobStarts > 1",
        "leave_in_queue": "ExitCode == 9",
        "noop_job": "ProcId == 6",
        "deferral_time": "QDate + 1",
        "deferral_window": "ProcId + 600",
        "concurrency_limits_expr": 'strcat("seat:",RequestCpus)',
    }
    user.configure("[pool]\ncpus = 4\n[concurrency_limits]\nseat = 3\n")
    text = "".join(f"{command} = {expression}\n" for command, expression in lines.items())
    user.submit(f"{where}\nexecutable = /bin/sleep\narguments = 1\n{text}queue 6", "--wait")
    user.submit(
        f"{where}\nexecutable = /bin/false\nnoop_job = ProcId < 2\nnoop_job_exit_code = ProcId * 0\nqueue 2", "--wait"
    )
    cluster = user.submit(f"{where}\nexecutable = /bin/sleep\narguments = 600\n{text}queue")
    for command in (["hold"], ["qedit", "DeferralTime", "QDate + 2"], ["release"], ["rm"]):
        if command[0] in ("hold", "rm"):
            user.await_job(cluster, JobStatus=2, MemoryUsage=1)  # from here on, only the command changes it
        user.run(command[0], cluster, *command[1:])
    user.configure(user.read(user.home / "config.toml") + '[sites.far]\nresource = "batch slurm 127.0.0.1:1"\n')
    failed = user.submit(f"{where}\nexecutable = /bin/sh\narguments = \"-c 'exit 8'\"\n{text}queue 2")
    settled(user, failed)
    user.run("agent", "stop")
    user.run("move", f"{failed}.0", "far")
    user.run("retry", f"{failed}.1", "--site", "far")
    user.run("prio", "+1", failed)
    evaluated = set(user.read(user.home / "evaluated").splitlines())
    assert evaluated >= {f"False {expression}" for expression in lines.values()}
    assert not [line for line in evaluated if line.startswith("True")]


def test_a_config_of_unknown_keys_gets_few_warnings(user):
    user.configure("[pool]\n" + "".join(f"key{number} = 1\n" for number in range(30_000)))
    assert 0 < user.run("sites", "list", timeout=60).stderr.count("is not a setting") <= 20


@pytest.mark.parametrize("side", ["job", "pool"])
def test_a_condition_that_time_alone_makes_true_lets_the_job_start(user, side):
    condition = f"time() > {int(time.time()) + 4}"
    user.configure(f'[pool]\nstart = "{condition}"\n' * (side == "pool"))
    user.wait(
        user.submit(f"requirements = {condition}\n" * (side == "job") + "executable = /bin/true\nqueue"), seconds=60
    )


def test_a_sandbox_that_has_become_a_link_brings_nothing_home(user):
    user.write("outside/o", "mine")
    script = f'box=$PWD; cd /; rm -r "$box"; ln -s {user.folder}/outside "$box"'
    assert hold_of(user, send(user, "local", script, "transfer_output_files = o"))[0] == 12
    assert not (user.folder / "o").exists()


def test_a_link_in_the_place_of_a_stream_brings_nothing_home(user):
    user.write("outside", "mine")
    user.wait(send(user, "local", f'ln -sf {user.folder}/outside "$PWD.stdout"', "should_transfer_files = YES"))
    assert "mine" not in [file.read_text() for file in user.folder.glob("out*") if file.name != "outside"]


@pytest.mark.sites
@pytest.mark.parametrize(
    ("place", "way"),
    [
        *(("ssh", "up"), ("ssh", "down"), ("arc", "up"), ("condor", "up")),
        *(pytest.param(place, "down", marks=pytest.mark.long) for place in ("arc", "condor")),
    ],
)
def test_a_transfer_to_or_from_a_site_ends_with_its_job(grid_user, sites, place, way):
    user, size = grid_user, 128 << 20
    with open(user.folder / "big", "wb") as big:
        big.truncate(size)
    with places.slow_link(user, sites, place) as link:
        lines = "transfer_input_files = big" if way == "up" else "should_transfer_files = YES"
        cluster = send(user, "slow", f"truncate -s {size * (way == 'down')} back", lines)
        eventually(lambda: link.passed[way] > 2 << 20, 240)
        user.run("rm", cluster)
        user.wait(cluster, send(user, "slow", "true"))
        assert link.passed[way] < size / 4


def test_an_endless_upload_ends_with_its_job(user):
    asked, dropped = threading.Event(), threading.Event()

    class Slow(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            asked.set()
            while self.rfile.read(1 << 20) and not dropped.wait(0.05):
                pass
            dropped.set()

    with http.server.HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        try:
            send(
                user,
                "local",
                "truncate -s 50G o",
                f'transfer_output_remaps = "o = http://127.0.0.1:{server.server_port}/o"',
            )
            assert asked.wait(60)
            user.run("rm", 1)
            assert dropped.wait(60)
        finally:
            dropped.set()
    user.wait(1)


def test_half_a_character_is_refused(user):
    with pytest.raises(InputError, match="surrogate"):
        Gateway(user.home).submit(commands={"executable": "/bin/true", "log": "\ud800"})


def test_a_name_that_the_job_chose_plays_no_escape(user):
    script = r'name=$(printf "\033]0;x\007\233"); echo >"$name"; mkdir -p "FOLDER/$name/x"'
    cluster = send(user, "local", script.replace("FOLDER", str(user.folder)), "should_transfer_files = YES")
    _, reason = hold_of(user, cluster)
    assert r"\x1b]0;x\x07\x9b" in reason and reason in (user.folder / "log.1").read_text()


def test_a_step_of_the_clock_holds_nothing(user):
    send(user, "local", "until [ -e go ]; do sleep 0.1; done", "allowed_execute_duration = 3600")
    shown = user.await_job(1, JobStatus=2)
    user.run("agent", "stop")
    # All that was stored is put two hours back, which is how a step forward looks afterwards.
    with opened(user) as store:
        ad = json.loads(store.execute("SELECT ad FROM jobs").fetchone()[0])
        ad |= {name: shown[name] - 7200 for name in ("JobCurrentStartDate", "EnteredCurrentStatus", "LastMatchTime")}
        store.execute("UPDATE jobs SET ad = ?", (json.dumps(ad),))
        store.execute(
            "UPDATE meta SET value = json_set(value, '$[1]', json_extract(value, '$[1]') - 7200) WHERE key = 'clock'"
        )
    user.run("agent", "start")
    eventually(lambda: "stepped by +7200 s" in user.log)
    user.write("go")
    assert user.await_job(1, JobStatus=4)["RemoteWallClockTime"] < 3600


def test_an_endless_download_blocks_only_its_job_and_ends_with_it(user):
    asked, dropped = threading.Event(), threading.Event()

    class Endless(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            asked.set()
            with contextlib.suppress(OSError):
                while not dropped.wait(0.05):
                    self.wfile.write(b"x")
            dropped.set()

    user.configure("[pool]\ncpus = 2\n")
    with http.server.HTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        try:
            send(user, "local", "true", f"transfer_input_files = http://127.0.0.1:{server.server_port}/big")
            assert asked.wait(60)
            user.wait(send(user, "local", "true"), seconds=60)
            user.run("rm", 1)
            assert dropped.wait(60)
        finally:
            dropped.set()


def test_an_open_pager_keeps_no_query_open(user):
    user.submit("executable = /bin/true\nhold = true\nqueue 1000")
    with user.start("q", "-long", stdout=subprocess.PIPE) as pager:
        pager.stdout.read(10)
        user.run("qedit", "1.0", "Colour", "1")
        with opened(user) as store:
            eventually(lambda: store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0, 30)
        assert pager.stdout.read().count("\nProcId = ") == 1000


def test_a_suspended_command_is_named_as_the_lock_s_holder(user):
    user.run("q")
    program = "import sqlite3, sys; (kept := sqlite3.connect(sys.argv[1])).execute('BEGIN IMMEDIATE'); print(); input()"
    command = [sys.executable, "-u", "-c", program, user.home / "store.sqlite"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        holder.send_signal(signal.SIGSTOP)
        try:
            said = user.run("submit", input="executable = /bin/true\nqueue", status=1).stderr
        finally:
            holder.kill()
    assert f"locked by process {holder.pid}, which is suspended" in said
