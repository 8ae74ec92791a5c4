"""What the gateway sends to Slurm: one batch script for each array of like jobs, and the runner's documents."""

import hashlib
import json
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from translators import runner
from translators.batch.slurm import directives, rest_job
from translators.batch.slurm.directives import Options
from translators.batch.slurm.facts import SlurmFacts
from translators.batch.slurm.options import options_for
from translators.job import Job
from translators.ledger import Ledger
from translators.runner import parallel
from translators.translation import Document, Order, Translation

TARGET = "slurm"
SCRIPT = "job.sbatch"
REST_JOB = "job.json"
DEFAULT_WORKDIR = "~/.gridgate/work"
DEFAULT_ARRAY_SIZE = 1001  # Slurm's own default for MaxArraySize
SHARED = f"{runner.FOLDER}/shared"  # links to inputs that other sandboxes may have too
NODES_SCRIPT = f"{runner.FOLDER}/nodes.sh"

_MAX_NAME = 100
# A job sent by REST starts with no variables but those that were sent.
_ACCOUNT = 'export USER="$SLURM_JOB_USER" LOGNAME="$SLURM_JOB_USER"\neval "export HOME; HOME=~$USER"\n'
_BODY = """\
# Only the first Slurm job to make the token's marker runs the payload.
set -C
if ! {{ echo "{slurm_id}/{tag} $SLURM_JOB_ID" >"marks/$1"; }} 2>/dev/null; then
    [ -e "marks/$1" ] || echo "the node can't write in $PWD/marks" >&2
    [ -d "jobs/$1" ] || rm -f "logs/{slot}"
    exit 1
fi
cd "jobs/$1" || exit 1
[ ! -d {shared} ] || cp -Rp {shared}/. . || exit 1
exec /bin/sh {start}
"""


class Batch(NamedTuple):
    """The jobs of one script. The tag ends their Slurm job's name, and the nth token is the nth array element."""

    tokens: tuple[str, ...]
    clusters: str = ""

    @classmethod
    def of(cls, script: str) -> "Batch":
        (tokens,) = re.findall(r"^set -- (.*)$", script, re.MULTILINE)
        clusters = re.search(r"^#SBATCH --clusters=([\w.,-]+)$", script, re.MULTILINE)
        return cls(tuple(tokens.split()), clusters[1] if clusters else "")

    @property
    def is_array(self) -> bool:
        return len(self.tokens) > 1

    @property
    def tag(self) -> str:
        """A lone job's own token, or else one of the same form that stands for exactly this list."""
        first = self.tokens[0]
        return first[:8] + hashlib.sha256(" ".join(self.tokens).encode()).hexdigest()[:16] if self.is_array else first


def write(
    orders: Sequence[Order],
    facts: SlurmFacts,
    *,
    workdir: str = DEFAULT_WORKDIR,
    max_array_size: int = DEFAULT_ARRAY_SIZE,
    rest: bool = False,
) -> list[Translation]:
    ledgers = [Ledger(order, TARGET) for order in orders]
    alike: dict[tuple[object, ...], list[int]] = {}
    asked: list[Options] = []
    for position, (order, ledger) in enumerate(zip(orders, ledgers, strict=True)):
        options = {"job-name": _name(order, ledger)} | options_for(order, facts, ledger)
        asked.append(rest_job.keep_sayable(options, ledger) if rest else options)
        runner.claim(ledger, order)
        if parallel.is_parallel(order.job):
            parallel.claim(ledger, "the gateway starts the executable on each node, with srun")
        alike.setdefault((order.job.cluster, _start(order.job), *asked[-1].items()), []).append(position)

    descriptions: dict[int, tuple[Document, ...]] = {}
    size = max(1, max_array_size)
    for positions in alike.values():
        for start in range(0, len(positions), size):
            members = positions[start : start + size]
            batch = Batch(tuple(orders[member].token for member in members))
            described = _describe(batch, asked[members[0]], _start(orders[members[0]].job), workdir, rest)
            descriptions |= dict.fromkeys(members, described)
    return [
        Translation(TARGET, descriptions[position] + _runner_documents(order), ledgers[position].fates())
        for position, order in enumerate(orders)
    ]


def gateway_folder(workdir: str, gateway_id: str) -> str:
    """Each gateway has a private folder of its own in `workdir`."""
    return posixpath.join(workdir, gateway_id)


def shell_path(path: str) -> str:
    """One shell word. A path that is not absolute starts at the home folder of the shell's user."""
    return quote(path) if path.startswith("/") else f'"$HOME"/{quote(path.removeprefix("~/"))}'


def _name(order: Order, ledger: Ledger) -> str:
    name = re.sub(r"[\x00-\x1f\x7f|]", "_", order.job.name)[:_MAX_NAME] or "gridgate"
    cleaned = "" if name == order.job.name else f"; it is cut to {_MAX_NAME} characters, with `_` for `|` and controls"
    reason = f"the gateway adds a tag, by which it finds the job{cleaned}"
    ledger.approximate("batch_name", directives.spell("job-name", f"{name}.TAG"), reason)
    return name


def _start(job: Job) -> str:
    if parallel.node_count(job) == 1:
        return runner.SCRIPT
    linger = "all" if parallel.waits_for_all(job) else parallel.LINGER
    return f"{NODES_SCRIPT} {job.nodes} {linger} {runner.grace_of(job)}"


def _describe(batch: Batch, asked: Options, start: str, workdir: str, rest: bool) -> tuple[Document, ...]:
    tag = batch.tag
    folder = gateway_folder(workdir, tag[:8])
    options = asked | {"job-name": f"{asked['job-name']}.{tag}", "no-requeue": None, "export": "ALL"}
    log = f"logs/{tag}_%a" if batch.is_array else f"logs/{tag}"
    if folder.startswith("/"):  # else sbatch is run in it
        options["chdir"] = folder
        log = f"{folder.replace('%', '%%')}/{log}"
    options |= {"output": log, "open-mode": "append"}
    if batch.is_array:
        options["array"] = f"0-{len(batch.tokens) - 1}"
    script = "".join(
        (
            "#!/bin/sh\n",
            directives.render(options),
            _ACCOUNT if rest else "",
            f"cd {shell_path(folder)} || exit 1\n",
            f"set -- {' '.join(batch.tokens)}\n",
            'shift "$SLURM_ARRAY_TASK_ID"\n' if batch.is_array else "",
            _BODY.format(
                slurm_id="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" if batch.is_array else "$SLURM_JOB_ID",
                tag=tag,
                slot=f"{tag}_$SLURM_ARRAY_TASK_ID" if batch.is_array else tag,
                shared=SHARED,
                start=start,
            ),
        )
    )
    if not rest:
        return (Document(SCRIPT, script),)
    job = rest_job.job_for({"chdir": folder} | options, script)
    return Document(SCRIPT, script), Document(REST_JOB, json.dumps({"job": job}, indent=1) + "\n")


def _runner_documents(order: Order) -> tuple[Document, ...]:
    documents = runner.documents(order, pack=False, directory=order.job.iwd if order.job.shared_filesystem else "")
    if parallel.node_count(order.job) == 1:
        return documents
    return runner.script(NODES_SCRIPT, Path(__file__).parent), *documents
