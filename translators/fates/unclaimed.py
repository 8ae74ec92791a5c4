"""The fate of commands that no writer says in its own language: the gateway does them, or nobody does."""

import re

from translators import profiles
from translators.classad import classads, cron, own_attributes
from translators.classad.declared import GPU_COMMANDS
from translators.classad.jobad import BATCH_SYSTEMS, script_system
from translators.classad.known import lookup
from translators.classad.likeness import reachable
from translators.classad.standard import reads_usage
from translators.fates import rewritten
from translators.job import FateKind, Job
from translators.translation import Order


def _table(groups: dict[str, str]) -> dict[str, str]:
    return {command: text for commands, text in groups.items() for command in commands.split()}


SINGLETON = "the gateway starts the job once its earlier jobs of that name have left the queue"

_SEND_IT = "only the gateway does this; send the job with `gridgate submit`"
_STRUCTURE = {
    "queue": "it says which jobs there are",
    "universe": "it says what kind of job this is",
    "grid_resource": "it says where the job goes",
    "shell": "it becomes the executable /bin/sh and its arguments",
}
_BY_GATEWAY = _table(
    {
        "log dagman_log": "the gateway writes the user log",
        "submit_event_notes submit_event_user_notes dag_node_name dagman_job_id jobset batch_id description": (
            "the gateway keeps it in the job's ad"
        ),
        "hold": "the gateway keeps the job until it is released",
        "max_materialize": "the gateway has at most so many of these jobs under way",
        "priority": "the gateway starts your jobs in this order",
        "batch_name": "the gateway shows it in `q` and `history`",
        "initialdir": "the gateway takes the job's paths from there",
        "max_retries retry_until success_exit_code": "the gateway runs a failed job again",
        "on_exit_remove on_exit_hold on_exit_hold_reason on_exit_hold_subcode": "the gateway applies it at exit",
        "periodic_hold periodic_hold_reason periodic_hold_subcode periodic_release periodic_remove": (
            "the gateway evaluates it as time passes"
        ),
        "retry_request_memory retry_request_memory_increase retry_request_memory_max": (
            "the gateway runs a job that ran out of memory again with more"
        ),
        "allowed_job_duration allowed_execute_duration": "the gateway holds a job that runs longer",
        "max_transfer_input_mb max_transfer_output_mb": "the gateway holds a job whose files are larger",
        "leave_in_queue": "the gateway keeps a completed job in the queue while it is true, or until `rm`",
        "concurrency_limits concurrency_limits_expr": "the gateway keeps to the config's [concurrency_limits]",
        "noop_job noop_job_exit_code noop_job_exit_signal": "the gateway completes the job without running it",
        "copy_to_spool": "the executable is always copied at submit",
        "aws_region aws_access_key_id_file aws_secret_access_key_file": "the gateway signs its s3:// transfers so",
    }
)
_TIMED = (*cron.COMMANDS, "deferral_time", "deferral_window", "deferral_prep_time")
_PARTS = {  # of qsub's options, those that other targets keep in part, with what they lose
    "-pe": "a range of slots, so the job gets the least",
    "-m": "this choice of mail events, so the job gets the nearest",
    **dict.fromkeys(("-l select", "-l nodes"), "unlike chunks, and resources other than CPUs, memory and GPUs"),
}
_EVALUATED = ("request_cpus", "request_memory", "request_disk", "request_gpus", "batch_runtime", "deferral_time")
_PERIODIC = {"periodic_hold": "PeriodicHold", "periodic_remove": "PeriodicRemove"}
# How a target's figures lag while a job runs. Where they are fresh, it is empty.
_LAG = {
    **dict.fromkeys(("local", *BATCH_SYSTEMS), ""),
    **dict.fromkeys(("xrsl", "adl"), "where the CE's nodes work on their own disks, use is known only once a run ends"),
    "condor": "a pool tells of a running job's use only about every five minutes",
}
_LOGIN = _table(
    {
        "x509userproxy use_x509userproxy": "proxy",
        "scitokens_file use_scitokens": "token",
    }
)
_LOGS_IN_WITH_THEM = ("xrsl", "adl", "condor")
# These tune HTCondor's own daemons. The job and its results are the same without them.
_NOT_NEEDED = _table(
    {
        "keep_claim_idle": "there are no claims to keep",
        "image_size disk_usage": "it is only a first guess; request_memory and request_disk say what the job needs",
        "skip_filechecks": "it concerns only the checks at submit",
        "job_lease_duration": "a job goes on while the gateway is away",
        "max_idle": "the gateway keeps the backlog, and feeds a site up to its max_jobs",
        "delegate_job_gsi_credentials_lifetime": "a delegated proxy lasts as long as its original",
    }
)
_INSTEAD = _table(
    {
        "request_cpus request_memory request_disk request_gpus": "choose a queue whose nodes have enough",
        "requirements": "choose a site or queue whose nodes all meet it",
        "rank": "nothing ranks nodes there; choose a site or queue",
        "require_gpus gpus_minimum_capability gpus_maximum_capability gpus_minimum_memory gpus_minimum_runtime"
        " cuda_version": "nothing tells the GPUs there apart; declare them in the site's `attributes`",
        "batch_queue batch_project": "only a batch system has queues and projects; remove it for this target",
        "batch_runtime cpu_time": "use allowed_execute_duration",
        "batch_extra_submit_args": "only a batch system takes such options; use request_* commands",
        "arc_rte": "only ARC has runtime environments; load the software in the job's script",
        "arc_rsl arc_resources arc_application arc_data_staging": (
            "only an ARC CE reads it; use request_* commands and batch_runtime"
        ),
        "notification notify_user email_attributes": "no mail is sent; use `gridgate wait` or the user log",
        "stream_output stream_error": "at this target the stream is copied whole, when the job ends",
        "stream_input": "the file is copied whole, when the job starts",
        "docker_image docker_network_type docker_pull_policy docker_override_entrypoint container_image"
        " container_target_dir transfer_container": "the job has no image to apply it to; add container_image",
        "container_service_names container_is_common docker_send_credentials mount_under_scratch want_job_networking": (
            "only an HTCondor pool sets a container up this way; remove it, or start the image in the job's script"
        ),
        "jar_files java_vm_args": "only the java universe reads it; add `universe = java`",
        "checkpoint_exit_code transfer_checkpoint_files erase_output_and_error_on_restart": _SEND_IT,
        "want_checkpoint": _SEND_IT,
        "checkpoint_interval": "it needs `universe = standard` or `want_checkpoint = true`, and `gridgate submit`",
        "checkpoint_destination": "the gateway keeps checkpoints itself; remove it",
        "machine_count": "the job runs on one node; ask for its cores with request_cpus",
        "virtual_display": "no display is started; set it to true",
        "accounting_group project_name": "use batch_project to charge a project",
        "accounting_group_user": "the site charges the user who logs in; remove it",
        "nice_user": "use a negative priority",
        "next_job_start_delay": "jobs start as soon as they can; use max_materialize, or deferral_time",
        "kill_sig remove_kill_sig hold_kill_sig kill_sig_timeout job_max_vacate_time want_graceful_removal"
        " max_job_retirement_time": "a job is stopped with SIGTERM, then SIGKILL; trap SIGTERM in it",
        "core_size stack_size": "call ulimit in the job's script",
        "encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files": (
            "encryption is not chosen file by file; remove it"
        ),
        "encrypt_execute_directory": "the job's folder is not encrypted; encrypt files in the job",
        "transfer_plugins": "plug-ins are not run; use http(s) URLs, or fetch files in the job's script",
        "want_io_proxy": "only a parallel job in the built-in pool or at Slurm has condor_chirp; use output files",
        "log_xml": "the user log is plain text; use `gridgate history -json`",
        "job_ad_information_attrs ulog_execute_attrs submit_event_notes_attrs": (
            "the user log has no extra attributes; use `gridgate history`"
        ),
        "job_machine_attrs job_machine_attrs_history_length match_list_length": (
            "no history of machines is kept; use `gridgate audit JOB-ID`"
        ),
        "use_oauth_services send_credential": "no credential daemon runs; name the token in scitokens_file",
        "remote_initialdir": "the job runs in a sandbox; cd in its script",
        "load_profile run_as_owner primary_unix_group": "the site chooses the account; remove it",
        "periodic_vacate": "use periodic_hold with periodic_release",
        "starter_debug starter_log manifest manifest_dir": "no starter runs; list what you need in the job's script",
        "transfer_input transfer_output transfer_error": "streams always travel with the job; redirect in its script",
        "transfer_common_input public_input_files": "these files are not sent; list them in transfer_input_files",
        "skip_if_dataflow": "the job runs even if its outputs are up to date; check them in its script",
        "want_parallel_scheduling parallel_script_shadow parallel_script_starter": (
            "the executable starts once; start other processes from it"
        ),
        "should_transfer_files": "the job runs in a folder of its own there; list its files in transfer_input_files",
    }
)
_NOT_RUN = {
    "parallel": "the executable starts once; start the other nodes from it, or send the job with `gridgate submit`",
    "vm": "no virtual machine is started; use the vanilla universe",
}
_AS_HERE = {
    "+remote_jobuniverse": ("5",),
    "+remote_requirements": ("TRUE",),
    "+remote_shouldtransferfiles": ("YES", "IF_NEEDED"),
    "+remote_whentotransferoutput": ("ON_EXIT",),
}
# Attributes that sites have made up for what a command says.
_MEANT = _table(
    {
        "+maxruntime +requestruntime +jobflavour +maxwalltime +maxruntimehours +jobdurationcategory +gpujoblength": (
            "give the time limit in batch_runtime, in seconds"
        ),
        "+projectname +accountinggroup +acctgroup": "name the account in batch_project",
        "+remote_queue": "name the queue in batch_queue",
        "+maxmemory": "ask for memory with request_memory",
        "+xcount": "ask for cores with request_cpus",
    }
)
_TRUE_BY_DEFAULT = {"on_exit_remove", "transfer_executable", "transfer_input", "transfer_output", "transfer_error"}
_ZERO_ASKS = re.compile(r"core_size|.*_exit_code|deferral_time|max_job_retirement_time|job_max_vacate_time|retry_until")


