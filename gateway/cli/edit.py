"""`gridgate qedit` and `prio`."""

import itertools
import re
import shlex

from gateway import Gateway, Status
from gateway.api.ids import constraint_for
from gateway.api.queue_view import JobFilter
from gateway.cli import printing, schedd
from gateway.cli.adfiles import read_ads
from gateway.cli.choosing import choose
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.formatting import job_id
from translators.ad import Ad, Expr, Value
from translators.classad import classads
from translators.errors import InputError
from translators.htcondor.read import values
from translators.job import KIB, MIB

_UNITS = {"requestmemory": MIB, "requestdisk": KIB}
_SUBMIT_NAMES = re.compile(r"request_(cpus|memory|disk|gpus)|batch_(queue|runtime)|grid_resource", re.IGNORECASE)
_REQUESTS = re.compile(r"Request(Cpus|Memory|Disk|GPUs)", re.IGNORECASE)
_CONDITIONS = re.compile(r"Requirements|Periodic(Hold|Release|Remove)|OnExit(Hold|Remove)", re.IGNORECASE)
_PRIORITY = re.compile(r"[+-]?[0-9]{1,9}")


def _qedit(arguments: Arguments) -> int:
    gate = Gateway()
    ids, constraint, words = _restriction(arguments)
    if (site := schedd.site_named(gate, arguments)) is not None:
        with gate._front.queue() as queue:
            ids = [job_id(ad) for ad in queue.queued(JobFilter(ids, constraint, site=site))] or ["0"]
    edits = Ad(pair for use in arguments.all("-edits") for ad in read_ads(use.values[0]) for pair in ad.pairs())
    edits.merge(_edits(words))
    if not edits:
        raise InputError("give an attribute and its value, as in `gridgate qedit 12.0 RequestMemory 2048`")
    with gate._front.queue() as queue:
        if first := next(queue.queued(JobFilter(ids, constraint)), None):
            _warn_of_no_effect(edits, first)
    strict = "--strict" in arguments
    if "-dry-run" in arguments:
        changes = gate._front.try_edit(ids, constraint, edits, strict=strict)
    else:
        changes = gate.edit(*ids, attributes=edits, constraint=constraint, strict=strict)
    printing.warn(*changes.warnings)
    count = len(changes.done)
    if not count:
        raise InputError("no such job is in the queue, so no attributes were set; `gridgate q` lists the jobs")
    for name in sorted(edits, key=str.lower):
        print(f'{"Can " * ("-dry-run" in arguments)}Set attribute "{name}" for {count} matching jobs.')
    return 0


def _restriction(arguments: Arguments) -> tuple[list[str], str, list[str]]:
    """Return the ids, the constraint and the remaining words. A job must meet every kind of restriction given."""
    ids = list(itertools.takewhile(lambda word: word[:1].isdigit(), arguments.words))
    words = arguments.words[len(ids) :]
    ids += [job for use in arguments.all("-jobids") for job in re.findall(r"[^,\s]+", use.values[0])]
    owners = [use.values[0] for use in arguments.all("-owner")]
    if not (ids or owners or "-constraint" in arguments):
        if len(words) + ("-edits" in arguments) < 2 or "=" in words[0]:
            raise InputError("name the jobs first, as in `gridgate qedit 12.0 RequestMemory 2048`")
        owners.append(words.pop(0))
    return ids, printing.constraint_of(arguments, constraint_for([], owners)), words


def _edits(words: list[str]) -> list[tuple[str, Value]]:
    pairs, rest = [], iter(words)
    for word in rest:
        name, joined, text = (part.strip() for part in word.partition("="))
        if not joined and (text := next(rest, "")) == "=":
            text = next(rest, "")
        if not text.strip():
            raise InputError(f"a value must follow {name}; the jobs come first, as in `gridgate qedit 12.0 {name} 1`")
        if _SUBMIT_NAMES.fullmatch(name):
            meant = name.title().replace("_", "")
            raise InputError(f"{name} is the submit file's word; the job's attribute is {meant}")
        pairs.append((name, _value(name, text)))
    return pairs


