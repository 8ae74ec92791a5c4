"""The script that travels with a job, and the spec that tells it what to run.

A remote job's folder is its sandbox, and our own files are in `.gridgate/` inside it.
"""

import functools
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from shlex import join, quote
from urllib.parse import quote as quote_url

from translators.classad.jobad import input_named
from translators.job import MASK, NODE, Job, url_scheme
from translators.ledger import Ledger
from translators.runner import checkpoints, parallel
from translators.translation import Document, Manifest, Order

FOLDER = ".gridgate"
SCRIPT = ".gridgate/runner.sh"
SPEC = ".gridgate/job.sh"
RECORD = ".gridgate/record"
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
    *(".job.ad", ".machine.ad", ".update.ad", ".execution_overlay.ad", ".chirp.config"),
)
TRANSFER_COMMANDS = {
    "when_to_transfer_output": "the gateway brings the outputs home when the job exits",
    "transfer_input_files": "the gateway sends them",
    "transfer_output_files": "the gateway brings them home",
    "transfer_output_remaps": "the gateway renames outputs as they land",
    "output_destination": "the gateway delivers the outputs there",
    "preserve_relative_paths": "the gateway keeps the paths",
}

_INCLUDE = re.compile(r"'@(\w+\.\w+)@'")
_NAMES_PER_COMMAND = 200  # keeps a command line far below the kernel's limit
# Whatever started the other nodes on this disk has listed the files of theirs that must come home.
_LIST_OTHER_NODES = f'{{ [ ! -f {FOLDER}/others ] || cat {FOLDER}/others >>"$gg_list"; }}'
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
) -> tuple[Document, ...]:
    """The scripts, the same for all jobs, and SPEC. `directory` is where the payload runs, if not in the sandbox.

    `stand_ins` gives outputs a second path in the sandbox.
    """
    job = order.job
    by_site = sent_by_site(job, site_schemes)
    streams = streams_of(job)
    finish = [] if directory else list(_finish(job, by_site))
    is_parallel, rules = parallel.is_parallel(job), checkpoints.rules_of(job)
    prepare = list((_restore_node if is_parallel else _restore)(job, order.manifest))
    if directory:
        prepare = [f"{{ {line} 2>/dev/null || :; }}" for line in prepare]  # the inputs may not have been sent
    elif job.outputs is None:
        prepare.append("{ remember_files || :; }")
    if rules:
        prepare.append("resume")
    staying = (executable_name(job) if job.transfer_executable else FOLDER, *SITE_FILES, *by_site)
    lines = [
        f"gg_directory={quote(directory)}",
        f"gg_pack={'yes' if pack else ''}",
        *_locate(job, order.manifest, directory),
        f"gg_stdout={_in_sandbox(STDOUT) if job.stdout else '/dev/null'}",
        f"gg_stderr={_in_sandbox(STDOUT if joins_streams(job) else STDERR) if job.stderr else '/dev/null'}",
        f'with_arguments() {{ "$@" {join(job.arguments)}; }}',
        f'with_streams() {{ "$@" {join(name for name in streams if name not in by_site)}; }}',
        f"stays() {{ case $1 in {' | '.join(map(quote, staying))}) ;; *) return 1 ;; esac; }}",
        _function("prepare", " &&\n    ".join(prepare)),
        _function("finish", "\n    ".join(finish)),
    ]
    if stand_ins:
        lines.append(_function("lift_outputs", "\n    ".join(join(["lift", *pair]) for pair in stand_ins.items())))
    if rules:
        lines += _checkpointing(job, rules, directory)

    def text(variables: Mapping[str, str]) -> str:
        spec = "\n".join((*lines, _environment(variables, job.nodes if is_parallel else 0)))
        # The placeholder has a `#`, so it is always within single quotes.
        return "gg_node=${_CONDOR_PROCNO:-0}\n" + spec.replace(NODE, "'\"$gg_node\"'") if is_parallel else spec

    variables = variables_of(job)
    shown = text(variables | dict.fromkeys(job.inherited & variables.keys(), MASK)) if job.inherited else None
    scripts = (script(SCRIPT), script(CHECKPOINT_SCRIPT)) if rules else (script(SCRIPT),)
    return *scripts, Document(SPEC, text(variables), shown)


def claim(ledger: Ledger, order: Order, checkpoint_loss: str = "") -> None:
    """The fates of what the runner and staging do. Nobody does these for a standalone order."""
    if not order.managed:
        return
    for command, reason in (_CLAIMS | TRANSFER_COMMANDS).items():
        ledger.emulated(command, reason)
    checkpoints.claim(ledger, order.job, checkpoint_loss)


