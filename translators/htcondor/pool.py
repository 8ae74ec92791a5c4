"""A job as a submit file for a remote pool: plain for its access point, or as the gateway sends it."""

import dataclasses
import posixpath
import re
from collections.abc import Iterator, Sequence

from translators import runner
from translators.ad import Ad, Expr
from translators.classad import jobad, known, systems
from translators.classad.universes import LOCAL_UNIVERSES
from translators.errors import InputError
from translators.htcondor import windows, writer
from translators.htcondor.facts import PoolFacts
from translators.htcondor.lines import Lines, custom_attributes, name_obstacle
from translators.job import MIB, Job, Status, divide_up, url_scheme
from translators.runner import checkpoints, packs, parallel, sharing, top_level
from translators.translation import Document, Manifest, Order, StagedFile, Translation

TARGET = "condor"
TOKEN_MACRO = "token"
TOKEN_ATTRIBUTE = "GridgateToken"
DONE_WITH = "Removed by gridgate"  # how the RemoveReason starts when the gateway has no more use for a job
INPUT_ARCHIVE, OUTPUT_ARCHIVE = top_level.name(runner.INPUT_ARCHIVE), top_level.name(runner.OUTPUT_ARCHIVE)
KEPT_DAYS = 30
OUT_OF_TIME = 47  # the subcode of our periodic_hold, and HTCondor's code for allowed_execute_duration

_SCRIPT = top_level.name(runner.SCRIPT)
# A job that ended, or that someone else removed, stays as evidence until the gateway has seen it.
_LEAVE_IN_QUEUE = (
    f"(JobStatus == {Status.COMPLETED} || JobStatus == {Status.REMOVED}"
    f' && substr(RemoveReason, 0, {len(DONE_WITH)}) =!= "{DONE_WITH}")'
    f" && time() - EnteredCurrentStatus < {KEPT_DAYS * 86400}"
)
# For `tail`. A starter shows only the files that the pool knows as the job's streams, so those become links. It also
# sends them back, so they end as empty files.
_SHOW_STREAMS = f"""gg_shown=$gg_sandbox/{top_level.name("")}
    for gg_file in stdout stderr; do ln -sf {runner.FOLDER}/$gg_file "$gg_shown$gg_file"; done 2>/dev/null
    trap 'for gg_file in stdout stderr; do rm -rf "$gg_shown$gg_file" && true >"$gg_shown$gg_file"; done' EXIT"""
# Plain condor_submit shows both faults; docs/remote-pool.md has their causes.
_NO_PARALLEL = (
    "a parallel job can crash a pool's schedd, and the pool discards the files of nodes that outlast node 0; send it "
    "to Slurm or the built-in pool, or ask for one machine's cores with request_cpus in the vanilla universe"
)
_ONLY_LINUX = "Windows machines are left out, since the runner can't start there; to use them, require Windows alone"
_CHECKPOINT_LOSS = "the job restarts in place, but the pool gives back no files of one that is evicted or vacated"
# Attributes that start the runner, move its files or keep its state.
_MACHINERY = re.compile(
    r"Gridgate.*|Transfer.*|SUBMIT_.*|Stream.*|StageIn.*|Routed.*|Cmd|Args|Arguments|Env|Environment|In|Out|Err|"
    r"(Remote)?Iwd|UserLog.*|ShouldTransferFiles|WhenToTransferOutput|PreserveRelativePaths|OutputDestination|"
    r"LeaveJobInQueue|JobStatus|HoldReason.*|RemoveReason|ClusterId|ProcId|QDate|CompletionDate|Owner|User|"
    r"ScitokensFile|M(in|ax)Hosts",
    re.IGNORECASE,
)
# What a pool does by itself for a job that the gateway sends.
_NATIVE = """
    rank description accounting_group accounting_group_user project_name nice_user concurrency_limits
    concurrency_limits_expr require_gpus gpus_minimum_capability gpus_maximum_capability gpus_minimum_memory
    gpus_minimum_runtime cuda_version docker_image docker_network_type docker_pull_policy docker_override_entrypoint
    container_target_dir container_service_names mount_under_scratch want_job_networking primary_unix_group
    encrypt_execute_directory job_lease_duration job_max_vacate_time max_job_retirement_time want_graceful_removal
    kill_sig remove_kill_sig hold_kill_sig kill_sig_timeout keep_claim_idle want_io_proxy max_transfer_input_mb
    max_transfer_output_mb core_size stack_size image_size disk_usage job_machine_attrs job_machine_attrs_history_length
    email_attributes
""".split()  # noqa: SIM905
_PREFIX = "remote_"
_APPLIED = ("jobuniverse", "gridresource", "requirements")  # these change a command, not just its attribute
_BATCH_ATTRIBUTES = {"batch_queue": ("BatchQueue", "queue"), "batch_project": ("BatchProject", "project")}


