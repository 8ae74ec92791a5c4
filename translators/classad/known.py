"""The commands of the submit language: their canonical names, other spellings and attributes."""

import difflib
import functools
import re
from typing import Literal, NamedTuple

from translators.classad import own_attributes

# How a value becomes its attribute. A `rule` has code of its own, and a `retired` command does nothing.
Kind = Literal["text", "unquoted", "path", "expression", "integer", "flag", "signal", "rule", "retired"]


class Known(NamedTuple):
    kind: Kind
    attribute: str = ""
    aliases: tuple[str, ...] = ()  # in lower case; if a file has several, the earliest here wins
    reason: str = ""  # why a retired command does nothing, and what to use


def _table(kind: Kind, rows: str) -> dict[str, Known]:
    """Rows are `command:Attribute:alias:...`. The attribute's name is an alias too, unless it starts with `-`."""
    table = {}
    for row in rows.split():
        name, attribute, *aliases = (*row.split(":"), "")
        aliases.insert(0, "" if attribute.startswith("-") else attribute.lower())
        table[name] = Known(kind, attribute.lstrip("-"), tuple(filter(None, aliases)))
    return table


def _retired(names: str, reason: str) -> dict[str, Known]:
    return dict.fromkeys(names.split(), Known("retired", reason=reason))


