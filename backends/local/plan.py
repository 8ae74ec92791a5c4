"""All that a starter knows of a job, or of one node of a parallel job."""

from typing import NamedTuple


class Plan(NamedTuple):
    """It holds plain values only, since it travels by marshal."""

    sandbox: str
    directory: str  # where it runs
    inputs: list[tuple[str, str, int, bool]]  # name, source, mode, is a folder
    texts: list[tuple[str, bytes, int]]  # name, content, mode
    program: str
    arguments: tuple[str, ...]
    environment: dict[str, str]
    stdin: str
    stdout: str
    stderr: str
    staying: tuple[str, ...] | None  # names that never count as new files; None if the outputs are listed
    memory: int  # these two limits are for the whole job, and 0 for none
    wall_time: int
    kill_signal: int
    grace: float

    umask: int | None = None
    limits: tuple[tuple[str, int], ...] = ()  # soft ones, by resource
    long_tmp: tuple[str, ...] = ()  # the variables that name the sandbox, and need a shorter name for it
    appends: bool = False  # to its streams' files
    shell_fallback: bool = False  # a program of no known format is a shell script
    warning: tuple[int, int] | None = None  # a signal, and how long before `wall_time` it is sent
    keeps_orphans: bool = True  # else what detaches itself outlives the job

    parallel: bool = False
    linger: float | None = None  # how long other nodes may outlive node 0; None is for as long as they like

    checkpoint: str = ""  # the file that holds it; empty for a job that makes none
    checkpoint_code: int | None = None
    saves_on_stop: bool = False
    checkpoint_names: tuple[str, ...] | None = None  # None means the new files
    needs_all_names: bool = False
    kept_streams: tuple[tuple[str, str], ...] = ()  # name in the checkpoint, path
    appends_on_resume: bool = False
    keeper: tuple[str, ...] = ()  # the command that DMTCP's program is given to
    keeper_grace: float = 0
