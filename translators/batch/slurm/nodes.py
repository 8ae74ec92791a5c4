"""How a parallel job starts at Slurm: through nodes.sh, with the stand-ins for HTCondor's helpers on its PATH."""

from pathlib import Path

from translators import runner
from translators.batch.script import Launch
from translators.job import Job
from translators.runner import parallel

_SCRIPT = f"{runner.FOLDER}/nodes.sh"
_LIBEXEC = f"{runner.FOLDER}/libexec"
_HELPERS = ("condor_chirp", "condor_config_val", "condor_q", "get_orted_cmd.sh", "orted_launcher.sh", "rsh_agent")
_FRAMEWORKS = (f"{project}_MCA_{name}" for project in ("OMPI", "PRTE") for name in ("ras", "plm", "ess"))
_WITHOUT_SLURM = dict.fromkeys(_FRAMEWORKS, "^slurm") | parallel.OPEN_MPI_5
# openmpiscript names the nodes 0, 1, ..., which mpirun refuses once it has found the allocation. Other jobs count on
# its finding that, so Slurm is hidden only from a job that brings such a script.
_SET_UP = f"""gg_tools=$gg_sandbox/{_LIBEXEC}; chmod u+x "$gg_tools"/*
    if find -H "$gg_program" ${{gg_original:+"$gg_original"}} "$gg_sandbox" -maxdepth 1 -type f -size -128 \\
        -exec grep -l get_orted_cmd {{}} + 2>/dev/null | grep -q .; then
        export {" ".join(f"{name}={value}" for name, value in _WITHOUT_SLURM.items())}
        export _CONDOR_LIBEXEC="$gg_tools" # the script may put a node's own condor_config_val before ours
    fi"""


def launch(job: Job) -> Launch:
    helpers = tuple(
        runner.script(f"{_LIBEXEC}/{name}", Path(runner.__file__).with_name("libexec")) for name in _HELPERS
    )
    if job.nodes == 1:
        return Launch(documents=helpers, setup=_SET_UP)
    linger = "all" if parallel.waits_for_all(job) else parallel.LINGER
    command = f"exec /bin/sh {_SCRIPT} {job.nodes} {linger} {runner.grace_of(job)}"
    return Launch(command, (runner.script(_SCRIPT, Path(__file__).parent), *helpers), setup=_SET_UP)
