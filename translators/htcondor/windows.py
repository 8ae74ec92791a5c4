"""A Windows job for a remote pool. The runner can't start there, so the pool starts the program and moves its files."""

import ntpath
from collections import Counter

from translators import runner
from translators.classad import own_attributes
from translators.classad.words import join_environment, join_words, quoted
from translators.htcondor.lines import Lines, name_obstacle
from translators.job import SCRATCH, Job
from translators.runner import credentials, standard, top_level
from translators.runner.checkpoints import saves_on_eviction
from translators.translation import Manifest, StagedFile

ATTRIBUTE = "GridgateNoRunner"  # in the pool's ad, since the job's requirements may be edited while it runs

_NATIVE = ("run_as_owner", "load_profile", "checkpoint_exit_code", "transfer_checkpoint_files")
_NO_RUNNER = (
    "a Windows job starts with no runner: the pool sets its variables, gives it its own .job.ad and says how it ended, "
    "and the site's prologue is not run"
)
_NEEDS_SH = (
    "a Windows job starts with no runner, so it can't have Java, an image, a display or a shell; use the vanilla "
    "universe, and start these from a .bat file"
)


def describe(lines: Lines, manifest: Manifest, folder: str) -> str:
    """Say the program and its files, which are in `folder`. Returns why the job can't be sent, if so."""
    job = lines.job
    lines.raw(f"+{ATTRIBUTE}", "true")
    _program(lines, folder)
    _variables(lines, manifest)
    _files(lines, manifest)
    lines.plain(_NATIVE)
    standard.claim(lines.ledger, job, is_lost_on_eviction=False)
    for command in ("checkpoint_exit_code", "when_to_transfer_output") if _keeps_files(job) else ():
        lines.ledger.approximate(command, "", "the pool keeps the files, so they are lost with a hold or a vacate")
    return _refusal(job, manifest)


def files_to_send(manifest: Manifest) -> tuple[StagedFile, ...]:
    """Only the runner could use a checkpoint that the gateway has kept."""
    return tuple(file for file in manifest.files if file.name == runner.STDIN or _top(file.name) != runner.FOLDER)


def listed_outputs(job: Job) -> list[str]:
    """What the pool is to bring back. A folder comes whole, and a stream comes by itself."""
    return [output.rstrip("/\\") for output in job.outputs or () if not runner.stream_named(job, output)]


def arrival_name(output: str) -> str:
    """Windows sends a listed output under the last part of its path."""
    return ntpath.basename(output.rstrip("/\\"))


def _program(lines: Lines, folder: str) -> None:
    job = lines.job
    if job.transfer_executable:
        lines.say("executable", runner.executable_name(job), prefix=f"{folder}/")
        lines.raw("allow_crlf_script", "true")
        lines.ledger.emulated("transfer_executable", "the gateway sends the executable")
    else:
        lines.say("executable", job.executable)
        lines.say("transfer_executable", "false")
    lines.ledger.approximate("executable", "", _NO_RUNNER)
    lines.ledger.exact("arguments", "")
    if (line := job.ad.text("Args")) and not job.ad.text("Arguments"):
        lines.say("arguments", line.replace('"', '\\"'))  # Windows takes the old syntax as the command line itself
    elif job.arguments:
        lines.say("arguments", quoted(join_words(job.arguments)))


def _variables(lines: Lines, manifest: Manifest) -> None:
    job = lines.job
    variables = credentials.variables_of(job, manifest) | job.declared_environment
    lines.ledger.exact("environment", "")
    if variables:
        lines.say("environment", quoted(join_environment(variables)).replace(SCRATCH, "$$(CondorScratchDir)"))
    if job.inherited:
        lines.ledger.dropped("getenv", "this machine's variables are not sent to Windows; set them in `environment`")
    credentials.claim(lines.ledger, job, "it is not renewed once the job is sent")


def _files(lines: Lines, manifest: Manifest) -> None:
    job, ledger = lines.job, lines.ledger
    lines.raw("should_transfer_files", "YES")
    if saves_on_eviction(job.ad):
        lines.say("when_to_transfer_output", "ON_EXIT_OR_EVICT")
    if job.stdin:
        lines.say("input", runner.stdin_name(job, manifest))
    if job.stdout:
        lines.raw("output", top_level.name(runner.STDOUT))
    if job.stderr:
        lines.raw("error", top_level.name(runner.STDOUT if runner.joins_streams(job) else runner.STDERR))
    for command, name in (("output", job.stdout), ("error", job.stderr)):
        ledger.emulated(command, "the pool captures it, and the gateway brings it home")
        if "\\" in name:
            ledger.approximate(command, "", "on this machine a backslash is part of the name; write / for a folder")
    if inputs := _inputs(job, manifest):
        lines.say("transfer_input_files", ", ".join(inputs))
    if job.outputs is not None:
        lines.say("transfer_output_files", ", ".join(listed_outputs(job)) or '""')
    ledger.emulated("should_transfer_files", "the gateway moves the files")
    for command, reason in runner.TRANSFER_COMMANDS.items():
        ledger.emulated(command, reason)


def _inputs(job: Job, manifest: Manifest) -> list[str]:
    """The top-level names. Before the inputs are gathered, only the job file tells of them."""
    listed = [_top(item.name) for item in job.inputs if item.name]
    sent_anyway = {runner.FOLDER, job.stdin and runner.stdin_name(job, manifest), *_program_name(job)}
    return list(dict.fromkeys([*listed, *(_top(f.name) for f in manifest.files if _top(f.name) not in sent_anyway)]))


def _refusal(job: Job, manifest: Manifest) -> str:
    if job.universe != "vanilla" or own_attributes.REWRITES in job.ad:
        return _NEEDS_SH
    if job.shared_filesystem:
        return "a Windows machine does not see this machine's folders; set should_transfer_files = YES"
    outputs = listed_outputs(job)
    for name in (*_program_name(job), *[runner.stdin_name(job, manifest)] * bool(job.stdin), *_inputs(job, manifest)):
        if problem := name_obstacle(name):
            return f"the pool can't transfer {name!r}, which has {problem}; rename it, or send it inside a folder"
    for name in outputs:
        if problem := name_obstacle(name) or ("no name of its own" if arrival_name(name) in ("", ".", "..") else ""):
            return f"the pool can't bring back {name!r}, which has {problem}; write it in a folder, and list that"
    for name, count in Counter(arrival_name(name).lower() for name in set(outputs)).items():
        if count > 1:
            return f"the pool would bring two outputs back as {name!r}; rename one, or list their folders"
    return ""


def _keeps_files(job: Job) -> bool:
    return "SuccessCheckpointExitCode" in job.ad or saves_on_eviction(job.ad)


def _program_name(job: Job) -> list[str]:
    return [runner.executable_name(job)] if job.transfer_executable else []


def _top(path: str) -> str:
    return path.partition("/")[0]