COMMANDS: dict[str, Known] = {
    **_table(
        "rule",
        """
        universe:JobUniverse grid_resource:GridResource executable:Cmd shell transfer_executable:TransferExecutable
        arguments:Arguments:args:arguments2 environment:Environment:env:environment2 getenv::get_env
        initialdir:Iwd:initial_dir:job_iwd input:-In:stdin output:-Out:stdout error:-Err:stderr hold
        notification:JobNotification machine_count:-MaxHosts:machinecount:node_count:nodecount
        request_cpus:RequestCpus request_memory:RequestMemory request_disk:RequestDisk request_gpus:RequestGPUs
        retry_request_memory retry_request_memory_max retry_request_memory_increase image_size:ImageSize
        gpus_minimum_memory:GPUsMinMemory gpus_minimum_runtime:GPUsMinRuntime disk_usage:DiskUsage
        should_transfer_files:ShouldTransferFiles when_to_transfer_output:WhenToTransferOutput
        transfer_input_files:-TransferInput:transferinputfiles transfer_output_files:-TransferOutput:transferoutputfiles
        transfer_common_input:CommonInputFiles public_input_files:PublicInputFiles
        on_exit_remove:OnExitRemove max_retries:JobMaxRetries retry_until success_exit_code:JobSuccessExitCode
        java_vm_args:JavaVMArguments:java_vm_arguments:java_vm_arguments2:javavmargs
        docker_image:DockerImage container_image:ContainerImage remote_universe:Remote_JobUniverse
        accounting_group:AccountingGroup accounting_group_user:AcctGroupUser nice_user:NiceUser
        concurrency_limits:ConcurrencyLimits
        """,
    ),
    **_table(
        "text",
        """
        description:JobDescription notify_user:NotifyUser email_attributes:EmailAttributes jar_files:JarFiles
        output_destination:OutputDestination:output_directory transfer_checkpoint_files:TransferCheckpoint
        checkpoint_destination:CheckpointDestination transfer_plugins:TransferPlugins manifest_dir:ManifestDir
        batch_queue:BatchQueue batch_project:BatchProject batch_extra_submit_args:BatchExtraSubmitArgs
        arc_rte:ArcRte arc_rsl:ArcRSL:nordugrid_rsl:nordugridrsl arc_resources:ArcResources
        arc_application:ArcApplication arc_data_staging:ArcDataStaging project_name:ProjectName
        remote_initialdir:RemoteIwd remote_grid_resource:Remote_GridResource cuda_version:CUDAVersion
        docker_network_type:DockerNetworkType docker_pull_policy:DockerPullPolicy
        container_service_names:ContainerServiceNames primary_unix_group:PrimaryUnixGroup
        cron_minute:CronMinute cron_hour:CronHour cron_day_of_month:CronDayOfMonth cron_month:CronMonth
        cron_day_of_week:CronDayOfWeek submit_event_notes:SubmitEventNotes submit_event_user_notes:SubmitEventUserNotes
        submit_event_notes_attrs:SubmitEventNotesAttrs job_ad_information_attrs:JobAdInformationAttrs
        job_machine_attrs:JobMachineAttrs ulog_execute_attrs:UserLogExecuteEventAttrs dag_node_name:DAGNodeName
        encrypt_input_files:EncryptInputFiles encrypt_output_files:EncryptOutputFiles
        dont_encrypt_input_files:DontEncryptInputFiles dont_encrypt_output_files:DontEncryptOutputFiles
        use_oauth_services:OAuthServicesNeeded:useoauthservices aws_region:AWSRegion
        parallel_script_shadow:ParallelScriptShadow parallel_script_starter:ParallelScriptStarter
        """,
    ),
    **_table(
        "unquoted",
        """
        batch_name:JobBatchName batch_id:JobBatchId jobset:JobSetName transfer_output_remaps:TransferOutputRemaps
        container_target_dir:ContainerTargetDir mount_under_scratch:MountUnderScratch starter_debug:JobStarterDebug
        """,
    ),
    **_table(
        "path",
        """
        log:UserLog dagman_log:DAGManNodesLog starter_log:JobStarterLog x509userproxy:x509userproxy
        scitokens_file:ScitokensFile
        aws_access_key_id_file:EC2AccessKeyId:s3_access_key_id_file:gs_access_key_id_file
        aws_secret_access_key_file:EC2SecretAccessKey:s3_secret_access_key_file:gs_secret_access_key_file
        """,
    ),
    **_table(
        "expression",
        """
        requirements:Requirements rank:Rank:preferences require_gpus:RequireGPUs batch_runtime:BatchRuntime
        gpus_minimum_capability:GPUsMinCapability gpus_maximum_capability:GPUsMaxCapability
        on_exit_hold:OnExitHold on_exit_hold_reason:OnExitHoldReason on_exit_hold_subcode:OnExitHoldSubCode
        periodic_hold:PeriodicHold periodic_hold_reason:PeriodicHoldReason periodic_hold_subcode:PeriodicHoldSubCode
        periodic_release:PeriodicRelease periodic_remove:PeriodicRemove periodic_vacate:PeriodicVacate
        allowed_job_duration:AllowedJobDuration allowed_execute_duration:AllowedExecuteDuration
        leave_in_queue:LeaveJobInQueue next_job_start_delay:NextJobStartDelay keep_claim_idle:KeepClaimIdle
        max_idle:JobMaterializeMaxIdle:materialize_max_idle max_materialize:JobMaterializeLimit
        want_graceful_removal:WantGracefulRemoval job_max_vacate_time:JobMaxVacateTime
        max_job_retirement_time:MaxJobRetirementTime job_lease_duration:JobLeaseDuration stack_size:StackSize
        max_transfer_input_mb:MaxTransferInputMB max_transfer_output_mb:MaxTransferOutputMB
        noop_job:IsNoopJob noop_job_exit_code:NoopJobExitCode noop_job_exit_signal:NoopJobExitSignal
        deferral_time:DeferralTime deferral_window:DeferralWindow:cron_window:cronwindow
        deferral_prep_time:DeferralPrepTime:cron_prep_time:cronpreptime concurrency_limits_expr:-ConcurrencyLimits
        """,
    ),
    **_table(
        "integer",
        f"""
        priority:JobPrio:prio core_size:CoreSize checkpoint_exit_code:SuccessCheckpointExitCode
        kill_sig_timeout:KillSigTimeout match_list_length:LastMatchListLength dagman_job_id:DAGManJobId
        job_machine_attrs_history_length:JobMachineAttrsHistoryLength
        checkpoint_interval:{own_attributes.CHECKPOINT_INTERVAL}
        delegate_job_gsi_credentials_lifetime:DelegateJobGSICredentialsLifetime
        """,
    ),
    **_table(
        "flag",
        f"""
        preserve_relative_paths:PreserveRelativePaths transfer_input:TransferIn transfer_output:TransferOut
        transfer_error:TransferErr stream_input:StreamIn stream_output:StreamOut stream_error:StreamErr
        use_x509userproxy:{own_attributes.USE_PROXY} use_scitokens:{own_attributes.USE_TOKEN}:use_scitoken
        log_xml:UserLogUseXML transfer_container:TransferContainer want_io_proxy:WantIOProxy
        container_is_common:ContainerIsCommon docker_override_entrypoint:DockerOverrideEntrypoint
        docker_send_credentials:DockerSendCredentials want_job_networking:WantJobNetworking
        want_parallel_scheduling:WantParallelScheduling encrypt_execute_directory:EncryptExecuteDirectory
        load_profile:LoadProfile run_as_owner:RunAsOwner manifest:ManifestDesired skip_if_dataflow:SkipIfDataflow
        erase_output_and_error_on_restart:EraseOutputAndErrorOnRestart send_credential:SendCredential
        copy_to_spool:-CopyToSpool want_checkpoint:WantCheckpoint
        skip_filechecks:{own_attributes.SKIP_FILE_CHECKS} virtual_display:{own_attributes.VIRTUAL_DISPLAY}
        """,
    ),
    **_table("signal", "kill_sig:KillSig remove_kill_sig:RemoveKillSig hold_kill_sig:HoldKillSig"),
    **_retired(
        """
        append_files buffer_block_size buffer_files buffer_size compress_files fetch_files file_remaps local_files
        want_remote_io allow_startup_script
        """,
        "there are no remote system calls; name files in transfer_input_files and transfer_output_files",
    ),
    **_retired(
        """
        globus_rsl globusrsl globus_xml globus_rematch globus_resubmit jobmanager_type cream_attributes
        keystore_file keystore_alias keystore_passphrase_file boinc_authenticator_file
        """,
        "its grid type is retired; use request_cpus, request_memory, batch_queue, batch_runtime or arc_rsl",
    ),
    **_retired(
        """
        myproxyhost myproxyserverdn myproxypassword myproxycredentialname myproxyrefreshthreshold
        myproxynewproxylifetime
        """,
        "proxies are not fetched from MyProxy; renew the proxy file, which is read again whenever it changes",
    ),
    **_retired(
        """
        tool_daemon_cmd tool_daemon_args tool_daemon_arguments tool_daemon_input tool_daemon_output tool_daemon_error
        suspend_job_at_exec
        """,
        "there are no tool daemons; start the tool from a script that is the executable",
    ),
    **_retired("allow_arguments_v1 allow_environment_v1 rendezvousdir", "nothing needs it any more; remove the line"),
    **_retired("exit_requirements", "it is retired; use on_exit_remove or on_exit_hold"),
    **_retired("retry_request_disk on_evict_checks", "only memory is raised on a retry; use retry_request_memory"),
    **_retired("memory_usage", "a job's use of memory is measured; use request_memory to ask for it"),
}