def write(orders: Sequence[Order], facts: PoolFacts) -> list[Translation]:
    return [_managed(order, facts) if order.managed else _standalone(order) for order in orders]


def image_files(job: Job, manifest: Manifest) -> tuple[StagedFile, ...]:
    """A container image of this machine. The pool needs it before the runner starts, so it can't be in the archive."""
    name = job.ad.text("ContainerImage") if "ContainerImageFullPath" in job.ad else ""
    return tuple(file for file in manifest.files if file.name.partition("/")[0] == name)


def _standalone(order: Order) -> Translation:
    remote = _remote_attributes(order.job)
    job, refusal = _at_pool(order.job, remote)
    lines = Lines(order._replace(job=job), TARGET)
    refusal = writer.describe(lines) or refusal
    _batch(lines)
    for name, means in _remote_meanings(order.job, remote).items():
        if name.lower() in _APPLIED:
            _claim_applied(lines, name, means)
        else:
            lines.attribute(name, remote[name], means)
    lines.ledger.exact("grid_resource", "", "the file is for the pool's own access point")
    return writer.finish(lines, TARGET, refusal)


def _managed(order: Order, facts: PoolFacts) -> Translation:
    """Its `group` is its submit commands without the token, so like jobs share a cluster at the pool."""
    remote = _remote_attributes(order.job)
    allowed = Ad({name: value for name, value in remote.items() if not _MACHINERY.fullmatch(name)})
    job, refusal = _at_pool(order.job, allowed)
    lines = Lines(order._replace(job=job), TARGET)
    lines.universe()
    lines.raw("initialdir", f"$({TOKEN_MACRO})")
    lines.raw(f"+{TOKEN_ATTRIBUTE}", f'"$({TOKEN_MACRO})"')
    lines.raw("leave_in_queue", _LEAVE_IN_QUEUE)
    _placement(lines)
    travelling: tuple[Document, ...] = ()
    if systems.requires_windows(job):
        obstacle = windows.describe(lines, order.manifest, f"$({TOKEN_MACRO})")
    else:
        travelling = _through_runner(lines, order, facts)
        obstacle = _transfers(lines, order, facts)
    _batch(lines)
    _time_limit(lines)
    for name, command in custom_attributes(job):
        if command.means[0].startswith("+") and name not in remote and not name.lower().startswith(_PREFIX):
            _pass_on(lines, name, job.ad, command.means)
    for name, means in _remote_meanings(order.job, remote).items():
        _pass_on(lines, name, remote, means)
    shared, refusal = lines.text(), refusal or _refusal(job) or obstacle
    description = Document(writer.FILE_NAME, f"{TOKEN_MACRO} = {order.token}\n{shared}queue\n")
    return Translation(TARGET, (description, *travelling), lines.ledger.fates(), refusal, shared)


def _through_runner(lines: Lines, order: Order, facts: PoolFacts) -> tuple[Document, ...]:
    """Say how the runner starts, and return its files."""
    job = lines.job
    lines.raw("executable", "/bin/sh")
    lines.raw("transfer_executable", "false")
    lines.raw("arguments", _SCRIPT)
    if systems.allows_windows(job):
        lines.expression("requirements", Expr(f"({job.requirements}) && {systems.NOT_WINDOWS}"))
        lines.ledger.approximate("requirements", "", _ONLY_LINUX)
    for command, path in (("output", runner.STDOUT), ("error", runner.STDERR)):
        lines.raw(command, top_level.name(path))
        lines.raw(f"transfer_{command}", "false")
    runner.claim(lines.ledger, order, _CHECKPOINT_LOSS, reach=False, site_schemes=facts.site_schemes)
    for meaning, words in (("arguments", job.arguments), ("environment", job.environment.values())):
        if any(re.search(r"(?i)\$\$\((?!CondorScratchDir\))", word) for word in words):
            lines.ledger.approximate(meaning, "", "$$(...) is not filled in; read $_CONDOR_MACHINE_AD in the job")
    directory = sharing.directory_of(order.job) if order.job.shared_filesystem else ""
    documents = runner.documents(
        order, pack=True, directory=directory, site_schemes=facts.site_schemes, setup=_SHOW_STREAMS
    )
    return top_level.renamed(documents)


