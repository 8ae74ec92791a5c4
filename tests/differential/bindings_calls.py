"""Drives one schedd through the bindings, and prints each answer. Arguments: the module, and a real pool's names."""

import importlib
import os
import re
import sys
import time
import warnings
from pathlib import Path

warnings.simplefilter("ignore")
htcondor = importlib.import_module(sys.argv[1])
is_v1 = sys.argv[1] == "htcondor"
classad = importlib.import_module("classad" if is_v1 else "classad2")
collector = htcondor.Collector(*sys.argv[2:3])
schedd = htcondor.Schedd(collector.locate(htcondor.DaemonTypes.Schedd, *sys.argv[3:4]))
Action, clusters = htcondor.JobAction, []
mark = os.urandom(4).hex()
mine = f'Mark == "{mark}"'


def plain(value):
    if isinstance(value, classad.ClassAd):
        ignored = ("servertime", "totaljobads", "mytype", "targettype")
        return {
            name.lower(): plain(value[name]) for name in sorted(value, key=str.lower) if name.lower() not in ignored
        }
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value if isinstance(value, str | int | float | None) else f"{type(value).__name__}: {value}"


def tell(what, call):
    try:
        answer = plain(call())
    except Exception as error:
        answer = f"raises {type(error).__name__}"
    text = str(answer).replace(os.getcwd(), "HERE")
    for number, cluster in enumerate(clusters):
        text = re.sub(rf"(?<='clusterid': ){cluster}\b", f"C{number}", text)
    print(f"{what}: {text}", flush=True)


def described(**more):
    commands = {
        "executable": "/bin/echo",
        "hold": "true",
        "log": "log",
        "MY.Mark": f'"{mark}"',
        "requirements": "false",
    }
    return htcondor.Submit(commands | more)


def jobs(cluster, *names):
    return [
        plain(ad)
        for ad in sorted(schedd.query(f"ClusterId == {cluster}", ["ProcId", *names]), key=lambda ad: ad["ProcId"])
    ]


def submitted(description, *names, **how):
    result = schedd.submit(description, **how)
    clusters.append(result.cluster())
    is_real = isinstance(result, htcondor.SubmitResult) and isinstance(result.clusterad(), classad.ClassAd)
    shown = [str(job) for job in jobs(result.cluster(), *names)]
    return [
        is_real,
        result.first_proc(),
        result.num_procs(),
        result.clusterad()["Cmd"],
        int(result) == clusters[-1],
        shown,
    ]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def submits():
    item = described(**{"MY.A": '"$(a)|$(b)|$(Item)|$(Step)|$(ItemIndex)"'})
    tell("count", lambda: submitted(item, "A", "JobStatus", "HoldReasonCode", count=3))
    rows = [{"a": "x, y", "b": "$(a)"}, {"b": "2", "a": "1"}]
    tell("dicts", lambda: submitted(item, "A", count=2, itemdata=iter(rows)))
    tell("strings", lambda: submitted(item, "A", itemdata=iter(["one two", "three"])))
    for statement in ("2", "a in (p, q)", "2 a, b from (\n1 2\n3 4\n)"):
        text = f"{str(item).rpartition('queue')[0] or item}\nqueue {statement}"
        tell(f"queue {statement!r}", lambda: submitted(htcondor.Submit(text), "A"))  # noqa: B023
    tell("a backslash", lambda: submitted(described(**{"MY.A": classad.quote("a b"), "MY.B": r'"c\d"'}), "A", "B"))
    tell("no description", lambda: schedd.submit("executable = /bin/true"))
    tell("no executable", lambda: schedd.submit(htcondor.Submit({"arguments": "x"})))
    tell("a bad value", lambda: schedd.submit(described(requirements="a b")))
    tell("a missing input", lambda: submitted(described(transfer_input_files="later"), "TransferInput"))
    tell("a missing program", lambda: submitted(described(executable="later"))[:3])
    tell("a bad item", lambda: schedd.submit(item, itemdata=iter([{"a": 1}])))
    tell("spooled on hold", lambda: schedd.submit(described(), spool=True))


def queries(cluster):
    one = f"ClusterId == {cluster} && ProcId == 1"
    tell("query", lambda: [type(schedd.query(one)), schedd.query(one, ["procid", "NoSuch", "ClusterId"])])
    tell("a tree", lambda: schedd.query(classad.ExprTree(one), ["ProcId"]))
    tell("an expression", lambda: [(ad.eval("RequestCpus"), type(ad["RequestDisk"])) for ad in schedd.query(one)])
    tell("what it reads", lambda: [ad.eval("RequestMemory") > 0 for ad in schedd.query(one, ["RequestMemory"])])
    tell("limits", lambda: [len(schedd.query(f"ClusterId == {cluster}", limit=most)) for most in (-1, 2, 9)])
    tell(
        "callback",
        lambda: sorted(
            map(str, plain(schedd.query(f"ClusterId == {cluster}", ["ProcId"], lambda ad: ad["ProcId"] or None)))
        ),
    )
    tell("none", lambda: schedd.query("ClusterId == 0"))
    tell("a bad constraint", lambda: schedd.query("a b"))
    many = " || ".join(f"(ClusterId == {cluster} && ProcId == {proc})" for proc in range(1, 400))
    tell("many ids", lambda: len(schedd.query(many, ["ProcId"])))
    summary = htcondor.QueryOpts.SummaryOnly
    tell("summary", lambda: [[ad[name] for name in ("Jobs", "Held", "Idle")] for ad in schedd.query(one, opts=summary)])