# Commands that are read as a part of others, so that writers need not know them.
PART_OF = {
    "transfer_common_input": ("transfer_input_files",),
    "public_input_files": ("transfer_input_files",),
    "transfer_files": ("should_transfer_files", "when_to_transfer_output"),
    "transferfiles": ("should_transfer_files", "when_to_transfer_output"),
    **dict.fromkeys(
        ("grid_type", "globusscheduler", "globus_scheduler", "nordugrid_resource", "remote_schedd", "remote_pool"),
        ("grid_resource",),
    ),
}
MISNOMERS = {
    **dict.fromkeys(("request_gpu_memory", "request_gpus_memory"), "gpus_minimum_memory"),
    **dict.fromkeys(("request_cpu", "requestcpu"), "request_cpus"),
    **dict.fromkeys(("request_gpu", "requestgpu"), "request_gpus"),
}

_CANONICAL = {spelling: name for name, known in COMMANDS.items() for spelling in (name, *known.aliases)}
# Pools read the accounting attributes as they are written, so those stay custom attributes.
_BY_ATTRIBUTE = {
    known.attribute.lower(): name
    for name, known in reversed(COMMANDS.items())
    if known.attribute and not name.startswith(("accounting_", "project_", "remote_"))
} | {"args": "arguments", "env": "environment", "minhosts": "machine_count", "nordugridrsl": "arc_rsl"}
_FAMILIES = (
    (re.compile(r"(request|require)_[a-z]\w+"), Known("expression")),
    (re.compile(r"\w+_container_port"), Known("integer")),
    (re.compile(r"\w+_oauth_(permissions|resource|options)\w*"), Known("retired", reason="use scitokens_file")),
    (
        re.compile(r"(ec2|gce|azure|cloud_label|vm|vmware|xen)_\w+|wantnametag"),
        Known("retired", reason="gridgate starts no virtual machines; use container_image"),
    ),
)


def canonical(key: str) -> str:
    """The command that a lower-case name spells, or the name itself."""
    return _CANONICAL.get(key, key)


def command_for(attribute: str) -> str:
    """What `+attribute`, in lower case, amounts to."""
    return _BY_ATTRIBUTE.get(attribute, f"+{attribute}")


@functools.lru_cache(maxsize=1024)
def lookup(name: str) -> Known | None:
    """A canonical command, or one of a family such as `request_<resource>` and `remote_<command>`."""
    if name in COMMANDS or name in MISNOMERS:
        return COMMANDS.get(name)
    if name.startswith("remote_") and (known := COMMANDS.get(canonical(name.removeprefix("remote_")))):
        return Known(known.kind, f"Remote_{known.attribute}") if known.attribute else None
    for pattern, known in _FAMILIES:
        if pattern.fullmatch(name):
            attribute = name.replace("_container_port", "_ContainerPort")
            return known._replace(attribute=re.sub("^(request|require)_", lambda start: start[1].title(), attribute))
    return None


@functools.lru_cache(256)
def likely(key: str) -> str:
    """The command that an unknown name is a near miss for, if any."""
    if key in MISNOMERS:
        return MISNOMERS[key]
    close = difflib.get_close_matches(key[:80], _CANONICAL, n=1, cutoff=0.82)
    return _CANONICAL[close[0]] if close else ""
