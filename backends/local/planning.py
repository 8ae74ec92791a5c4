"""From a job to what a starter needs: where it runs, with which files, streams and variables."""

import filecmp
import functools
import os
import pwd
import signal
import sys
from collections.abc import Iterator
from shlex import quote

from backends.local import layout, libexec_folder, tools
from backends.local.machine import DEFAULT_PATH, Machine
from backends.local.plan import Plan
from backends.staging.checkpoints import kept_path
from backends.staging.files import local_path
from translators import runner
from translators.ad import Value
from translators.batch.slurm import scontrol
from translators.classad import own_attributes
from translators.classad.jobad import is_dag, is_script, warning_signal
from translators.classad.universes import LOCAL_UNIVERSES
from translators.job import SCRATCH, Job
from translators.local import runs_in_place
from translators.runner import checkpoints, credentials, parallel, sharing, standard, surroundings
from translators.runner.surroundings import JOB_AD, MACHINE_AD
from translators.translation import Manifest


def plans_for(job: Job, manifest: Manifest, sandbox: str, machine: Machine, gpus: tuple[str, ...]) -> list[Plan]:
    """Make a Plan for each node. `gpus` are those of the whole job."""
    if parallel.is_parallel(job):
        return list(_node_plans(job, manifest, sandbox, machine, gpus))
    if rules := checkpoints.rules_of(job):
        # The starter reads the checkpoint where it is kept.
        manifest = Manifest(tuple(file for file in manifest.files if file.name != checkpoints.RESUMED))
        return [_with_checkpoints(_plan(job, manifest, sandbox, machine, gpus), job, rules)]
    return [_plan(job, manifest, sandbox, machine, gpus)]


def marks_of(sandbox: str) -> tuple[str, ...]:
    """Entries in the environment of this job's processes, and of no others. The second is for all nodes."""
    return f"_CONDOR_JOB_AD={sandbox}/{JOB_AD}", f"_CONDOR_REMOTE_SPOOL_DIR={layout.spool(sandbox)}"


def _node_plans(job: Job, manifest: Manifest, sandbox: str, machine: Machine, gpus: tuple[str, ...]) -> Iterator[Plan]:
    common, own = parallel.split_files(manifest)
    for node in range(job.nodes):
        files = Manifest((*common, *own.get(node, ())))
        its_gpus = gpus[node * job.gpus : (node + 1) * job.gpus]
        plan = _plan(parallel.on_node(job, node), files, layout.node_sandbox(sandbox, node), machine, its_gpus)
        variables = {
            "PATH": f"{libexec_folder()}:{plan.environment['PATH']}",
            "_CONDOR_PROCNO": str(node),
            "_CONDOR_NPROCS": str(job.nodes),
            "_CONDOR_REMOTE_SPOOL_DIR": layout.spool(sandbox),
        }
        yield plan._replace(
            environment=parallel.OPEN_MPI_5 | parallel.ON_ONE_HOST | plan.environment | variables,
            memory=plan.memory * job.nodes,  # mpirun makes all ranks on one machine node 0's children
            parallel=True,
            linger=None if parallel.waits_for_all(job) else parallel.LINGER,
        )


def _with_checkpoints(plan: Plan, job: Job, rules: checkpoints.Rules) -> Plan:
    captured = {runner.STDOUT: plan.sandbox + layout.STDOUT, runner.STDERR: plan.sandbox + layout.STDERR}
    streams = tuple((name, path) for name, path in captured.items() if path in (plan.stdout, plan.stderr))
    archive = kept_path(job) or plan.sandbox + layout.CHECKPOINT
    return plan._replace(
        checkpoint=archive,
        keeper=_keeper(job, plan.sandbox, archive),
        keeper_grace=runner.grace_of(job, standard.GRACE),
        checkpoint_code=rules.exit_code,
        saves_on_stop=rules.on_eviction,
        checkpoint_names=() if runs_in_place(job) else rules.names,
        needs_all_names=rules.needs_all,
        kept_streams=streams if rules.keeps_streams else (),
        appends_on_resume=rules.keeps_streams,
    )


def _keeper(job: Job, sandbox: str, archive: str) -> tuple[str, ...]:
    """The keeper's command. Empty without DMTCP, unless it must report a setting or checkpoint that it can't use."""
    if not standard.applies(job):
        return ()
    launcher = tools.find(job, standard.LAUNCHER)
    if not launcher and not job.dmtcp and not os.path.exists(archive):
        return ()
    settings = standard.settings(job, os.path.dirname(launcher) or job.dmtcp, runner.staying_files(job))
    library = os.path.dirname(runner.__file__)
    return sys.executable, *standard.BOOT, library, settings, sandbox, sandbox + layout.RECORD, archive, ""


