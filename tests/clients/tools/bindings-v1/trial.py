import getpass
import time
from pathlib import Path

try:
    import classad
    import htcondor
except ImportError:
    import classad2 as classad
    import htcondor2 as htcondor

schedd = htcondor.Schedd()


def until(wanted, look):
    for _ in range(120):
        if (seen := look()) == wanted:
            return
        time.sleep(0.5)
    raise AssertionError(f"{seen} is not {wanted}")


description = htcondor.Submit(
    {
        "executable": "/bin/echo",
        "arguments": "$(word) $(n)",
        "output": "$(ProcId).out",
        "log": "job.log",
        "request_memory": "64MB",
        "request_disk": "1MB",
        "hold": "true",
        "+Colour": classad.quote("red"),
    }
)
items = [{"word": "a, b", "n": "1"}, {"word": "c", "n": "2"}, {"word": "d", "n": "3"}]
result = schedd.submit(description, itemdata=iter(items))
cluster = result.cluster()
mine = f"ClusterId == {cluster}"
assert (result.first_proc(), result.num_procs(), result.clusterad()["Colour"]) == (0, 3, "red")

ads = schedd.query(constraint=mine, projection=["ProcId", "JobStatus", "Owner"])
assert sorted((ad["ProcId"], ad["JobStatus"], ad["Owner"]) for ad in ads) == [
    (n, 5, getpass.getuser()) for n in range(3)
]
assert len(schedd.query(classad.ExprTree(mine), limit=1)) == 1
schedd.edit(f"{mine} && ProcId == 1", "Colour", classad.quote("blue"))
assert sorted(ad["Colour"] for ad in schedd.query(mine, ["Colour"])) == ["blue", "red", "red"]
assert schedd.act(htcondor.JobAction.Remove, [f"{cluster}.2"])["TotalSuccess"] == 1
assert schedd.act(htcondor.JobAction.Release, f"{mine} && ProcId < 2")["TotalSuccess"] == 2

kinds, ended = htcondor.JobEventType, {}
for event in htcondor.JobEventLog("job.log").events(stop_after=60):
    if event.type in (kinds.JOB_TERMINATED, kinds.JOB_ABORTED):
        ended[event.proc] = event.get("ReturnValue")
    if len(ended) == 3:
        break
assert ended == {0: 0, 1: 0, 2: None}, ended
until(
    [(0, 4), (1, 4), (2, 3)],
    lambda: sorted((ad["ProcId"], ad["JobStatus"]) for ad in schedd.history(mine, ["ProcId", "JobStatus"], match=3)),
)
assert [Path(f"{n}.out").read_text() for n in (0, 1)] == ["a, b 1\n", "c 2\n"]

collector = htcondor.Collector()
assert sum(ad["Cpus"] for ad in collector.query(htcondor.AdTypes.Startd, projection=["Name", "Cpus"])) > 0
assert htcondor.Schedd(collector.locate(htcondor.DaemonTypes.Schedd)).query(mine) == []
assert [ad["Name"] for ad in collector.locateAll(htcondor.DaemonTypes.Schedd)]
assert htcondor.param["COLLECTOR_HOST"]
print("right")
