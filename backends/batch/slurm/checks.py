"""The steps of `gridgate sites check` for a Slurm site."""

from collections.abc import Iterator

from backends.base import CheckStep, SiteError
from backends.batch.slurm.commands import Commands
from backends.batch.slurm.scheduler import Scheduler
from backends.batch.slurm.workdir import Workdir
from translators.translation import Translation

_LATER = "Try again later, or ask the site whether Slurm is up."


def check_site(scheduler: Scheduler, workdir: Workdir, path: str, partitions: str) -> Iterator[CheckStep]:
    try:
        for step in scheduler.check():
            yield step
            if not step.passed:
                return
        kinds = scheduler.node_kinds()
    except SiteError as error:
        yield CheckStep("slurm", False, str(error), _LATER)
        return
    yield CheckStep("slurm", True, "the controller answers")

    try:
        workdir.make()
    except SiteError as error:
        yield CheckStep("workdir", False, str(error), "Set `workdir` to a folder with room that you can write in.")
        return
    yield CheckStep("workdir", True, f"{path} is writable")

    known = {kind.partition: kind.is_up for kind in kinds}
    usable = ", ".join(name for name, is_up in known.items() if is_up)
    cure = f"Set `queue` to one of: {usable}." if usable else "Ask the site for a partition that you may use."
    if bad := next((name for name in partitions.split(",") if name and not known.get(name)), None):
        yield CheckStep("queues", False, f"the partition {bad} {'is not up' if bad in known else 'is unknown'}", cure)
    else:
        yield CheckStep("queues", bool(usable), usable or "no partition is up", "" if usable else cure)


def check_extra_args(commands: Commands, plain_job: Translation) -> CheckStep:
    try:
        refusal = commands.rehearse(plain_job)
    except SiteError as error:
        return CheckStep("options", False, str(error), _LATER)
    if refusal:
        cure = "Correct the site's `extra_args`, unless your jobs themselves ask for what Slurm misses."
        return CheckStep("options", False, f"sbatch refuses a plain job: {refusal}", cure)
    return CheckStep("options", True, "sbatch takes `extra_args`")