def _value(name: str, text: str) -> Value:
    if repeated := re.match(rf"\s*{re.escape(name)}\s*=(?![=?]|!=)\s*", text, re.IGNORECASE):
        text = text[repeated.end() :]
        printing.warn(f"the value need not repeat `{name} =`, and HTCondor refuses it; it is taken as {text}")
    if name.lower() in _UNITS and (size := values.size(text.strip(), _UNITS[name.lower()])) is not None:
        return size
    try:
        return classads.parse(text)
    except InputError as error:
        raise InputError(f"no attributes were set; the value of {name}: {error}. Text goes in '\"quotes\"'") from None


def _warn_of_no_effect(edits: Ad, job: Ad) -> None:
    for name, value in edits.pairs():
        # The shell takes one pair of quotes away, and what is left reads as the name of an attribute.
        is_bare = isinstance(value, Expr) and re.fullmatch(r"[\w.]+( [-/] [\w.]+)*", value.text)
        is_void = is_bare and classads.evaluate(value, job | edits) in (None, classads.ERROR)
        if _CONDITIONS.fullmatch(name):
            if isinstance(value, str):
                printing.warn(f"{name} is set to text, which is never true; leave out the double quotes around it")
        elif _REQUESTS.fullmatch(name):
            if is_void:
                printing.warn(f"{name} is set to `{value}`, which has no value, so it asks for nothing; give a number")
            elif job.value("JobStatus") == Status.RUNNING:
                printing.warn(f"a running job keeps its {name} until it starts again, as after `gridgate vacate-job`")
        elif is_void and isinstance(job.value(name), str | None) and name.lower() != "rank":
            meant = shlex.quote(classads.quote(str(value).replace(" ", "")))
            printing.warn(f"{name} is set to an expression that has no value; for text, write {meant}")


def _prio(arguments: Arguments) -> int:
    steps = [word for word in arguments.words if word[:1] in ("+", "-")]
    given = [*steps, *(use.values[0] for use in arguments.all("-p"))]
    if len(given) != 1 or not _PRIORITY.fullmatch(given[0]):
        raise InputError("give one new priority, as in -p 5, or one step, as in +1 or -1")
    words = [word for word in arguments.words if word not in steps]
    if not words and "-all" not in arguments:
        raise InputError("name a job, a cluster or an owner, or give -all")
    ids, by_owner = choose(words)
    constraint = by_owner if words else "true"
    changes = Gateway().set_priority(*ids, priority=int(given[0]), relative=bool(steps), constraint=constraint)
    printing.warn(*changes.warnings)
    if not changes.done:
        printing.warn("no such job is in the queue")  # no error in HTCondor either, since jobs leave at any time
    return 0


QEDIT = Verb(
    "qedit [CLUSTER | CLUSTER.PROC]... | OWNER {NAME VALUE | NAME=VALUE}... [FLAGS]",
    "gridgate qedit 12.0 RequestMemory 2048",
    _qedit,
    [
        Flag("-constraint", "only the jobs for which this expression is true", "EXPR"),
        Flag("-jobids", "these jobs and clusters", "ID,ID"),
        Flag("-owner", "only the jobs of this owner", "OWNER"),
        Flag("-edits", "take the attributes from a file of `Name = value` lines, or of JSON", "FILE"),
        Flag("-dry-run", "say how many jobs would change, and change none", shortest=2),
        Flag("--strict", "refuse a change that the job's site would drop, rather than warn"),
        Flag("-forward", "accepted: a job that waits at a site is always sent afresh"),
        schedd.NAME,
        schedd.POOL,
    ],
)
PRIO = Verb(
    "prio {-p N | +N | -N} [CLUSTER | CLUSTER.PROC | OWNER]... [FLAGS]",
    "gridgate prio +10 12",
    _prio,
    [Flag("-p", "the new priority; jobs with a higher one start first", "N"), Flag("-all", "every job in the queue")],
)
