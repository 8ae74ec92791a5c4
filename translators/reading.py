"""What a reader of job files may know of the world."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

MAX_JOBS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class ReadContext:
    file: str  # the name that messages and fates give
    cwd: str  # absolute
    cluster: int = 1
    environ: Mapping[str, str] = field(default_factory=dict)
    now: int = 0
    warn: Callable[[str], None] = lambda message: None
    read_files: bool = True  # False: open and list nothing, as for text that someone else sent
    run_command: Callable[[str], str] | None = None  # None: a command named in a file is never run
    max_jobs: int = MAX_JOBS
