"""What the gateway knows about the built-in pool without loading its backend."""

from backends.base import SiteKind
from backends.local import libexec_folder
from translators.job import Job


def _check_tools(job: Job) -> None:
    from backends.local import tools

    tools.check(job)


def _find_tool(job: Job, tool: str) -> str:
    from backends.local import tools

    return tools.find(job, tool)


LOCAL_POOL = SiteKind(
    spellings=("local",),
    target="local",
    settings={"cpus": int, "memory": int, "gpus": (int, list)},
    max_jobs=10_000,  # the pool's size is the real limit
    min_poll=0,
    shares_files=lambda site: True,
    shared_paths=lambda site: ("/",),
    gives_shell=True,
    matches_requirements=True,
    gateway_allots_slots=True,
    check_tools=_check_tools,
    find_tool=_find_tool,
    libexec=libexec_folder(),
)