def changes(cluster):
    whole, first = f"ClusterId == {cluster}", f"{cluster}.0"
    tell("edit", lambda: schedd.edit(whole, "N", "ProcId + 1"))
    tell("edit by id", lambda: schedd.edit([first], "S", classad.quote("a b")))
    tell("edit by tree", lambda: schedd.edit(first, "T", classad.ExprTree('{1, "x"}')))
    tell("edit nothing", lambda: schedd.edit("ClusterId == 0", "N", "1"))
    tell("edited", lambda: [str(job) for job in jobs(cluster, "N", "S", "T")])
    for action, spec in (
        (Action.Release, [first]),
        (Action.Release, [first, f"{cluster}.1", f"{cluster}.9"]),
        (Action.Vacate, first),
        (Action.Suspend, [first]),
        (Action.Continue, [first]),
        (Action.RemoveX, [first]),
        (Action.Hold, whole),
        (Action.Hold, [first]),
        (Action.Hold, whole),
        (Action.Release, whole if is_v1 else cluster),
        (Action.Remove, "ClusterId == 0"),
        (Action.Remove, "a b"),
    ):
        tell(f"{action.name} {re.sub(rf'(?<![.0-9]){cluster}', 'C', str(spec))}", lambda: schedd.act(action, spec))  # noqa: B023
    tell("a subcode", lambda: schedd.act(Action.Hold, [first], ("mine", "7")))
    tell("held", lambda: str(jobs(cluster, "JobStatus", "HoldReasonCode", "HoldReasonSubCode")[0]))
    for proc in range(3):
        schedd.act(Action.Remove, [f"{cluster}.{proc}"])
        until(lambda: len(list(schedd.history(whole, ["ProcId"], match=proc + 1))) > proc)  # noqa: B023
    tell(
        "history",
        lambda: [isinstance(schedd.history(whole, [], 1), list), *schedd.history(whole, ["ProcId", "JobStatus"], 3)],
    )
    tell("since", lambda: list(schedd.history(whole, ["ProcId"], since=first)))
    tell("since a cluster", lambda: list(schedd.history(whole, ["ProcId"], since=cluster)))


def transactions():
    description = described()
    with schedd.transaction() as txn:
        first = description.queue(txn, 2)
        description["MY.A"] = "5"
        again = description.queue(txn)
        schedd.edit([f"{first}.0"], "B", "6")
        other = described().queue(txn)
        result = description.queue_with_itemdata(txn, 1, iter([{"a": "1"}, {"a": "2"}]))
        tell("twice", lambda: schedd.transaction())
    tell(
        "committed",
        lambda: [again == first, other > first, result.num_procs(), [str(job) for job in jobs(first, "A", "B")]],
    )
    tell("ended", lambda: description.queue(txn))
    try:
        with schedd.transaction() as txn:
            schedd.edit([f"{first}.0"], "B", "7")
            aborted = description.queue(txn)
            raise KeyError
    except KeyError:
        tell("aborted", lambda: [jobs(aborted), str(jobs(first, "B"))])
    tell("xquery", lambda: [ad["ProcId"] for ad in schedd.xquery(f"ClusterId == {other}", ["ProcId"])])
    tell("xquery of none", lambda: list(schedd.xquery(limit=0)))
    ads = []
    raw = classad.ClassAd({"Cmd": "/bin/echo", "Mark": mark, "A": "$(x)", "Requirements": False})
    cluster = schedd.submit(raw, 2, ad_results=ads)
    tell("a raw ad", lambda: [len(ads), [str(job) for job in jobs(cluster, "A", "JobStatus")]])


def spools():
    Path("data").write_text("spooled\n")
    Path("copy.sh").write_text("#!/bin/sh\ncat data; cp data copy\n")
    Path("copy.sh").chmod(0o755)
    commands = {"executable": "copy.sh", "transfer_input_files": "data", "output": "out", "MY.Mark": f'"{mark}"'}
    description = htcondor.Submit(commands | {"should_transfer_files": "YES"})
    result = schedd.submit(description, spool=True)
    cluster = result.cluster()
    tell("to be spooled", lambda: str(jobs(cluster, "JobStatus", "HoldReasonCode", "HoldReason")))
    schedd.spool(list(description.jobs(clusterid=cluster)) if is_v1 else result)
    Path("data").unlink()
    schedd.reschedule()
    until(lambda: jobs(cluster, "JobStatus")[0]["jobstatus"] == 4)
    tell("before it is retrieved", lambda: [Path(name).exists() for name in ("copy", "out")])
    schedd.retrieve(f"ClusterId == {cluster}")
    tell("retrieved", lambda: [Path("copy").read_text(), Path("out").read_text(), str(jobs(cluster, "JobStatus"))])


def daemons():
    tell("slots", lambda: {type(ad["Cpus"]) for ad in collector.query(htcondor.AdTypes.Startd, projection=["Cpus"])})
    tell(
        "schedds", lambda: [{"Name", "MyAddress"} <= set(ad) for ad in collector.locateAll(htcondor.DaemonTypes.Schedd)]
    )
    tell("no such schedd", lambda: collector.locate(htcondor.DaemonTypes.Schedd, "nobody@localhost"))
    tell("no such slot", lambda: collector.query(htcondor.AdTypes.Startd, "Cpus < 0"))


try:
    submits()
    queries(clusters[0])
    changes(clusters[0])
    if is_v1:
        transactions()
    spools()
    daemons()
finally:
    schedd.act(Action.Remove, mine)
