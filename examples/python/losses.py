"""Before moving a job to another system, see its text there and what it would lose. Nothing is submitted."""

from gateway import Gateway

commands = {"executable": "train.sh", "request_cpus": 3, "request_memory": "1000MB", "request_gpus": 1}
gate = Gateway()

print(gate.translate(commands=commands, to="slurm").jobs[0].text)

for job in gate.audit(commands=commands).jobs:
    for fate in job.fates:
        if fate.fate in ("approximate", "dropped"):
            print(f"{job.target}: {fate.command} is {fate.fate}: {fate.reason}")
