"""The script that travels with a job, and the spec that tells it what to run.

A remote job's folder is its sandbox, and our own files are in `.gridgate/` inside it.
"""

import functools
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from shlex import join, quote

from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.jobad import input_named, is_dag, is_script, script_system
from translators.classad.words import split_words, to_variables
from translators.job import MASK, NODE, SCRATCH, Job, url_scheme
from translators.ledger import Ledger
from translators.runner import checkpoints, credentials, parallel, sharing, standard, steps, surroundings, urls
from translators.translation import Document, Manifest, Order

FOLDER = ".gridgate"
SCRIPT = ".gridgate/runner.sh"
SPEC = ".gridgate/job.sh"
RECORD = ".gridgate/record"
USAGE = ".gridgate/usage"  # a record of the run so far
STDOUT = ".gridgate/stdout"
STDERR = ".gridgate/stderr"
STDIN = ".gridgate/stdin"  # only when another input has taken stdin's own name
INPUT_ARCHIVE = ".gridgate/in.tar"
OUTPUT_LIST = ".gridgate/outputs"
OUTPUT_ARCHIVE = ".gridgate/out.tar"
CHECKPOINT_SCRIPT = ".gridgate/checkpoint.sh"

DEFAULT_GRACE = 5
SCRATCH_VARIABLES = ("_CONDOR_SCRATCH_DIR", "TMPDIR", "TMP", "TEMP")
THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "JULIA", "TF")),
    *("OMP_THREAD_LIMIT", "GOMAXPROCS", "CUBACORES", "PYTHON_CPU_COUNT", "ROOT_MAX_THREADS"),
    "TF_LOOP_PARALLEL_ITERATIONS",
)
# What ARC and HTCondor keep in a job's folder, and may rewrite while it runs.
SITE_FILES = (
    *("user.proxy", "_condor_stdout", "_condor_stderr"),
    *(".job.ad", ".machine.ad", ".update.ad", ".update.ad.tmp", ".execution_overlay.ad", ".chirp.config"),
)
TRANSFER_COMMANDS = {
    "when_to_transfer_output": "the gateway brings the outputs home when the job exits",
    "transfer_input_files": "the gateway sends them",
    "transfer_output_files": "the gateway brings them home",
    "transfer_output_remaps": "the gateway renames outputs as they land",
    "output_destination": "the gateway delivers the outputs there",
    "preserve_relative_paths": "the gateway keeps the paths",
}
MIRRORED = "the gateway copies what is new about twice a minute, where it can read the job's folder"

_NO_FILES = Manifest()
_JOB_IDS = {"sge": "JOB_ID", "pbs": "PBS_JOBID"}  # the variables by which a job knows that these systems run it
_INCLUDE = re.compile(r"'@([\w/]+\.\w+)@'")
_NAMES_PER_COMMAND = 200  # keeps a command line far below the kernel's limit
# Whatever started the other nodes on this disk has listed the files of theirs that must come home.
_LIST_OTHER_NODES = f'{{ [ ! -f {FOLDER}/others ] || cat {FOLDER}/others >>"$gg_list"; }}'
# Once checkpoint.sh has put Python in the program's place, these lead the job's own arguments.
_TO_KEEPER = (
    f'${{gg_kept:+{join(standard.BOOT)} "$gg_own/lib" "$gg_keeper" "$gg_sandbox" "$gg_record"'
    f' "$gg_sandbox"/{checkpoints.SAVED} "$gg_list" "$gg_kept"}} '
)
_CLAIMS = {
    "executable": "the runner starts it",
    "transfer_executable": "the gateway sends the executable, or leaves it to the node",
    "arguments": "the runner passes them exactly",
    "environment": "the runner sets them exactly, over the site's own",
    "getenv": "the runner sets the variables as they were at submit",
    "input": "the gateway sends the file, and the runner connects it",
    "output": "the runner captures it, and the gateway brings it home",
    "error": "the runner captures it, and the gateway brings it home",
    "should_transfer_files": "the gateway moves the files",
}