def default_claim(command: str, order: Order, target: str) -> tuple[FateKind, str]:
    kind, reason = _claim(command, order, target)
    if kind is not FateKind.DROPPED:
        return kind, reason
    if rule := own_attributes.pairs(order.job.ad, own_attributes.READ_BY_RULES).get(command):
        return FateKind.EMULATED, f"{rule} reads it"
    if command in ("batch_queue", "batch_project") and _is_from_a_rule(command, order.job):
        return FateKind.EXACT, "only a batch system has queues and projects, so it is not needed here"
    if profile := profiles.that_understands(command):
        return kind, f'{reason}, or turn on the profile that reads it: profiles = ["{profile}"] in the config'
    return kind, reason


def _is_from_a_rule(command: str, job: Job) -> bool:
    """No reader knows the fate of these commands beforehand."""
    return any(line.means == (command,) and line.fate is FateKind.EXACT for line in job.commands)


def _claim(command: str, order: Order, target: str) -> tuple[FateKind, str]:
    job = order.job
    if claim := rewritten.claim(command, order):
        return claim
    by_pool = target == "condor" and job.universe == "parallel"
    if command == "universe" and job.universe in _NOT_RUN and not by_pool:
        return FateKind.DROPPED, _NOT_RUN[job.universe]
    if command in _STRUCTURE:
        return FateKind.EXACT, _STRUCTURE[command]
    if command.startswith("-"):
        if target == "submit":
            return FateKind.EXACT, "it is kept in batch_extra_submit_args"
        if command == "--dependency" and order.managed and "--dependency=singleton" in job.extra_sbatch.split():
            return FateKind.EMULATED, SINGLETON
        system = BATCH_SYSTEMS[script_system(job.ad) or "slurm"]
        return (
            FateKind.DROPPED,
            f"only {system} honours {_PARTS.get(command, command)}; choose a site or queue that suits the job",
        )
    if _asks_for_nothing(command, job):
        return FateKind.EXACT, "it asks for nothing"
    lag = _LAG.get(target, "use may be known only once a run ends")
    if lag and order.managed and command in _PERIODIC and reads_usage(job.ad, _PERIODIC[command]):
        return FateKind.APPROXIMATE, lag
    if command in _TIMED:
        return _timed(order, target)
    if command in _BY_GATEWAY:
        return (FateKind.EMULATED, _BY_GATEWAY[command]) if order.managed else (FateKind.DROPPED, _SEND_IT)
    if command in _LOGIN:
        return _login(_LOGIN[command], order, target)
    if command in _NOT_NEEDED:
        return (FateKind.APPROXIMATE, _NOT_NEEDED[command]) if order.managed else (FateKind.DROPPED, _SEND_IT)
    if command in _AS_HERE and str(job.ad.value(command[1:])).upper() in _AS_HERE[command]:
        return FateKind.EXACT, "it is for a remote pool, and asks for what the job gets here anyway"
    if command.startswith("+remote_") and command not in _MEANT:
        return FateKind.DROPPED, "only a remote HTCondor pool reads it; use the plain submit command"
    if command == "+singularityimage" and not job.ad.text("SingularityImage"):
        return FateKind.DROPPED, "the job runs with no container, since this is not a plain string; use container_image"
    if command.startswith("+"):
        return _attribute(command, order, target)
    return FateKind.DROPPED, _INSTEAD.get(command) or _for_family(command)


