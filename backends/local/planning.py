"""From a job to what a starter needs: where it runs, with which files, streams and variables."""

import functools
import itertools
import os
import pwd
import signal
from collections.abc import Iterator

from backends.local import layout, libexec_folder
from backends.local.machine import DEFAULT_PATH, Machine
from backends.local.plan import Plan
from backends.staging.checkpoints import kept_path
from backends.staging.files import local_path
from translators import runner
from translators.ad import Ad, Value
from translators.classad import classads, own_attributes
from translators.classad.words import split_words, to_variables
from translators.job import MIB, Job, divide_up
from translators.local import runs_in_place
from translators.runner import checkpoints, parallel
from translators.translation import Manifest

_JOB_AD = ".job.ad"
_MACHINE_AD = ".machine.ad"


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
    return f"_CONDOR_JOB_AD={sandbox}/{_JOB_AD}", f"_CONDOR_REMOTE_SPOOL_DIR={layout.spool(sandbox)}"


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
            environment=plan.environment | variables,
            memory=plan.memory * job.nodes,  # mpirun makes all ranks on one machine node 0's children
            parallel=True,
            linger=None if parallel.waits_for_all(job) else parallel.LINGER,
        )


def _with_checkpoints(plan: Plan, job: Job, rules: checkpoints.Rules) -> Plan:
    captured = {runner.STDOUT: plan.sandbox + layout.STDOUT, runner.STDERR: plan.sandbox + layout.STDERR}
    streams = tuple((name, path) for name, path in captured.items() if path in (plan.stdout, plan.stderr))
    return plan._replace(
        checkpoint=kept_path(job) or plan.sandbox + layout.CHECKPOINT,
        checkpoint_code=rules.exit_code,
        saves_on_stop=rules.on_eviction,
        checkpoint_names=() if runs_in_place(job) else rules.names,
        needs_all_names=rules.needs_all,
        kept_streams=streams if rules.keeps_streams else (),
        appends_on_resume=rules.keeps_streams,
    )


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
        files = tuple(file for file in files if f"{sandbox}/{file.name}" in (program, stdin))
    stdout = _stream(job, job.stdout, sandbox + layout.STDOUT)
    directory = job.iwd if in_place else sandbox
    staying = (runner.executable_name(job) if job.transfer_executable else "", *runner.SITE_FILES)
    inputs = [(file.name, file.source, file.mode, file.is_folder) for file in files]
    if stdin == f"{sandbox}/{runner.STDIN}":
        inputs.insert(0, (runner.FOLDER, "", 0o700, True))
    return Plan(
        sandbox=sandbox,
        directory=directory,
        inputs=inputs,
        texts=[(_JOB_AD, _job_ad(job)), (_MACHINE_AD, _slot_ad(machine, job.cpus, job.memory, gpus))],
        program=program,
        arguments=job.arguments,
        environment=_environment(job, sandbox, directory, machine, gpus),
        stdin=stdin,
        stdout=stdout,
        stderr=stdout if runner.joins_streams(job) else _stream(job, job.stderr, sandbox + layout.STDERR),
        staying=staying if job.outputs is None and not in_place else None,
        memory=job.memory or 0,
        wall_time=job.wall_time or 0,
        kill_signal=_kill_signal(job.ad.value("KillSig")),
        grace=runner.grace_of(job),
    )


def _unchanged_original(job: Job) -> str:
    """Scripts that run in place often find their neighbours through $0, so the original is preferred to its copy."""
    path = local_path(job.path(job.executable))
    if not path or not os.access(path, os.X_OK):
        return ""
    try:
        original, copy = os.stat(path), os.stat(job.executable_copy or path)
    except OSError:
        return ""
    return path if (original.st_size, original.st_mtime_ns) == (copy.st_size, copy.st_mtime_ns) else ""


def _stream(job: Job, name: str, captured: str) -> str:
    if not name:
        return os.devnull
    return (runs_in_place(job) and local_path(job.stream_destination(name))) or captured


def _environment(job: Job, sandbox: str, directory: str, machine: Machine, gpus: tuple[str, ...]) -> dict[str, str]:
    variables = {
        "PATH": DEFAULT_PATH,
        "HOME": sandbox,
        **_account(),
        **dict.fromkeys(runner.SCRATCH_VARIABLES, sandbox),
        "BATCH_SYSTEM": "HTCondor",
        "_CONDOR_SLOT": "slot1",
        "_CONDOR_JOB_IWD": directory,
        "_CONDOR_MACHINE_AD": f"{sandbox}/{_MACHINE_AD}",
        **to_variables(split_words(job.ad.text(own_attributes.LOCAL_ENVIRONMENT))),
        **runner.variables_of(job),
        "_CONDOR_JOB_AD": f"{sandbox}/{_JOB_AD}",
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


def _kill_signal(value: Value) -> int:
    name = str(value).upper()
    if name.isdecimal() and int(name) in signal.valid_signals():
        return int(name)
    return signal.Signals.__members__.get("SIG" + name.removeprefix("SIG"), signal.SIGTERM).value


def _job_ad(job: Job) -> bytes:
    return _ad_text(job.ad or Ad({"ClusterId": job.cluster, "ProcId": job.proc}))


@functools.lru_cache(maxsize=64)
def _slot_ad(machine: Machine, cpus: int, memory: int | None, gpus: tuple[str, ...]) -> bytes:
    """As in HTCondor, the job sees the size of its own slot."""
    slot: dict[str, Value] = {"Cpus": cpus, "GPUs": len(gpus)}
    if memory:
        slot["Memory"] = divide_up(memory, MIB)
    if gpus:
        slot["AssignedGPUs"] = ",".join(gpus)
    return _ad_text(machine.ad | machine.attributes | slot)


def _ad_text(ad: Ad) -> bytes:
    return "".join(itertools.starmap(_ad_line, ad.pairs())).encode(errors="surrogateescape")


@functools.lru_cache(maxsize=512, typed=True)  # most lines are the same for a whole cluster
def _ad_line(name: str, value: Value) -> str:
    return f"{name} = {classads.unparse_old(value)}\n"
