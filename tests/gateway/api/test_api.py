import dataclasses
import inspect
import itertools
import json
import re
from pathlib import Path

import pytest

import gateway
from gateway import AgentInfo, Expr, Gateway, GridgateError, InputError, Status, StoreError, WaitTimeout
from tests.support.waiting import eventually

HELD = "executable = /bin/true\nhold = true\nqueue 2"
SOURCES = "file=None, *, text=None, commands=None"
SUBMIT = f"{SOURCES}, items=None, macros=None, append=(), cwd=None, environ=None, site='', strict=False"
PUBLIC = {
    "AgentInfo": "pid stopped",
    "Changes": "done refused warnings",
    "Diagnosis": "can_start command text",
    "DryRun": "jobs warnings",
    "Event": "cursor job kind text time",
    "Expr": "text",
    "Fate": "command fate file line reason result",
    "Gateway": "agent audit audit_sent dry_run edit events history hold move nodes prune query release remove retry "
    "set_priority sites start_agent stop_agent submit submit_dag tail translate vacate wait why",
    "GridgateError": "",
    "InputError": "",
    "JobInfo": "ad exit_code hold_reason id status succeeded",
    "NodeInfo": "cause cluster name retries state",
    "Progress": "done held idle notes running",
    "Report": "jobs warnings",
    "SiteInfo": "credential_expires failures heard_at idle last_failure name reason resource running state",
    "Status": "COMPLETED HELD IDLE REMOVED RUNNING SUSPENDED",
    "StoreError": "",
    "Submission": "cluster ids size warnings",
    "Translation": "count documents fates job refusal target text",
    "WaitTimeout": "",
}
SIGNATURES = {
    "__init__": "home=None",
    "submit": f"{SUBMIT}, key='', arguments=(), pack=False, after=()",
    "dry_run": f"{SUBMIT}, arguments=(), pack=False",
    "query": "*ids, constraint=''",
    "history": "*ids, constraint=''",
    "wait": "*ids, timeout=None, progress=None",
    "events": "*ids, follow=False, timeout=None, after=None",
    "hold": "*ids, constraint='', reason='', subcode=0",
    "release": "*ids, constraint='', reason=''",
    "remove": "*ids, constraint='', reason='', force=False",
    "vacate": "*ids, constraint=''",
    "set_priority": "*ids, priority, relative=False, constraint=''",
    "why": "job, *, ask_sites=False",
    "tail": "job, *, stderr=False, max_bytes=1024",
    "audit_sent": "job",
    "sites": "",
    "prune": "*, older_than",
    "agent": "",
    "start_agent": "*, take_over=False",
    "stop_agent": "",
    "retry": "*ids, constraint='', fresh=False, site='', changes=None",
    "move": "*ids, site, constraint=''",
    "edit": "*ids, attributes, constraint='', strict=False",
    "translate": f"{SOURCES}, to='', site=''",
    "audit": f"{SOURCES}, to='', site=''",
}


