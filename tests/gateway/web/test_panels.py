"""The routes behind the page, and that the command line says the same."""

import json
import shlex

import pytest

from gateway.errors import GridgateError
from tests.support import credentials, fake_site
from tests.support.waiting import eventually

HELD = "executable = /bin/true\nhold = true\nqueue "
REPLACED = "qedit has replaced it"


def holds(server):
    return [(row["count"], [each["text"] for each in row["reasons"]]) for row in server.get("/page/overview")["holds"]]


def site(server, name):
    return next(each for each in server.get("/page/overview")["sites"] if each["name"] == name)


def output(server, job):
    answer = server.get(f"/page/jobs/{job}/tail")
    return answer.get("missing") or "".join(text for text, _ in answer["runs"])


def test_an_action_on_a_group_reaches_only_the_jobs_that_were_counted(server, gate):
    gate.stop_agent()
    gate.submit(text=f"{HELD} 5")
    for action, counted in (("remove", 5), ("release", 20)):
        overview = server.get("/page/overview")
        late = gate.submit(text=f"{HELD} 20").cluster
        server.get("/page/overview")  # as another tab would
        done = server.post(f"/page/holds/{overview['holds'][0]['key']}/{action}?seen={overview['seen']}")["done"]
        assert done == [f"{late - 1}.{proc}" for proc in range(counted)]
    assert [count for count, _ in holds(server)] == [20]

    gate.hold(2, reason="see ticket 4711")
    gate.hold(3, reason="see ticket 5200")
    gate.edit("3.1", "3.2", attributes={"HoldReason": "see ticket 4711"})
    assert holds(server) == [(22, ["see ticket 4711"]), (18, ["see ticket 5200"])]
    gate.edit(3, attributes={"HoldReason": "see ticket 6"})
    assert sorted(holds(server)) == [(20, ["see ticket 4711"]), (20, ["see ticket 6"])]


def test_jobs_that_each_miss_their_own_file_are_one_row_that_shows_what_it_holds(server, gate, user):
    names = ["liver", "lung", "heart", "skin", "bone"]
    gate.submit(
        text=f"shell = true\ntransfer_output_files = $(s).bam\nbatch_name = align\nqueue s in {' '.join(names)}"
    )
    gate.wait(1, timeout=120)
    (row,) = server.get("/page/overview")["holds"]
    assert (row["count"], row["reason_count"], row["batches"]) == (5, 5, [{"cluster": 1, "name": "align"}])
    assert all(f"{names[int(each['job'][2])]}.bam" in each["text"] for each in row["reasons"])
    assert server.get("/page/jobs", hold=row["key"])["total"] == 5
    assert server.get("/page/jobs", hold="gone")["jobs"] == []
    assert "5 jobs of its cluster have the same cause" in server.get("/page/jobs/1.0/why")["text"]


def test_why_counts_the_same_jobs_as_the_row_of_their_hold(server, gate):
    flagged = 'ifThenElse(ProcId < 2, "bad checksum", "no licence")'
    gate.submit(text=f"shell = true\non_exit_hold = true\non_exit_hold_reason = {flagged}\nqueue 5")
    gate.wait(1, timeout=120)
    assert holds(server) == [(3, ["no licence"]), (2, ["bad checksum"])]
    assert "3 jobs of its cluster have the same cause" in gate.why("1.4").text
    assert "2 jobs of its cluster have the same cause" in gate.why("1.0").text


def test_why_tells_how_to_mend_all_jobs_with_the_same_cause(gate, user):
    gate.submit(text="shell = true\nrequest_cpus = $(n)\nqueue n in 99 98 99")
    gate.submit(text="shell = true\nrequest_cpus = 99\nqueue 20")
    assert "20 jobs of its cluster have the same cause; to mend them all, write 2 in place of 2.0." in gate.why(2).text
    assert "same cause" not in gate.why("1.1").text
    answer = gate.why("1.0")
    chosen = answer.text.partition("to mend them all, write ")[2].partition(" in place of")[0]
    assert "for 2 matching jobs" in user.run(*shlex.split(answer.command.replace("1.0", chosen))[1:]).stdout


@pytest.mark.parametrize("transfer", ["NO", "YES"], ids=["in place", "in a sandbox"])
def test_a_job_is_never_shown_with_another_jobs_output(gate, user, transfer):
    common = f"should_transfer_files = {transfer}\nrequest_cpus = 4\noutput = out\nerror = out\n"
    gate.submit(text=f"shell = echo job $(Process)\n{common}queue 2")
    gate.wait(1, timeout=120)
    last = int(user.read("out").split()[1])
    assert gate.tail(f"1.{last}") == gate.tail(f"1.{last}", stderr=True) == f"job {last}\n".encode()
    with pytest.raises(GridgateError, match=f"out has been written over since job 1.{1 - last} left its stdout"):
        gate.tail(f"1.{1 - last}")
    user.write("out", f"job {last}\nadded by another\n")
    assert gate.tail(f"1.{last}", max_bytes=2) == f"{last}\n".encode()

    gate.submit(text=f"shell = echo mine; sleep 300\n{common}queue")
    eventually(lambda: next(gate.query("2.0")).ad["JobStatus"] == 2 and gate.tail(2) == b"mine\n")
    gate.hold(2)
    done = user.run("tail", 2, status=None)
    assert (done.stdout, "was not kept" in done.stderr) == (("mine\n", False) if transfer == "NO" else ("", True))