def _remote_attributes(job: Job) -> Ad:
    return Ad({name[len(_PREFIX) :]: job.ad[name] for name in job.ad if name.lower().startswith(_PREFIX)})


def _remote_meanings(job: Job, remote: Ad) -> dict[str, list[str]]:
    """For each attribute, the commands that may have set it."""
    meanings = {name.lower(): [f"+{_PREFIX}{name.lower()}"] for name in remote}
    for command in job.commands:
        for meaning in command.means:
            entry = known.lookup(meaning)
            if entry and entry.attribute.lower().startswith(_PREFIX):
                meanings.get(entry.attribute.lower().removeprefix(_PREFIX), []).append(meaning)
    return {name: meanings[name.lower()] for name in remote}


def _at_pool(job: Job, remote: Ad) -> tuple[Job, str]:
    """The job as the pool is to see it, and why there is no such job, if so."""
    at_pool, refusal = job, ""
    if remote:
        own = jobad.describe(job).ad | {name: value for name, value in job.ad.items() if isinstance(value, Expr)}
        ad = Ad({name: value for name, value in own.items() if not name.lower().startswith(_PREFIX)}) | remote
        try:
            at_pool = jobad.job_from_ad(ad, job.commands)
        except InputError as error:
            refusal = f"{_PREFIX}{error}"
    universe = at_pool.universe
    if "JobUniverse" not in remote and universe in ("grid", *LOCAL_UNIVERSES):
        universe = "vanilla"
    if universe == "vanilla" and parallel.is_parallel(at_pool):
        universe = "parallel"
    if universe == "vanilla":
        universe = jobad.universe_of(at_pool.ad | {"JobUniverse": jobad.UNIVERSES["vanilla"]})
    ad = at_pool.ad | {"ShouldTransferFiles": "YES"} if job.universe == "grid" else at_pool.ad
    grid_resource = remote.text("GridResource") if universe == "grid" else ""
    return dataclasses.replace(at_pool, universe=universe, grid_resource=grid_resource, ad=ad), refusal


def _claim_applied(lines: Lines, name: str, means: Sequence[str]) -> None:
    job = lines.job
    results = {"jobuniverse": f"universe = {job.universe}", "gridresource": f"grid_resource = {job.grid_resource}"}
    for command in means:
        lines.ledger.exact(command, results.get(name.lower(), f"requirements = {job.requirements or 'true'}"))
    if name.lower() == "requirements":
        lines.ledger.approximate("requirements", "", "+remote_Requirements takes its place")


def _pass_on(lines: Lines, name: str, ad: Ad, means: Sequence[str]) -> None:
    if name.lower() in _APPLIED:
        _claim_applied(lines, name, means)
    elif not _MACHINERY.fullmatch(name):
        lines.attribute(name, ad[name], means)
    elif name.lower() in ("shouldtransferfiles", "whentotransferoutput"):
        for command in means:
            lines.ledger.emulated(command, "the gateway moves the files")
    else:
        for command in means:
            lines.ledger.dropped(command, f"the gateway sets {name} at the pool; use the plain submit command")


def _placement(lines: Lines) -> None:
    job, ledger = lines.job, lines.ledger
    lines.needs(evaluated=True)
    if image := job.ad.text("ContainerImage"):
        lines.say("container_image", image, ["container_image", "transfer_container"])
        lines.raw("transfer_container", "false")  # if it is a file, it is among the inputs already
    lines.plain(_NATIVE)
    if job.universe == "parallel":  # it is refused, but the audit still shows a whole file
        lines.expression("machine_count", job.nodes)
    elif job.nodes > 1:
        ledger.dropped("machine_count", "the job gets one machine at a pool; ask for its cores with request_cpus")
    lines.mail()
    if job.notification != "never":
        ledger.approximate("notification", "", "the pool sends the mail, for each attempt")


