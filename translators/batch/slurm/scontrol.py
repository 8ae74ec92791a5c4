"""The stand-in for scontrol, by which a script finds its own file, and requeues itself in the built-in pool."""

from pathlib import Path
from shlex import quote

from translators import runner
from translators.classad import own_attributes
from translators.job import Job, divide_up

FOLDER = f"{runner.FOLDER}/bin"
NAME = f"{FOLDER}/scontrol"


def text_for(job: Job, output: str, error: str, record: str = "", task: str = "") -> str:
    """Empty for a job that does not call it. The arguments are shell words.

    `record` is given where there is no Slurm; else `task` is the job's id in an array.
    """
    if not job.ad.value(own_attributes.USES_SCONTROL):
        return ""
    facts = {
        "script": quote(job.ad.text(own_attributes.SCRIPT)),
        "name": quote(job.name),
        "folder": quote(job.iwd),
        "output": output,
        "error": error,
        "limit": _time_limit(job.wall_time),
        "record": record,
        "task": task,
        "may_requeue": "" if job.ad.value(own_attributes.NO_REQUEUE) else "yes",
    }
    body = runner.script("scontrol.sh", Path(__file__).parent).text
    return "#!/bin/sh\n" + "".join(f"gg_{name}={word}\n" for name, word in facts.items()) + body


def _time_limit(seconds: int | None) -> str:
    if not seconds:
        return "UNLIMITED"
    days, minutes = divmod(divide_up(seconds, 60), 1440)
    return f"{days}-" * bool(days) + f"{minutes // 60:02}:{minutes % 60:02}:00"