def _plan(job: Job, manifest: Manifest, sandbox: str, machine: Machine, gpus: tuple[str, ...]) -> Plan:
    in_place = runs_in_place(job)
    files = manifest.files
    program, stdin = job.executable, os.devnull
    if job.transfer_executable:
        program = f"{sandbox}/{runner.executable_name(job)}"
    if job.stdin:
        stdin = f"{sandbox}/{runner.stdin_name(job, manifest)}"
    if in_place:
        program = (job.transfer_executable and _unchanged_original(job)) or program
        stdin = (job.stdin and local_path(job.path(job.stdin))) or stdin
        private = (credentials.FOLDER, *credentials.files_of(job))
        files = tuple(file for file in files if f"{sandbox}/{file.name}" in (program, stdin) or file.name in private)
    stdout = _stream(job, job.stdout, sandbox + layout.STDOUT)
    stderr = stdout if runner.joins_streams(job) else _stream(job, job.stderr, sandbox + layout.STDERR)
    directory = sharing.directory_of(job) if in_place else sandbox
    environment = _environment(job, manifest, sandbox, directory, machine, gpus)
    texts = [
        (JOB_AD, os.fsencode(surroundings.job_ad(job)), 0o600),
        (MACHINE_AD, _slot_ad(machine, tuple(surroundings.slot_of(job).items()), gpus), 0o600),
    ]
    if stand_in := scontrol.text_for(job, quote(stdout), quote(stderr), quote(sandbox + layout.RECORD)):
        texts.append((scontrol.NAME, os.fsencode(stand_in), 0o700))
        environment["PATH"] = f"{sandbox}/{scontrol.FOLDER}:{environment['PATH']}"
    is_long, warning = len(os.fsencode(sandbox)) > surroundings.MAX_TMPDIR, warning_signal(job)
    inputs = [(file.name, file.source, file.mode, file.is_folder) for file in files]
    if stdin == f"{sandbox}/{runner.STDIN}":
        inputs.insert(0, (runner.FOLDER, "", 0o700, True))
    return Plan(
        sandbox=sandbox,
        directory=directory,
        inputs=inputs,
        texts=texts,
        program=program,
        arguments=tuple(word.replace(SCRATCH, sandbox) for word in job.arguments),
        environment=environment,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        staying=runner.staying_files(job) if job.outputs is None and not in_place else None,
        memory=job.memory or 0,
        wall_time=job.wall_time or 0,
        kill_signal=_signal(
            (job.universe in LOCAL_UNIVERSES and job.ad.value("RemoveKillSig")) or job.ad.value("KillSig")
        ),
        grace=runner.grace_of(job),
        umask=surroundings.umask_of(job),
        limits=tuple((surroundings.inherited_limits(job) | surroundings.own_limits(job)).items()),
        long_tmp=tuple(name for name in runner.SCRATCH_VARIABLES[1:] if is_long and environment.get(name) == sandbox),
        appends=bool(job.ad.value(own_attributes.APPENDS)),
        shell_fallback=bool(job.ad.value(own_attributes.SHELL_FALLBACK)),
        warning=warning and (_signal(warning[0]), warning[1]),
        keeps_orphans=not is_dag(job.ad),  # its scripts, and an agent that it starts, go on without it
    )


def _unchanged_original(job: Job) -> str:
    """Scripts that run in place often find their neighbours through $0, so the original is preferred to its copy."""
    path = local_path(job.path(job.executable))
    if not path or not os.access(path, os.X_OK):
        return ""
    try:
        return path if filecmp.cmp(path, job.executable_copy or path) else ""
    except OSError:
        return ""


def _stream(job: Job, name: str, captured: str) -> str:
    return (own_file(job, name) or captured) if name else os.devnull


def own_file(job: Job, stream: str) -> str:
    """The file that `stdout` or `stderr`, passed as `stream`, is written straight to; empty if it is captured."""
    is_direct = runs_in_place(job) or stream in sharing.streamed(job)
    return local_path(job.stream_destination(stream)) if is_direct else ""


def _environment(
    job: Job, manifest: Manifest, sandbox: str, directory: str, machine: Machine, gpus: tuple[str, ...]
) -> dict[str, str]:
    as_condor = {
        **dict.fromkeys(runner.SCRATCH_VARIABLES, sandbox),
        "BATCH_SYSTEM": "HTCondor",
        "_CONDOR_SLOT": "slot1",
    }
    variables = {
        "PATH": DEFAULT_PATH,
        "HOME": sandbox,
        **_account(),
        **({"TMPDIR": "/tmp", "_CONDOR_SCRATCH_DIR": sandbox} if is_script(job) else as_condor),
        "_CONDOR_JOB_IWD": directory,
        "_CONDOR_MACHINE_AD": f"{sandbox}/{MACHINE_AD}",
        **runner.stand_in_variables(job),
        **{name: value.replace(SCRATCH, sandbox) for name, value in runner.variables_of(job, manifest).items()},
        "_CONDOR_JOB_AD": f"{sandbox}/{JOB_AD}",
    }
    chose_gpus = "CUDA_VISIBLE_DEVICES" in job.environment and "CUDA_VISIBLE_DEVICES" not in job.inherited
    if gpus or (machine.gpus and not chose_gpus):
        variables["CUDA_VISIBLE_DEVICES"] = variables["_CONDOR_AssignedGPUs"] = ",".join(gpus)
    return variables


@functools.cache
def _account() -> dict[str, str]:
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:  # as in many containers
        return {}
    return {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}


def _signal(value: Value) -> int:
    name = str(value).upper()
    if name.isdecimal() and int(name) in signal.valid_signals():
        return int(name)
    return signal.Signals.__members__.get("SIG" + name.removeprefix("SIG"), signal.SIGTERM).value


@functools.lru_cache(maxsize=64)
def _slot_ad(machine: Machine, size: tuple[tuple[str, Value], ...], gpus: tuple[str, ...]) -> bytes:
    slot = dict(size) | ({"AssignedGPUs": ",".join(gpus)} if gpus else {})
    return os.fsencode(surroundings.ad_text(machine.ad | machine.attributes | slot))