def documents(
    order: Order,
    *,
    pack: bool,
    directory: str = "",
    site_schemes: frozenset[str] = frozenset(),
    stand_ins: Mapping[str, str] = {},
    names_at_node: Mapping[str, str] = {},
    setup: str = "",
    keeps_modes: bool = False,
) -> tuple[Document, ...]:
    """The scripts, the same for all jobs, and SPEC. `directory` is where the payload runs, if not in the sandbox.

    `stand_ins` gives outputs a second path in the sandbox. `names_at_node` has a shell word for each of STDIN, STDOUT
    and STDERR whose name only the node knows. `setup` is shell text that runs last before the payload.
    With `keeps_modes`, files reach the sandbox with their modes.
    """
    job = order.job
    by_site = sent_by_site(job, site_schemes)
    streams = streams_of(job)
    finish = [*(() if directory else _finish(job, by_site)), *_send_streams(job)]
    is_parallel, rules = parallel.is_parallel(job), checkpoints.rules_of(job)
    prepare = list(_restore_node(job, order.manifest) if is_parallel else _restore(job, order.manifest, keeps_modes))
    if directory:
        prepare = [f"{{ {line} 2>/dev/null || :; }}" for line in prepare]  # the inputs may not have been sent
    before_job = [*steps.prologue(job), *_fetches(job, order.manifest)]
    last_steps = ["{ remember_files || :; }"] * (not directory and job.outputs is None) + ["resume"] * bool(rules)
    if before_job:
        before_job += [f'{{ cd "$gg_sandbox" && {line} && cd "${{gg_directory:-.}}"; }}' for line in last_steps]
    else:
        prepare += last_steps
    staying = (FOLDER, *staying_files(job), *by_site)
    lines = [
        f"gg_directory={quote(directory)}",
        f"gg_pack={'yes' if pack else ''}",
        f"gg_received={sum(file.size for file in order.manifest.files)}",
        *_locate(job, order.manifest, directory, names_at_node.get(STDIN, "")),
        f"gg_stdout={_in_sandbox(STDOUT) if job.stdout else '/dev/null'}",
        f"gg_stderr={_in_sandbox(STDOUT if joins_streams(job) else STDERR) if job.stderr else '/dev/null'}",
        f'with_arguments() {{ "$@" {_TO_KEEPER * standard.applies(job)}{join(job.arguments)}; }}',
        f'with_streams() {{ "$@" {join(name for name in streams if name not in by_site)}; }}',
        f"stays() {{ case $1 in {' | '.join(map(quote, staying))}) ;; *) return 1 ;; esac; }}",
        _function("prepare", " &&\n    ".join(prepare)),
        _function("finish", "\n    ".join(finish)),
        _function("set_up", "\n    ".join(filter(None, (*_set_up(job, names_at_node), setup)))),
    ]
    if job.prologue or _has_node_ways(job):
        lines += (steps.LOAD, _function("before_job", " &&\n    ".join(before_job)))
        lines.append(_function("found", steps.new_files(job, lambda name: _sent_to(job, name)) or 'list "$1"'))
    if (umask := surroundings.umask_of(job)) is not None:
        lines.append(f"umask {umask:03o}")
    if stand_ins:
        lines.append(_function("lift_outputs", "\n    ".join(join(["lift", *pair]) for pair in stand_ins.items())))
    if rules:
        lines += _checkpointing(job, rules, directory)

    def text(variables: Mapping[str, str], ad: str) -> str:
        ads = f"gg_job_ad={quote(ad)}", f"gg_machine_ad={quote(surroundings.ad_text(Ad(surroundings.slot_of(job))))}"
        spec = "\n".join((*lines, *ads, _environment(job, variables)))
        # A placeholder has a `#`, so it is always within single quotes.
        spec = spec.replace(SCRATCH, "'\"$gg_sandbox\"'")
        return "gg_node=${_CONDOR_PROCNO:-0}\n" + spec.replace(NODE, "'\"$gg_node\"'") if is_parallel else spec

    variables = variables_of(job, order.manifest)
    inherited = [name for name in job.inherited if variables.get(name) == job.environment.get(name) is not None]
    shown = text(variables | dict.fromkeys(inherited, MASK), MASK)  # the ad has the variables too
    scripts = (script(SCRIPT), script(CHECKPOINT_SCRIPT)) if rules else (script(SCRIPT),)
    return *scripts, Document(SPEC, text(variables, surroundings.job_ad(job, private=False)), shown)


def claim(
    ledger: Ledger,
    order: Order,
    checkpoint_loss: str = "",
    *,
    reach: bool = True,
    site_schemes: frozenset[str] = frozenset(),
) -> None:
    """The fates of what the runner and staging do. Nobody does these for a standalone order.

    Without `reach`, the gateway can neither read nor write the folder of a job that it has sent.
    """
    if not order.managed:
        return
    job = order.job
    for command, reason in (_CLAIMS | TRANSFER_COMMANDS).items():
        ledger.emulated(command, reason)
    checkpoints.claim(ledger, job, checkpoint_loss)
    credentials.claim(ledger, job, "" if reach else "it is not renewed once the job is sent")
    sharing.claim(ledger, job)
    sharing.claim_streaming(ledger, job, MIRRORED if reach else "")
    surroundings.claim(ledger, job)
    urls.claim(ledger, job, site_schemes)