def grace_of(job: Job) -> int:
    """Seconds from the request to stop until SIGKILL."""
    return max(0, min(job.ad.integer("JobMaxVacateTime", DEFAULT_GRACE), 2**31))


def executable_name(job: Job) -> str:
    """A transferred executable's path in the sandbox."""
    return _file_name(job.executable)


def stdin_name(job: Job, manifest: Manifest) -> str:
    """As in HTCondor, the job also finds its stdin in the sandbox, under the file's own name."""
    displaced = any(name.endswith(STDIN) for name in (*(file.name for file in manifest.files), *dict(manifest.urls)))
    return STDIN if displaced else _file_name(job.stdin)


def variables_of(job: Job) -> dict[str, str]:
    """The job's variables over HTCondor's thread counts. Inherited ones that describe another sandbox are left out."""
    threads = str(max(1, job.cpus // (job.tasks_per_node or 1)))
    variables = dict.fromkeys(THREAD_VARIABLES, threads)
    for name, value in job.environment.items():
        if name not in job.inherited or not (name in (*SCRATCH_VARIABLES, "PWD") or name.startswith("_CONDOR_")):
            variables[name] = value
    return variables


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
    return base + quote_url(destination[len(base) :], errors="surrogateescape")


def sent_by_site(job: Job, site_schemes: frozenset[str]) -> dict[str, str]:
    """Sandbox path to URL, for the outputs that the site sends itself: those whose names are known beforehand."""
    if not site_schemes:
        return {}
    named = {name: name for name in job.remaps} if job.outputs is None else output_paths(job)
    urls = {path: job.destination(output) for output, path in named.items()}
    urls |= {path: job.stream_destination(name) for path, name in streams_of(job).items()}
    sent = {path: escaped(job, url) for path, url in urls.items() if url_scheme(url) in site_schemes - {"file"}}
    return {path: url for path, url in sent.items() if url not in job.gateway_urls}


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


def _locate(job: Job, manifest: Manifest, directory: str) -> Iterator[str]:
    """A job that runs in place uses the originals, unless copies were sent."""
    if job.transfer_executable:
        yield f"gg_program={_in_sandbox(executable_name(job))}"
        if directory:
            yield f'[ -e "$gg_program" ] || gg_program={quote(posixpath.join(directory, job.executable))}'
    else:
        yield f"gg_program={quote(job.executable)}"
    yield f"gg_stdin={_in_sandbox(stdin_name(job, manifest)) if job.stdin else '/dev/null'}"
    if job.stdin and directory:
        yield f'[ -e "$gg_stdin" ] || gg_stdin={quote(posixpath.join(directory, job.stdin))}'


def _environment(variables: Mapping[str, str], nodes: int) -> str:
    words = [f'{name}="$gg_sandbox"' for name in SCRATCH_VARIABLES]
    words.append('_CONDOR_JOB_IWD="$PWD"')
    words += (quote(f"{name}={value}") for name, value in variables.items())
    if nodes:
        words += ('_CONDOR_PROCNO="$gg_node"', f"_CONDOR_NPROCS={nodes}")
        words.append('_CONDOR_REMOTE_SPOOL_DIR="${_CONDOR_REMOTE_SPOOL_DIR:-$gg_own}"')
    path = quote(variables["PATH"]) if "PATH" in variables else "$PATH"
    return f"gg_path={path}\n" + _function("with_variables", " \\\n        ".join(['"$@"', *words])) + "\n"


def _restore(job: Job, manifest: Manifest) -> Iterator[str]:
    """Uploads that go file by file lose modes and empty folders."""
    parents = {posixpath.dirname(file.name) for file in manifest.files}
    yield from _commands("mkdir -p", (f.name for f in manifest.files if f.is_folder and f.name not in parents))
    by_mode: dict[int, list[str]] = {}
    for file in manifest.files:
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
    yield _function("checkpoint_files", "\n    ".join(listing))


def _commands(command: str, names: Iterable[str]) -> Iterator[str]:
    paths = [f"./{name}" for name in names]
    for start in range(0, len(paths), _NAMES_PER_COMMAND):
        yield f"{command} {join(paths[start : start + _NAMES_PER_COMMAND])}"


def _finish(job: Job, by_site: Mapping[str, str]) -> Iterator[str]:
    if job.outputs is None:
        yield "list_new_files"
    for output, path in output_paths(job).items():
        if path.startswith(f"{FOLDER}/"):
            yield join(["ln", "-sfn", "--", posixpath.join("..", output), path])
        stream = stream_named(job, output)
        if stream and path in by_site:
            yield join(["stand_in", stream, path])
        line = join(["expect" if path in by_site else "bring", path, output])
        yield f"[ ! -e {quote(path)} ] || {line}" if stream else line
