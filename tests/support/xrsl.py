"""Jobs and their xRSL, for tests of the ARC languages."""

import json

from translators.arc import reader, writer
from translators.arc.facts import ArcFacts
from translators.classad.jobad import job_from_ad
from translators.job import Command, Job
from translators.reading import ReadContext
from translators.translation import Manifest, Order

TOKEN = "0123456789abcdef01234567"

_PARSE = """
import arc, json, sys

def values(job):
    app, res, slots = job.Application, job.Resources, job.Resources.SlotRequirement
    return dict(
        executable=app.Executable.Path, arguments=list(app.Executable.Argument), name=job.Identification.JobName,
        streams=[app.Input, app.Output, app.Error], environment=dict(list(app.Environment)), priority=app.Priority,
        inputs={f.Name: f.FileSize if f.FileSize >= 0 else f.Sources[0].str() for f in job.DataStaging.InputFiles},
        programs=[f.Name for f in job.DataStaging.InputFiles if f.IsExecutable],
        outputs={f.Name: [target.str() for target in f.Targets] for f in job.DataStaging.OutputFiles},
        slots=[slots.NumberOfSlots, slots.SlotsPerHost], memory=res.IndividualPhysicalMemory.max, queue=res.QueueName,
        disk=res.DiskSpaceRequirement.DiskSpace.max, wall=res.TotalWallTime.range.max, cpu=res.TotalCPUTime.range.max,
        rtes=[[rte(), *rte.getOptions()] for rte in res.RunTimeEnvironment.getSoftwareList()],
        mail=[[mail.Email, *mail.States] for mail in app.Notification], lifetime=res.SessionLifeTime.GetPeriod(),
    )

results = []
for text, dialect in json.load(sys.stdin):
    jobs = arc.JobDescriptionList()
    parsed = arc.JobDescription.Parse(text, jobs, "", dialect)
    assert parsed, (parsed.str(), text)
    results += [values(job) for job in jobs]
json.dump(results, sys.stdout)
"""


def job_with(commands="", **fields):
    """`commands` are the names on the job file's lines, from line 1."""
    lines = tuple(Command(name, "", "job.sub", line, (name,)) for line, name in enumerate(commands.split(), 1))
    return Job(**{"executable": "/jobs/run.sh", "iwd": "/jobs", "outputs": (), "commands": lines} | fields)


def written(job, token="", language=writer, files=(), **facts):
    return language.write([Order(job, Manifest(tuple(files)), token)], ArcFacts(**facts))[0]


def text_of(translation):
    return translation.documents[0].text


def fates_of(translation):
    return {fate.command: fate for fate in translation.fates}


def read_all(text, **context):
    return [job_from_ad(*found) for found in reader.read(text, ReadContext(file="job.xrsl", cwd="/jobs", **context))]


def read_one(text, **context):
    (job,) = read_all(text, **context)
    return job


def parsed_by_arc(sites, texts):
    """What ARC's own parser finds in each (text, dialect). The user-side dialect is the empty one."""
    return json.loads(
        sites.run("python3", "-c", _PARSE, input=json.dumps(texts), cwd=sites.env["SITES_SCRATCH"]).stdout
    )