def grace_of(job: Job, usual: int = DEFAULT_GRACE) -> int:
    """Seconds from the request to stop until SIGKILL."""
    usual = 2**31 if is_dag(job.ad) else usual  # a removed DAG still runs its FINAL node
    return max(0, min(job.ad.integer("JobMaxVacateTime", usual), 2**31))


def executable_name(job: Job) -> str:
    """A transferred executable's path in the sandbox."""
    return _file_name(job.executable)


def stdin_name(job: Job, manifest: Manifest) -> str:
    """As in HTCondor, the job also finds its stdin in the sandbox, under the file's own name."""
    displaced = any(name.endswith(STDIN) for name in (*(file.name for file in manifest.files), *dict(manifest.urls)))
    return STDIN if displaced else _file_name(job.stdin)


def staying_files(job: Job) -> tuple[str, ...]:
    """The names in the sandbox that never count as new files."""
    return *[executable_name(job)] * job.transfer_executable, *SITE_FILES, *credentials.files_of(job)


def variables_of(job: Job, manifest: Manifest = _NO_FILES) -> dict[str, str]:
    """The job's variables over HTCondor's thread counts. Inherited ones that describe another sandbox are left out.

    An sbatch script gets no thread counts, and keeps the TMPDIR of the shell that submitted it.
    """
    threads = str(max(1, job.cpus // (job.tasks_per_node or 1)))
    variables = {} if is_script(job) else dict.fromkeys(THREAD_VARIABLES, threads)
    stale = ("PWD",) if is_script(job) else (*SCRATCH_VARIABLES, "PWD")
    for name, value in job.environment.items():
        if name not in job.inherited or not (name in stale or name.startswith("_CONDOR_")):
            variables[name] = value
    for name, value in credentials.variables_of(job, manifest).items():
        if name in job.inherited or name not in job.environment:
            variables[name] = value
    return variables


def stand_in_variables(job: Job) -> dict[str, str]:
    """What a batch script is told of its allocation where its own system does not run it."""
    variables = to_variables(split_words(job.ad.text(own_attributes.LOCAL_ENVIRONMENT)))
    restarts = job.ad.integer("NumJobStarts")
    return variables | {"SLURM_RESTART_COUNT": str(restarts)} if "SLURM_JOB_ID" in variables and restarts else variables


def joins_streams(job: Job) -> bool:
    """Whether stderr goes into stdout's file."""
    if not job.stdout or not job.stderr or job.stdout.rpartition("/")[2] != job.stderr.rpartition("/")[2]:
        return False
    return posixpath.normpath(job.path(job.stdout)) == posixpath.normpath(job.path(job.stderr))


def streams_of(job: Job) -> dict[str, str]:
    """The sandbox paths of the streams that are kept, with the names that the job file gives them."""
    streams = {STDOUT: job.stdout} if job.stdout else {}
    if job.stderr and not joins_streams(job):
        streams[STDERR] = job.stderr
    return streams


def stream_named(job: Job, output: str) -> str:
    """The stream that stands in for a listed output of its name, if the job writes no such file."""
    for path, name in streams_of(job).items():
        if posixpath.normpath(output) in (posixpath.normpath(name), posixpath.basename(name)):
            return path
    return ""


def output_paths(job: Job) -> dict[str, str]:
    """Each listed output's path in the sandbox. One that lies outside is reached through a link in FOLDER."""
    paths = {}
    for index, output in enumerate(job.outputs or ()):
        path = posixpath.normpath(output)
        paths[output] = f"{FOLDER}/outside-{index}" if path.split("/")[0] in ("", "..") else path
    return paths


def escaped(job: Job, destination: str) -> str:
    """A destination with the file name that was appended to a URL `output_destination` percent-encoded."""
    base = job.output_destination
    if not url_scheme(base) or not destination.startswith(base) or destination in job.remaps.values():
        return destination
    return base + urls.encoded(base, destination[len(base) :])


def sent_by_site(job: Job, site_schemes: frozenset[str]) -> dict[str, str]:
    """Sandbox path to URL, for the outputs that the site sends itself: those whose names are known beforehand."""
    bound = bound_for(job, site_schemes)
    return {path: url for path, url in bound.items() if urls.is_left_to_site(job, url, site_schemes)}


def bound_for(job: Job, schemes: frozenset[str]) -> dict[str, str]:
    """As `sent_by_site`, whoever sends them."""
    if not schemes:
        return {}
    named = {name: name for name in job.remaps} if job.outputs is None else output_paths(job)
    places = {path: job.destination(output) for output, path in named.items()}
    places |= {path: job.stream_destination(name) for path, name in streams_of(job).items()}
    return {path: escaped(job, url) for path, url in places.items() if url_scheme(url) in schemes - {"file"}}


@functools.cache
def script(name: str, folder: Path = Path(__file__).parent) -> Document:
    """Load the script whose path in the sandbox is `name`. A word `'@FILE@'` in it becomes that file's text."""

    def read(file: str) -> str:
        return (folder / file).read_text(encoding="utf-8")

    return Document(name, _INCLUDE.sub(lambda word: quote(read(word[1])), read(posixpath.basename(name))))


@functools.lru_cache(maxsize=64)
def _file_name(source: str) -> str:
    return input_named(source).name


def _in_sandbox(name: str) -> str:
    return f'"$gg_sandbox"/{quote(name)}'


def _function(name: str, body: str) -> str:
    return f"{name}() {{\n    {body or ':'}\n}}"


def _locate(job: Job, manifest: Manifest, directory: str, stdin_at_node: str) -> Iterator[str]:
    """A job that runs in place uses the original program, which may look for its neighbours, if it is unchanged."""
    if job.transfer_executable:
        yield f"gg_program={_in_sandbox(executable_name(job))}"
        if directory:
            yield f"gg_original={quote(job.path(job.executable))}"
    else:
        yield f"gg_program={quote(job.executable)}"
    if job.ad.value(own_attributes.SHELL_FALLBACK):
        yield "gg_fallback=yes"
    yield f"gg_stdin={stdin_at_node or (_in_sandbox(stdin_name(job, manifest)) if job.stdin else '/dev/null')}"
    if job.stdin and directory and not stdin_at_node:
        yield f'[ -e "$gg_stdin" ] || gg_stdin={quote(job.path(job.stdin))}'


def _set_up(job: Job, names_at_node: Mapping[str, str]) -> Iterator[str]:
    mode = "append" if job.ad.value(own_attributes.APPENDS) else "truncate"
    for path, name in streams_of(job).items():
        if sharing.is_live(job, name):
            destination = job.stream_destination(name)
            reach = "shared" if job.is_shared(destination) else "unsure"
            yield f"go_live {posixpath.basename(path)} {names_at_node.get(path) or quote(destination)} {mode} {reach}"
    if job.nodes == 1 and not is_script(job):  # other nodes would lack the link
        yield f"shorten_tmp {surroundings.MAX_TMPDIR}"
    if stand_ins := stand_in_variables(job):
        words = (f"{name}={value}" for name, value in stand_ins.items())
        yield f'[ -n "${{{_JOB_IDS.get(script_system(job.ad), "SLURM_JOB_ID")}-}}" ] || export {join(words)}'
    yield surroundings.ulimit_commands(surroundings.own_limits(job)).rstrip("; ")


def _environment(job: Job, variables: Mapping[str, str]) -> str:
    words = ['_CONDOR_SCRATCH_DIR="$gg_sandbox"', '_CONDOR_JOB_IWD="$PWD"']
    words += ('_CONDOR_JOB_AD="$gg_job_ad_file"', '_CONDOR_MACHINE_AD="$gg_machine_ad_file"')
    if is_script(job):
        words.append('TMPDIR="${TMPDIR:-/tmp}"')
    else:
        words += (f'{name}="$gg_tmp"' for name in SCRATCH_VARIABLES[1:])
        words += ("BATCH_SYSTEM=HTCondor", '_CONDOR_SLOT="${_CONDOR_SLOT:-slot1}"')
    words += (quote(f"{name}={value}") for name, value in variables.items())
    if parallel.is_parallel(job):
        words += ('_CONDOR_PROCNO="$gg_node"', f"_CONDOR_NPROCS={job.nodes}")
        words.append('_CONDOR_REMOTE_SPOOL_DIR="${_CONDOR_REMOTE_SPOOL_DIR:-$gg_own}"')
    path = quote(variables["PATH"]) if "PATH" in variables else "$PATH"
    words.append('${gg_tools:+"PATH=$gg_tools:$gg_path"}')
    start = 'with_changes "$@"' if job.prologue else '"$@"'
    return f"gg_path={path}\n" + _function("with_variables", " \\\n        ".join([start, *words])) + "\n"


def _restore(job: Job, manifest: Manifest, keeps_modes: bool = False) -> Iterator[str]:
    """Uploads that go file by file lose modes and empty folders."""
    parents = {posixpath.dirname(file.name) for file in manifest.files}
    yield from _commands("mkdir -p", (f.name for f in manifest.files if f.is_folder and f.name not in parents))
    by_mode: dict[int, list[str]] = {}
    for file in manifest.files:
        if file.is_folder or not keeps_modes:
            by_mode.setdefault(file.mode, []).append(file.name)
    programs = job.executable_inputs | ({executable_name(job)} if job.transfer_executable else set())
    by_mode.setdefault(0o755, []).extend(name for name, _ in manifest.urls if name in programs)
    for mode, names in by_mode.items():
        yield from _commands(f"chmod {mode & 0o777:o}", names)


def _restore_node(job: Job, manifest: Manifest) -> Iterator[str]:
    common, own = parallel.split_files(manifest)
    yield _LIST_OTHER_NODES
    yield from _restore(job, manifest._replace(files=common))
    for node, files in own.items():
        folder = parallel.own_folder(node)
        steps = (f"mkdir -p {folder}", f"cp -Rpf {folder}/. .", *_restore(job, Manifest(tuple(files))))
        yield f'{{ [ "$gg_node" != {node} ] || {{ {" && ".join(steps)}; }}; }}'


def _checkpointing(job: Job, rules: checkpoints.Rules, directory: str) -> Iterator[str]:
    """A job that runs in place has its files where it will find them again."""
    listing = [join(["list", *streams_of(job)])] if rules.keeps_streams and streams_of(job) else []
    if rules.names is None and not directory:
        listing.append("list_new_files")
    for name in map(quote, () if directory else rules.names or ()):
        listing.append(f"bring {name}" if rules.needs_all else f"[ ! -e {name} ] || list {name}")
    yield f'. "$gg_sandbox"/{CHECKPOINT_SCRIPT}'
    yield f"gg_checkpoint_code={'' if rules.exit_code is None else rules.exit_code}"
    yield f"gg_save_on_eviction={'yes' if rules.on_eviction else ''}"
    if standard.applies(job):
        yield f"gg_keeper={quote(standard.settings(job, job.dmtcp, staying_files(job)))}"
    yield _function("checkpoint_files", "\n    ".join(listing))


def _commands(command: str, names: Iterable[str]) -> Iterator[str]:
    paths = [f"./{name}" for name in names]
    for start in range(0, len(paths), _NAMES_PER_COMMAND):
        yield f"{command} {join(paths[start : start + _NAMES_PER_COMMAND])}"


def _finish(job: Job, by_site: Mapping[str, str]) -> Iterator[str]:
    if job.outputs is None:
        yield "list_new_files found" if _has_node_ways(job) else "list_new_files"
    for output, path in output_paths(job).items():
        if path.startswith(f"{FOLDER}/"):
            yield join(["ln", "-sfn", "--", posixpath.join("..", output), path])
        stream = stream_named(job, output)
        send = steps.send(job, path, _sent_to(job, output)) if _has_node_ways(job) else ""
        if stream and (send or path in by_site):
            yield join(["stand_in", stream, path])
        line = join(["expect" if send or path in by_site else "bring", path, output]) + (send and f" && {send}")
        yield f"[ ! -e {quote(path)} ] || {{ {line}; }}" if stream else line


def _has_node_ways(job: Job) -> bool:
    return bool(job.url_ways.paths or job.url_ways.commands)


def _sent_to(job: Job, output: str) -> str:
    return escaped(job, job.destination(output))


def _send_streams(job: Job) -> Iterator[str]:
    for path, name in streams_of(job).items() if _has_node_ways(job) else ():
        if command := steps.send(job, path, escaped(job, job.stream_destination(name))):
            yield command


def _fetches(job: Job, manifest: Manifest) -> Iterator[str]:
    if _has_node_ways(job):
        program = {executable_name(job): job.executable} if job.transfer_executable else {}
        sources = {item.name: item.source for item in job.inputs if not job.shared_filesystem} | program
        sources |= {stdin_name(job, manifest): job.stdin} if job.stdin else {}
        yield from steps.fetches(job, sources, job.executable_inputs | program.keys())