def has_known_meaning(attribute: str) -> bool:
    """Whether some site reads this `+attribute` as a request."""
    return attribute in _MEANT or bool(profiles.that_understands(attribute))


def _for_family(command: str) -> str:
    if command.startswith(("request_", "require_")):
        return "only CPUs, memory, disk and GPUs are requested; choose a queue that has this resource"
    if command.startswith("remote_"):
        return f"only a remote HTCondor pool reads it; use {command.removeprefix('remote_')}"
    if command.endswith("_container_port"):
        return _INSTEAD["container_service_names"]
    return "it has no effect at this target; remove it if the job can do without"


def _asks_for_nothing(command: str, job: Job) -> bool:
    """The Job has the expanded value of a few commands. For the others, only a literal one can be judged."""
    match command:
        case "notification" | "notify_user" | "email_attributes":
            return job.notification == "never"
        case _ if command in ("request_gpus", "cuda_version", *GPU_COMMANDS):
            return not job.gpus
        case "machine_count":
            return job.nodes == 1
        case "requirements":
            return not job.requirements
        case "getenv" if not job.inherited:
            return True
    idle = {"", '""', "undefined"}
    if command in _TRUE_BY_DEFAULT:
        idle |= {"true", "yes"}
    elif (known := lookup(command)) and known.kind not in ("text", "unquoted", "path") and command != "initialdir":
        idle |= {"false", "no"} if _ZERO_ASKS.fullmatch(command) else {"false", "no", "0", "0.0"}
    written = [line.value for line in job.commands if line.means == (command,)]
    return bool(written) and written[-1].strip().lower() in idle


