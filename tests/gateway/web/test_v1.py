import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

from gateway import Gateway
from gateway.web import shapes
from tests.support import credentials
from translators.targets import TARGETS

MANUAL = (Path(__file__).parents[3] / "docs/web.md").read_text()
HELD = {"executable": "/bin/true", "hold": True}


def fits(shape, content):
    """The documented shape, with no key more or less."""
    adapter = TypeAdapter(shape)
    return adapter.dump_python(adapter.validate_python(content), mode="json") == content


def _without(folder, text):
    return re.sub("[0-9a-f]{64}", "", text.replace(folder, ""))


def metrics(server):
    """Each sample's value, by its name and its labels' values, as Prometheus's own parser reads them."""
    families = text_string_to_metric_families(server.request("GET", "/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def ids(page):
    return [job["id"] for job in page["jobs"]]


def test_the_routes_are_pinned_and_documented(idle_server):
    document = idle_server.get("/api/v1/openapi.json")
    routes = {
        f"{method.upper()} {path.removeprefix('/api/v1')}": set(operation["responses"])
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert set(routes) == {
        *("GET /jobs", "GET /jobs/{job}", "GET /jobs/{job}/audit", "POST /jobs", "POST /translate", "POST /audit"),
        *("POST /jobs/hold", "POST /jobs/release", "POST /jobs/remove", "POST /jobs/retry"),
    }
    assert all(f"`{route}`" in MANUAL and replies <= {"200", "201", "default"} for route, replies in routes.items())
    assert document["security"] == [{"token": []}]


def test_a_job_from_submit_to_audit(server, user):
    user.script("job.sh", "echo said $1; echo complained >&2; exit $1")
    commands = {"executable": "job.sh", "arguments": "$(code)", "output": "o.$(code)", "error": "e.$(code)"}
    commands |= {"getenv": True, "environment": "DECLARED=shown"}
    submitted = server.post("/api/v1/jobs", 201, commands=commands, items=[{"code": 0}, {"code": 3}])
    assert submitted == {"cluster": 1, "size": 2, "warnings": []}
    user.wait(1)
    page, job, audit = (server.get(f"/api/v1/jobs{path}") for path in ("", "/1.1", "/1.1/audit"))
    assert fits(shapes.JobList, page) and fits(shapes.JobDetail, job)
    assert [(job["state"], job["exit_code"]) for job in page["jobs"]] == [("succeeded", 0), ("failed", 3)]
    assert [event["kind"] for event in job["events"]] == ["submitted", "executing", "terminated"]
    assert audit == json.loads(user.run("audit", "1.1", "--format", "json").stdout)
    assert "exit" in server.get("/page/jobs/1.1/why")["text"]
    assert server.get("/page/jobs/1.1/tail")["runs"] == [["said 3\n", ""]]
    assert server.get("/page/jobs/1.1/tail", stderr=True)["runs"] == [["complained\n", ""]]

    assert "kept-from-view" in user.job("1.1")["Environment"]
    assert "kept-from-view" not in json.dumps([page, job, audit])
    assert {"INHERITED=***", "DECLARED=shown"} <= set(job["ad"]["Environment"].split())

    assert server.post("/api/v1/jobs/retry", ids=[1]) == {"done": ["1.1"], "refused": {"1.0": "has not failed"}}
    user.wait(1)
    assert {key: value for key, value in metrics(server).items() if value and key != ("gridgate_agent_up",)} == {
        ("gridgate_jobs", "succeeded"): 1,
        ("gridgate_jobs", "failed"): 1,
        ("gridgate_jobs_ended_total", "succeeded"): 1,
        ("gridgate_jobs_ended_total", "failed"): 2,
        ("gridgate_site_up", "local"): 1,
    }


def test_the_metrics_have_the_manuals_names_and_labels_and_keep_a_sites_odd_name(server, user):
    odd, token = 'a"b\\n\nc', user.write("token", credentials.token(lifetime=3600), 0o600)
    user.configure(f'[sites.{json.dumps(odd)}]\n[sites.ce]\nresource = "arc localhost:1"\ntoken_file = "{token}"\n')
    server.post("/api/v1/jobs", 201, commands=HELD)
    found = {}
    for family in text_string_to_metric_families(server.request("GET", "/metrics").text):
        ((name, labels),) = {(sample.name, tuple(sample.labels)) for sample in family.samples}
        found[name] = list(labels)
        assert family.documentation and family.type == ("counter" if name.endswith("_total") else "gauge")
    rows = re.findall(r"\| `(gridgate_\w+)` \|([^|]*)\|", MANUAL)
    assert found == {name: re.findall(r"\w+", labels) for name, labels in rows}
    values = metrics(server)
    assert (values["gridgate_site_up", odd], values["gridgate_held_jobs", "15"]) == (0, 1)
    assert (
        values["gridgate_credential_expiry_timestamp_seconds", "ce"] == Gateway(user.home).sites()[2].credential_expires
    )


def test_paging_filtering_and_acting(server, user):
    user.run("agent", "stop")
    for size in (3, 2):
        server.post("/api/v1/jobs", 201, commands=HELD, items=[{"n": n} for n in range(size)])
    pages = [server.get("/api/v1/jobs", limit=2)]
    while pages[-1]["next"]:
        pages.append(server.get("/api/v1/jobs", limit=2, after=pages[-1]["next"]))
    assert list(map(ids, pages)) == [["2.0", "2.1"], ["1.0", "1.1"], ["1.2"]]
    assert {page["total"] for page in pages} == {5}
    assert ids(server.get("/api/v1/jobs", id=["1.2", "2", "9", "1.7"])) == ["2.0", "2.1", "1.2"]
    assert ids(server.get("/api/v1/jobs", constraint="ProcId == 1", limit=1, after="2.1")) == ["1.1"]

    assert server.post("/api/v1/jobs/release", constraint="ProcId == 0")["done"] == ["1.0", "2.0"]
    assert server.post("/api/v1/jobs/hold", ids=["2.0"], reason="<later>")["done"] == ["2.0"]
    assert server.post("/api/v1/jobs/remove", ids=["1.1"])["done"] == ["1.1"]
    assert ids(server.get("/api/v1/jobs", search="<LATER")) == ["2.0"]
    by_state = {state: ids(server.get("/api/v1/jobs", state=state)) for state in ("idle", "held", "removed")}
    assert by_state == {"idle": ["1.0"], "held": ["2.0", "2.1", "1.2"], "removed": ["1.1"]}
    overview = server.get("/page/overview")
    assert [(hold["count"], hold["code"]) for hold in overview["holds"]] == [(2, 15), (1, 1)]
    assert "agent is stopped" in overview["notes"][0]
    path = f"/page/holds/{overview['holds'][0]['key']}/remove?seen={overview['seen']}"
    assert server.post(path)["done"] == ["1.2", "2.1"]
    server.post(path, 404)


def test_odd_values_and_a_broken_config_do_not_break_the_page(server, user):
    user.write("job.sub", "executable = /bin/true\narguments = $ENV(ODD)\nhold = true\nqueue")
    user.env["ODD"] = "caf\udce9"
    user.run("submit", "job.sub")
    Gateway(user.home).edit(1, attributes={"Endless": float("inf")})
    user.submit("executable = /bin/true\nhold = true\nqueue")
    user.run("hold", "2", "-reason", user.env["ODD"])
    job = server.get("/api/v1/jobs/1.0")
    assert (job["command"], job["ad"]["Endless"]) == ("true caf\udce9", '/Expr(real("inf"))/')
    assert user.env["ODD"] in [hold["reasons"][0]["text"] for hold in server.get("/page/overview")["holds"]]
    user.configure("[sites")
    overview = server.get("/page/overview")
    assert overview["counts"]["held"] == 2 and "config.toml" in overview["notes"][0]
    assert metrics(server)["gridgate_jobs", "held"] == 2


@pytest.mark.skipif(not shutil.which("curl"), reason="the example uses curl")
def test_the_manuals_example(server, user):
    script = re.search(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    env = user.env | {"PORT": str(server.port)}
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
    assert done.stdout.endswith('{"done":["1.0"],"refused":{}}'), done


def test_translate_and_audit(idle_server):
    text = "executable = a.sh\r\nbatch_runtime = 90\r\nqueue 50000"
    translated = idle_server.post("/api/v1/translate", text=text, to="slurm", limit=2)
    assert fits(shapes.Report, translated) and [job["job"] for job in translated["jobs"]] == ["1.0", "1.1"]
    assert "--time=2" in translated["jobs"][0]["documents"][0]["text"]
    assert "only the first 2" in translated["warnings"][0]["message"]
    audited = idle_server.post("/api/v1/audit", text='&(executable="a.sh")(count=2)')
    assert fits(shapes.Report, audited) and audited["jobs"][0]["fates"][0]["command"] == "executable"


@pytest.mark.parametrize(
    "text",
    [
        "executable = a\narguments = $ENV(MINE) $ENV(HOME)\ngetenv = true\nnice_user = true\nqueue",
        "executable = a\ninclude : {folder}/mine.inc\nqueue",
        "executable = a\ninclude : mine.inc\nqueue",
        "executable = a\ninclude command : cat {folder}/mine.inc\nqueue",
        "executable = a\narguments = $(x)\nqueue x from {folder}/mine.inc",
        "executable = a\narguments = $(x)\nqueue x from cat {folder}/mine.inc |",
        "executable = a\narguments = $(x)\nqueue x matching {folder}/data/*",
        "executable = /bin/sh\ntransfer_input_files = {folder}/data/\nqueue",
        "executable = a\nuniverse = grid\ngrid_resource = arc localhost:1\nuse_x509userproxy = true\nqueue",
        "executable = a\nuniverse = grid\ngrid_resource = site ce\nqueue",
        "#!/bin/sh\n#SBATCH --export=ALL,MINE -o %u.out\nenv",
        '&(executable="a")(inputfiles=("data/" "{folder}/data/"))(environment=("A" $(MINE)))',
    ],
)
def test_pasted_text_learns_nothing_of_the_server(idle_server, text):
    folder = str(idle_server.user.folder)
    for route, to in [*(("translate", to) for to in TARGETS), ("audit", None), ("audit", "xrsl")]:
        real, absent = (
            idle_server.request("POST", f"/api/v1/{route}", json={"text": text.format(folder=place), "to": to})
            for place in (folder, folder[:-1] + "_")
        )
        assert real.status_code in (200, 400)
        assert _without(folder, real.text) == _without(folder[:-1] + "_", absent.text)
        assert "private-" not in (real.text.replace(folder, "") if "{folder}" in text else real.text)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("POST", "jobs", {}, 400, "either text or commands"),
        ("POST", "jobs", {"file": "job.sub"}, 400, "file: Extra"),
        ("POST", "jobs", {"text": "executable = absent\nqueue"}, 400, "absent"),
        ("POST", "jobs", {"text": "a = \0"}, 400, "NUL"),
        ("POST", "jobs/remove", {}, 400, "name some jobs"),
        ("POST", "jobs/remove", {"ids": [1.10]}, 400, "ids.0"),
        ("POST", "translate", {"text": "queue", "to": "lsf"}, 400, "'slurm'"),
        ("POST", "translate", {"text": "", "to": "slurm"}, 400, "no queue statement"),
        ("POST", "audit", {"text": "#" * (shapes.MOST_PASTED + 1)}, 400, "at most 262,144 are read here"),
        ("POST", "audit", {"text": "\ud800"}, 400, "text"),
        ("GET", "jobs?constraint=a==", None, 400, "not a ClassAd expression"),
        ("GET", "jobs?after=1", None, 400, "`next`"),
        ("GET", "jobs?id=x", None, 400, "not a job id"),
        ("GET", "jobs?limit=0", None, 400, "limit"),
        ("GET", "jobs/7.0", None, 404, "there is no job 7.0"),
        ("GET", "jobs/7/audit", None, 404, "CLUSTER.PROC"),
    ],
)
def test_a_mistake_gets_its_cause(idle_server, method, path, body, status, message):
    reply = idle_server.request(method, f"/api/v1/{path}", json=body)
    assert reply.status_code == status and message in reply.json()["error"]


def test_a_body_that_is_not_json(idle_server):
    for kind, body in (("text/plain", "{}"), ("application/json", "{"), ("application/json", "[" * 100_000)):
        assert idle_server.request("POST", "/api/v1/jobs", {"Content-Type": kind}, data=body).status_code == 400
