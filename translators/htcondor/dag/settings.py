"""DAGMan's settings, from a DAG's config file and `_CONDOR_DAGMAN_*` variables."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from translators.errors import InputError
from translators.htcondor.read import values
from translators.htcondor.read.lines import Assignment, Line, assignment, logical_lines
from translators.reasons import Cause, Reason

_PREFIX = "dagman_"
# These tune how DAGMan polls, submits and logs. A DAG's result is the same without them.
_NOT_NEEDED = frozenset(
    """user_log_scan_interval max_submits_per_interval aggressive_submit use_direct_submit startup_cycle_detect
    hold_claim_time verbosity debug debug_cache_enable debug_cache_size pending_report_interval check_queue_interval
    allow_events log_on_nfs_is_error abort_duplicates abort_on_scary_submit use_shared_port disable_port use_join_nodes
    retry_submit_first remove_node_jobs write_partial_rescue config_file log always_use_node_log copy_to_spool
    queue_update_interval produce_job_credentials print_job_table_interval""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Settings:
    """Each is named as in HTCondor, without DAGMAN_. A limit of 0 is no limit."""

    max_jobs_submitted: int = 0
    max_jobs_idle: int = 1000
    max_pre_scripts: int = 20
    max_post_scripts: int = 20
    max_hold_scripts: int = 20
    max_submit_attempts: int = 6
    max_job_holds: int = 100
    max_rescue_num: int = 100
    submit_delay: int = 0
    submit_depth_first: bool = False
    retry_node_first: bool = False
    default_priority: int = 0
    always_run_post: bool = False
    auto_rescue: bool = True
    reset_retries_upon_rescue: bool = True
    default_append_vars: bool = False
    munge_node_names: bool = True
    prohibit_multi_jobs: bool = False
    generate_subdag_submits: bool = True
    node_job_failure_tolerance: int = 0
    remove_job_list_on_failure: bool = True
    suppress_job_logs: bool = False
    suppress_notification: bool = False
    default_node_log: str = "@(DAG_DIR)/@(DAG_FILE).nodes.log"
    node_record_info: str = ""
    manager_job_append_getenv: str = ""
    insert_sub_file: str = ""
    metrics_file_version: int = 2
    use_strict: int = 1


def read(text: str, file: str, environ: Mapping[str, str]) -> tuple[Settings, list[InputError], list[Reason]]:
    """Gives the mistakes and the warnings too. As in HTCondor, the DAG's own file overrules the variables."""
    found: dict[str, object] = {}
    errors, warnings = list[InputError](), list[Reason]()
    kinds = {field.name: field.type for field in dataclasses.fields(Settings)}
    for setting in _assignments(text, file, environ, errors):
        name = setting.key.removeprefix(_PREFIX)
        try:
            if kind := setting.key.startswith(_PREFIX) and kinds.get(name):
                found[name] = _converted(setting.value, kind, may_be_negative=name == "default_priority")
                if name == "default_node_log" and re.search(r"@\((?!DAG_DIR\)|DAG_FILE\))", setting.value):
                    warnings.append(
                        setting.line.warning(f"{setting.name}: only @(DAG_DIR) and @(DAG_FILE) are filled in")
                    )
            elif name not in _NOT_NEEDED and setting.key != "max_dagman_log":
                warnings.append(setting.line.warning(f"{setting.name} has no effect in gridgate", Cause.DROPPED))
        except InputError as error:
            errors.append(setting.line.error(f"{setting.name}: {error.cause}"))
    return Settings(**found), errors, warnings  # type: ignore[arg-type]


def _assignments(text: str, file: str, environ: Mapping[str, str], errors: list[InputError]) -> Iterator[Assignment]:
    for name, value in environ.items():
        if name.lower().startswith(f"_condor_{_PREFIX}"):
            yield Assignment(name[len("_condor_") :], value, Line("", f"${name}", 0))
    lines = logical_lines(text, file)
    for line in lines:
        if setting := assignment(line, lines):
            yield setting
        else:
            errors.append(line.error("a DAG's config file has only lines of the form NAME = value"))


def _converted(text: str, kind: object, *, may_be_negative: bool) -> object:
    if kind is bool:
        return values.flag(text)
    if kind is int:
        return values.integer(text) if may_be_negative else max(0, values.integer(text))
    return text