def test_output_starts_at_a_whole_line_and_advises_no_flag(server, gate):
    gate.submit(text="shell = seq 1000000 1004000\noutput = out\nqueue")
    gate.submit(text="shell = true\noutput = out\nrequest_cpus = 99\nqueue")
    gate.wait(1, timeout=120)
    lines = output(server, "1.0").splitlines()
    assert lines == list(map(str, range(1004001 - len(lines), 1004001))) and len(lines) > 2000
    assert server.get("/page/jobs/1.0/tail")["is_cut"]
    assert output(server, "2.0") == "job 2.0 is not running yet"


def test_lines_that_qedit_has_replaced_are_marked_in_what_was_sent(server, gate):
    lines = "executable = /bin/echo\narguments = old\nenvironment = A=1\ngetenv = HOME\nrequest_memory = 100\n"
    gate.submit(text=f"{lines}hold = true\nqueue")
    changes = gate.edit(1, attributes={"Arguments": "new", "Environment": "A=2", "RequestMemory": 200}, strict=True)
    assert changes.warnings == ()
    gate.release(1)
    gate.wait(1, timeout=120)
    fates = server.get("/api/v1/jobs/1.0/audit")["jobs"][0]["fates"]
    replaced = [each["line"] for each in fates if (each["fate"], each["reason"]) == ("approximate", REPLACED)]
    assert replaced == [2, 3, 4, 5]
    edits = {each["command"]: each["fate"] for each in fates if not each["line"]}
    assert edits == dict.fromkeys(("arguments", "environment", "request_memory"), "exact")


def test_find_reads_text_as_the_list_shows_it_and_says_how(server, gate, user):
    user.script("job.sh", "exit $1")
    gate.submit(text="executable = job.sh\narguments = $(n)\nbatch_name = sweep (v2)\nqueue n in 0 3")
    gate.submit(text="executable = /bin/true\narguments = $(n)\nhold = true\nqueue n in 1234 --seed=1")
    gate.wait(1, timeout=120)
    for find, jobs, reading in [
        ("sweep (v2)", "1.0 1.1", "the text “sweep (v2)”."),
        ("exit code 3", "1.1", "the text"),
        ("FAILED", "1.1", "the text"),
        ("ExitCode = 3", "1.1", "for which ExitCode == 3 is true"),
        ('Args =?= "--seed=1" || ExitCode != 3', "2.1 1.0", '"--seed=1" || ExitCode != 3 is true'),
        ("--seed=1", "2.1", "the text"),
        ("ExitCod == 3", "", "the attribute ExitCod; did you mean ExitCode?"),
        ("ExitCode ==", "", "not read as an expression"),
        ("1.1234, 1.1", "1.1", "There is no job or cluster 1.1234."),
        ("1234", "2.0", "There is no job or cluster 1234. Jobs with the text"),
        ("2", "2.0 2.1", "Read as ids"),
        ('"2"', "2.0 1.0 1.1", "the text “2”"),
    ]:
        page = server.get("/page/jobs", find=find)
        assert ([job["id"] for job in page["jobs"]], reading in page["reading"]) == (jobs.split(), True), page


@pytest.fixture
def far(user):
    return fake_site.install(user, "far")[0]


def test_a_site_is_shown_as_its_latest_check_found_it(far, server, user):
    def checked(status):
        user.run("sites", "check", "far", status=status)
        return site(server, "far")

    (far / "down").touch()
    assert (found := checked(1))["state"] == "down" and "its check on" in found["reason"]
    (far / "down").unlink()
    assert (found := checked(0))["state"] == "up" and found["heard_at"] and not found["reason"]
    (far / "down").touch()
    assert checked(1) == json.loads(user.run("sites", "--json").stdout)["sites"][1] | {"state": "down"}
    user.configure((user.home / "config.toml").read_text().replace(str(far), f"{far}-moved"))
    assert [site(server, "far")[key] for key in ("state", "reason", "heard_at")] == ["untried", "", None]


def test_jobs_at_the_gateway_count_for_their_own_site(user, gate):
    token = user.write("token", credentials.token(lifetime=3600), 0o600)
    user.configure(f'[sites.ce]\nresource = "arc localhost:1"\ntoken_file = "{token}"\n')
    gate.stop_agent()
    gate.submit(text="executable = /bin/true\ndeferral_time = 4000000000\nqueue 2")
    assert [each.idle for each in gate.sites()] == [2, 0]
    gate.submit(text="executable = /bin/true\nqueue 3", site="ce")
    gate.submit(text="executable = /bin/true\ngrid_resource = auto\nqueue 7")
    gate.submit(text="executable = /bin/true\nqueue 4")
    assert [each.idle for each in gate.sites()] == [6, 3]


def test_a_site_counts_the_jobs_that_wait_for_it_and_no_removed_ones(far, server, gate, user):
    user.submit("shell = sleep 300\nrequest_cpus = 4\nqueue 9")
    (far / "paused").touch()
    user.submit("grid_resource = site far\nexecutable = /bin/true\nqueue 3")
    eventually(lambda: all(job.ad.get("GridJobStatus") for job in gate.query(2)) and site(server, "local")["running"])
    (far / "down").touch()
    eventually(lambda: site(server, "far")["state"] == "down")
    assert [(each["running"], each["idle"]) for each in server.get("/page/overview")["sites"]] == [(1, 8), (0, 3)]
    gate.remove(2)
    assert site(server, "far")["idle"] == 0
    user.configure((user.home / "config.toml").read_text().replace(str(far), f"{far}-moved"))
    assert site(server, "far")["reason"] == ""
    (far / "down").unlink()