@pytest.fixture
def gate(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    return Gateway(user.home)


def test_the_public_names_are_pinned():
    def members(kind):
        fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        names = {*fields, *getattr(kind, "__members__", vars(kind))}
        return " ".join(sorted(name for name in names if not name.startswith("_")))

    assert {name: members(getattr(gateway, name)) for name in gateway.__all__} == PUBLIC
    assert all(issubclass(error, GridgateError) for error in (InputError, StoreError, WaitTimeout))
    assert Path(gateway.__file__).with_name("py.typed").exists()


@pytest.mark.parametrize("method", SIGNATURES)
def test_the_signatures_are_pinned(method):
    parameters = list(inspect.signature(getattr(Gateway, method)).parameters.values())[1:]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == f"({SIGNATURES[method]})"


def test_submit_with_items_and_wait(gate, user):
    commands = {"executable": Path("/bin/echo"), "arguments": "$(word)", "output": "out.$(n)"}
    submitted = gate.submit(commands=commands, items=iter([{"word": "a", "n": 1}, {"word": "b", "n": 2}]))
    seen = []
    jobs = gate.wait(submitted.cluster, timeout=120, progress=seen.append)
    assert [(job.id, job.succeeded) for job in jobs] == [(job, True) for job in submitted.ids]
    assert (user.read("out.1"), user.read("out.2"), seen[-1].done) == ("a\n", "b\n", 2)
    assert [job.id for job in gate.history(constraint='Args == "b"')] == ["1.1"]


def test_a_file_and_its_text_give_the_same_jobs(gate, user):
    text = "\ufeff" + HELD.replace("\n", "\r\n")
    assert gate.submit(user.write("job.sub", text.encode())).size == gate.submit(text=text).size == 2
    assert {job.ad["Cmd"] for job in gate.query()} == {"/bin/true"}


def test_hold_release_remove(gate):
    gate.submit(text="executable = /bin/sleep\narguments = 300\nqueue 2")
    with pytest.raises(WaitTimeout):
        gate.wait(timeout=0.05)
    with pytest.raises(WaitTimeout):
        list(gate.events(follow=True, timeout=0.05))
    assert gate.hold("1.0", reason="why not").done == ("1.0",)
    assert repr(gate.hold(1).refused) == "{'1.0': 'already held'}"
    assert [job.hold_reason for job in gate.wait("1.0")] == ["why not"]
    assert gate.release(constraint="ProcId == 1").done == ("1.1",)
    gate.remove(1)
    assert [job.status for job in gate.wait(1, timeout=120)] == [Status.REMOVED] * 2
    assert list(gate.query()) == []


def test_a_running_job_is_explained_tailed_audited_and_vacated(gate, user):
    user.script("job.sh", "echo said; echo complained >&2; exec sleep 300")
    gate.submit(commands={"executable": "job.sh", "output": "out", "error": "err"})
    user.await_job(1, JobStatus=2)
    eventually(lambda: gate.tail(1, stderr=True))
    assert (gate.tail("1.0"), gate.tail(1, stderr=True, max_bytes=4)) == (b"said\n", b"ned\n")
    assert gate.why(1).text.startswith("Job 1.0 is running at local.")
    assert [(site.name, site.state, site.running) for site in gate.sites()] == [("local", "up", 1)]
    assert gate.vacate(1).done == ("1.0",)
    user.await_job(1, JobStatus=2, NumJobStarts=2)
    sent = gate.audit_sent(1).jobs
    assert [(each.job, each.target, each.fates[0].command) for each in sent] == [("1.0", "local", "executable")] * 2


def test_why_says_whether_a_job_can_start_and_what_to_type(gate):
    gate.submit(commands={"executable": "/bin/true", "request_memory": "1TB"})
    answer = gate.why("1.0")
    assert (answer.can_start, answer.command) == (False, "gridgate qedit 1.0 RequestMemory 4096")


def test_reasons_a_subcode_and_force_reach_the_job(gate, user):
    gate.submit(text="executable = /bin/sleep\narguments = 300\nqueue 2")
    for job in ("1.0", "1.1"):
        user.await_job(job, JobStatus=2)
    gate.stop_agent()
    assert gate.agent() == AgentInfo(pid=None, stopped=True)
    gate.hold("1.0", subcode=7)
    assert next(gate.query("1.0")).ad["HoldReasonSubCode"] == 7
    gate.release("1.0", reason="mended")
    assert "mended" in list(gate.events("1.0"))[-1].text
    gate.remove("1.0")
    gate.remove("1.1", reason="enough", force=True)
    assert [(job.id, job.ad["RemoveReason"]) for job in gate.history()] == [("1.1", "enough")]
    pid = gate.start_agent()
    assert gate.agent() == AgentInfo(pid=pid, stopped=False)


def test_a_priority_is_set_or_added_to(gate):
    gate.submit(text=HELD)
    assert gate.set_priority("1.1", priority=5).done == ("1.1",)
    assert sorted(gate.set_priority(constraint="true", priority=-2, relative=True).done) == ["1.0", "1.1"]
    assert [job.ad["JobPrio"] for job in gate.query()] == [-2, 3]


def test_sites_are_those_of_the_command_s_json(gate, user):
    user.configure('[sites.ce]\nresource = "arc localhost:1"\nproxy = "/absent"\n')
    assert [site.state for site in gate.sites()] == ["up", "unusable"]
    assert list(map(dataclasses.asdict, gate.sites())) == json.loads(user.run("sites", "--json").stdout)["sites"]


def test_following_gives_each_event_once_as_it_comes(gate, user):
    user.script("wait.sh", f"until [ -e {user.folder}/go ]; do sleep 0.1; done")
    gate.submit(commands={"executable": "wait.sh"})
    events = gate.events(1, follow=True, timeout=120)
    assert [event.kind for event in itertools.islice(events, 2)] == ["submitted", "executing"]
    user.write("go")
    assert [(event.job, event.kind) for event in events] == [("1.0", "terminated")]


def test_edit_takes_python_values(gate):
    gate.submit(text=HELD)
    gate.edit("1.1", attributes={"A": "1 + 1", "B": Expr("ProcId + 1"), "C": [1, Path("x")], "JobPrio": Expr("5")})
    (job,) = gate.query(constraint="B == 2")
    assert [job.ad[name] for name in ("a", "b", "c", "JobPrio")] == ["1 + 1", Expr("ProcId + 1"), (1, "x"), 5]
    with pytest.raises(TypeError):
        job.ad["A"] = 1


def test_translate_and_audit_use_this_gateways_sites(gate, user):
    user.configure('[sites.ce]\nresource = "arc localhost:1"\nqueue = "long"\n')
    text = "executable = a.sh\nmax_retries = 2\nrequest_memroy = 1\nqueue 3"
    translated, audited = gate.translate(text=text, site="ce"), gate.audit(text=text, site="ce")
    assert [(job.job, '"long"' in job.text) for job in translated.jobs] == [(f"1.{n}", True) for n in range(3)]
    assert [(job.target, job.count) for job in audited.jobs] == [("xrsl", 3)]
    assert [report.jobs[0].fates[1].fate for report in (translated, audited)] == ["dropped", "emulated"]
    assert "request_memroy" in translated.warnings[0]
    assert not (user.home / "store.sqlite").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gate: Gateway(3), "home must be a path"),
        (lambda gate: gate.submit(), "exactly one"),
        (lambda gate: gate.submit(3), "file must be a path"),
        (lambda gate: gate.submit("absent.sub"), "can't read"),
        (lambda gate: gate.submit(text=b"queue"), "text must be a str"),
        (lambda gate: gate.submit(text="a = \0"), "NUL"),
        (lambda gate: gate.submit(text=HELD, site=None), "site must be a str"),
        (lambda gate: gate.submit(text=HELD, items=["a"]), "an item must be a mapping"),
        (lambda gate: gate.submit(text=HELD, items={"a": 1}), "items must be"),
        (lambda gate: gate.submit(text=HELD, items=[]), "no jobs"),
        (lambda gate: gate.submit(commands=["executable"]), "commands must be a mapping"),
        (lambda gate: gate.submit(commands={"arguments": ["a"]}), "`arguments` must be text"),
        (lambda gate: gate.submit(commands={"output": None}), "`output` must be text"),
        (lambda gate: gate.submit(commands={"queue": 3}), "give items"),
        (lambda gate: gate.submit(commands={"include : x #": 3}), "not a command's name"),
        (lambda gate: gate.submit(commands={"executable": "/bin/true\nhold = true"}), "line break"),
        (lambda gate: gate.submit(text=HELD, cwd="missing"), "cwd must be a folder that exists"),
        (lambda gate: gate.submit(text=HELD, environ={"A": 1}), "`A` in environ must be a str"),
        (lambda gate: gate.submit(text=HELD, environ={"A=B": "1"}), "not a variable's name"),
        (lambda gate: gate.submit(text=HELD, macros={"a": "1\nhold = false"}), "line break"),
        (lambda gate: gate.submit(text=HELD, append="hold = true"), "append must be a list of lines"),
        (lambda gate: gate.submit(text=HELD, key=7), "key must be a str"),
        (lambda gate: gate.dry_run(text="executable = missing\nqueue"), "missing"),
        (lambda gate: gate.query(1.10), "a job id must be"),
        (lambda gate: gate.query(constraint="a =="), "not a ClassAd expression"),
        (lambda gate: gate.history(constraint=True), "constraint must be a str"),
        (lambda gate: gate.wait(["1.0"]), "unpack a list"),
        (lambda gate: gate.wait(7), "there is no job 7"),
        (lambda gate: gate.wait(timeout="5"), "timeout must be"),
        (lambda gate: gate.wait(timeout=float("nan")), "timeout must be"),
        (lambda gate: gate.wait(progress=True), "progress must be"),
        (lambda gate: gate.events(7), "there is no job 7"),
        (lambda gate: gate.events(after=7), "after must be a str"),
        (lambda gate: gate.events(after="7"), "is not a cursor"),
        (lambda gate: gate.why(7), "there is no job 7"),
        (lambda gate: gate.why("job.sub"), "is not a job id"),
        (lambda gate: gate.tail(7), "there is no job 7.0"),
        (lambda gate: gate.tail(1, max_bytes=-1), "max_bytes must be a whole number from 0"),
        (lambda gate: gate.audit_sent(None), "a job id must be"),
        (lambda gate: gate.prune(older_than=-1), "older_than must be"),
        (lambda gate: gate.prune(older_than=None), "older_than must be"),
        (lambda gate: gate.start_agent(take_over="no"), "take_over must be True or False"),
        (lambda gate: gate.remove(1, force="no"), "force must be True or False"),
        (lambda gate: gate.hold(1, subcode=1.5), "subcode must be"),
        (lambda gate: gate.set_priority(priority=1), "name some jobs"),
        (lambda gate: gate.set_priority(1, priority="1"), "priority must be a whole number"),
        (lambda gate: gate.vacate(), "name some jobs"),
        (lambda gate: gate.remove(), "name some jobs"),
        (lambda gate: gate.hold(1, reason=5), "reason must be a str"),
        (lambda gate: gate.edit(1, attributes={"A": object()}), "A must be"),
        (lambda gate: gate.edit(1, attributes={"A": 2**63}), "64-bit"),
        (lambda gate: gate.edit(1, attributes={"A": Expr("1 +")}), "not a ClassAd expression"),
        (lambda gate: gate.edit(1, attributes={1: 1}), "name must be a str"),
        (lambda gate: gate.translate(text=HELD), "name a language"),
        (lambda gate: gate.audit(text=HELD, to="lsf"), "not a target"),
    ],
)
def test_a_mistake_is_an_input_error_at_the_call(gate, call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call(gate)


def test_the_systems_errors_join_the_family(gate, user):
    (user.home / "host").mkdir()
    for call in (lambda: gate.submit(text=HELD), lambda: list(gate.query()), gate.wait, lambda: gate.remove(1)):
        with pytest.raises(StoreError, match="host: Is a directory"):
            call()
    user.folder.rmdir()
    with pytest.raises(StoreError, match="working folder"):
        gate.audit(text=HELD)


def test_an_error_of_the_callers_own_function_stays_its_own(gate):
    with pytest.raises(FileNotFoundError):
        gate.wait(progress=lambda _: Path("absent").read_text())


@pytest.mark.parametrize("number", [float("inf"), float("nan")])
def test_a_number_that_is_not_finite_stops_neither_the_agent_nor_a_listing(user, number):
    job = user.submit("executable = /bin/true\nhold = true\nqueue")
    names = ("RemoteUserCpu", "RemoteWallClockTime", "MemoryUsage", "NumHolds")
    Gateway(user.home).edit(job, attributes=dict.fromkeys(names, number))
    assert "true" in user.run("q", "-nobatch").stdout
    assert user.job(job)["MemoryUsage"].startswith("/Expr(real(")
    user.run("release", job)
    user.wait(job, seconds=60)
    assert user.job(job)["ExitCode"] == 0