def _time_limit(lines: Lines) -> None:
    """allowed_execute_duration alone misses a job that starts in the same second as its shadow."""
    if seconds := lines.job.wall_time:
        began = "JobCurrentStartExecutingDate"
        condition = f"JobStatus == {Status.RUNNING} && {began} >= JobCurrentStartDate && time() - {began} > {seconds}"
        lines.say("periodic_hold", condition, ["batch_runtime"])
        lines.raw("periodic_hold_reason", f'"The job ran for longer than its batch_runtime of {seconds} s"')
        lines.raw("periodic_hold_subcode", str(OUT_OF_TIME))


def _batch(lines: Lines) -> None:
    """A pool enforces a time limit itself. An HTCondor-CE hands the Batch attributes to its batch system."""
    job = lines.job
    if job.wall_time:
        own = jobad.execute_limit(job.ad) or job.wall_time
        lines.expression("allowed_execute_duration", min(own, job.wall_time), ["batch_runtime"])
        lines.attribute("BatchRuntime", job.wall_time, ["batch_runtime"])
    stated = {name.lower().removeprefix(_PREFIX) for name in job.ad}
    for name, command, amount in _for_a_ce(job):
        if amount and name.lower() not in stated:
            lines.attribute(name, amount, [command])
    for command, (name, field) in _BATCH_ATTRIBUTES.items():
        if value := getattr(job, field):
            lines.attribute(name, value, [command])
            lines.ledger.approximate(command, "", "an HTCondor-CE may pass it on; a plain pool ignores it")


def _for_a_ce(job: Job) -> Iterator[tuple[str, str, int]]:
    """A CE's routes read these in place of the requests. A plain pool ignores them."""
    yield "maxMemory", "request_memory", divide_up(job.memory or 0, MIB)
    yield "xcount", "request_cpus", job.cpus if job.cpus > 1 else 0
    yield "maxWallTime", "batch_runtime", divide_up(job.wall_time or 0, 60)  # BatchRuntime would be rounded down


def _transfers(lines: Lines, order: Order, facts: PoolFacts) -> str:
    """Our own files, and the URLs that only the pool can reach. Returns why the job can't be sent, if so."""
    job = order.job
    sent = runner.sent_by_site(job, facts.site_schemes)
    urls = dict(order.manifest.urls)
    image = [file.name for file in image_files(job, order.manifest)[:1]]
    for name, url in urls.items():
        if name != jobad.input_named(url).name:
            return f"the pool can't fetch a URL under another name or into a folder, as {name!r} needs; rename it"
    for item in (*image, *urls.values(), *sent, *sent.values()):
        if problem := name_obstacle(item):
            return f"the pool can't transfer {item.partition('?')[0]!r}, which has {problem}; rename it"
    if len(set(map(posixpath.basename, (OUTPUT_ARCHIVE, *sent)))) <= len(sent):
        return "two outputs that the pool is to upload have the same name, or the name of gridgate's own; rename one"
    lines.raw("should_transfer_files", "YES")
    if packs.is_carrier(job):  # so that an eviction keeps the results so far
        lines.raw("when_to_transfer_output", "ON_EXIT_OR_EVICT")
    ours = map(
        top_level.name, (runner.SCRIPT, *[runner.CHECKPOINT_SCRIPT] * bool(checkpoints.rules_of(job)), runner.SPEC)
    )
    lines.say("transfer_input_files", ", ".join((*ours, INPUT_ARCHIVE, *image, *urls.values())))
    lines.say("transfer_output_files", ", ".join((OUTPUT_ARCHIVE, *sent)))
    lines.remaps(sent)
    named = (*(item.source for item in job.inputs), *sent.values())
    if (services := job.ad.text("OAuthServicesNeeded")) and any(url_scheme(url).startswith("+") for url in named):
        lines.attribute("OAuthServicesNeeded", " ".join(re.findall(r"[^\s,]+", services)), ["use_oauth_services"])
        lines.ledger.approximate("use_oauth_services", "", "the pool's access point must have your tokens already")
    return ""


def _refusal(job: Job) -> str:
    if job.universe == "parallel":
        return _NO_PARALLEL
    if job.universe not in ("vanilla", "container", "docker"):
        return f"the gateway can't run a {job.universe} universe job at a remote pool; use the vanilla universe"
    if job.ad.text("ContainerImageFullPath").endswith("/"):
        return "a slash at the end of container_image would send the folder's contents and not the folder; remove it"
    if not job.executable:
        return "the job has no executable, and the runner can't start a container's own; name one"
    return ""