def _timed(order: Order, target: str) -> tuple[FateKind, str]:
    if not order.managed:
        return FateKind.DROPPED, _SEND_IT
    if target == "local":
        return FateKind.EMULATED, "the gateway starts the job at that time"
    return FateKind.APPROXIMATE, "the gateway sends the job at that time, and the site starts it when it can"


def _login(credential: str, order: Order, target: str) -> tuple[FateKind, str]:
    if not order.managed:
        return FateKind.DROPPED, f"a job description names no {credential}; give it to the client that sends the job"
    if target in _LOGS_IN_WITH_THEM:
        return FateKind.EMULATED, f"the gateway logs in to the site with this {credential}"
    return FateKind.DROPPED, f"there is no {credential} to give the job; make one, or name its file"


def _attribute(command: str, order: Order, target: str) -> tuple[FateKind, str]:
    job = order.job
    if order.managed and (target == "local" or command[1:] in _read_by_gateway(job)):
        return FateKind.EMULATED, "it is in the job's ad, for queries, routes and job policy"
    seen = "the site does not act on it, though the job's ad has it" if order.managed else "only HTCondor has it"
    return FateKind.DROPPED, f"{seen}; {_MEANT.get(command, 'remove it, or pass the value in environment')}"


def _read_by_gateway(job: Job) -> set[str]:
    """The attributes that the job's own commands read, and those that a route has acted on."""
    meanings = (name for line in job.commands for name in line.means if name in _BY_GATEWAY or name in _EVALUATED)
    own = (known.attribute for name in meanings if (known := lookup(name)))
    read = {word for name in own for word in classads.references(job.ad.value(name))}
    return {*reachable(job.ad, read), *map(str, own_attributes.listed(job.ad, own_attributes.ROUTED_BY))}
