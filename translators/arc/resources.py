"""What a job needs of a CE: cores, memory, time, queue, GPUs, mail and the simple `requirements`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from translators.arc.grammar import Node, Relation
from translators.arc.periods import write_period
from translators.arc.request import Request
from translators.classad import own_attributes
from translators.classad.jobad import execute_limit, split_list
from translators.classad.requirements import Clause, clauses_of
from translators.job import KIB, MIB, Job, divide_up
from translators.runner import parallel

USUAL_PRIORITY = 50
PLATFORMS = {  # HTCondor's Arch, and ARC's names for it; CEs publish the first
    "X86_64": ("amd64", "x86_64"),
    "INTEL": ("i686", "i386"),
    "AARCH64": ("aarch64", "arm64"),
    "PPC64LE": ("powerpc64le", "ppc64le"),
}

_MINIMUMS = {"memory": MIB, "disk": KIB, "cpus": 1}
_MAIL_FLAGS = {"always": "bqfe", "complete": "e", "error": "e"}
_OTHER_WAYS = "use batch_queue or arc_rte to pick nodes, or declare it in the site's `attributes`"


def memory_per_slot(job: Job) -> int:
    return divide_up(job.memory or 0, job.cpus * MIB)


def disk_in_all(job: Job) -> int:
    return divide_up((job.disk or 0) * job.nodes, MIB)


def ask(request: Request, extras: Sequence[Node]) -> None:
    """`extras` are the relations of `arc_rsl` that go to the CE as they are."""
    given = [node for node in extras if isinstance(node, Relation)]
    job, raised = _requirements(request, given)
    _slots(request, job, raised)
    if job.wall_time:
        request.say("walltime", write_period(job.wall_time), by="batch_runtime")
    elif not request.order.managed and (limit := execute_limit(job.ad)):
        but = "the CE ends the job and does not hold it"
        request.say("walltime", write_period(limit), by="allowed_execute_duration", but=but)
    if job.cpu_time:
        request.say("cputime", write_period(job.cpu_time), by="cpu_time")
    _queue(request)
    _priority(request)
    _mail(request, given)
    request.ledger.dropped("batch_project", "ARC has no project attribute; a CE charges the VO of your credential")


def _requirements(request: Request, given: Sequence[Relation]) -> tuple[Job, dict[str, str]]:
    """The job with its requests raised to the clauses' minimums, and `requirements` under each field it bears on."""
    job, ledger, raised = request.job, request.ledger, {}
    clauses = clauses_of(job)
    if not clauses:
        ledger.exact("requirements", "", "asks for nothing")
    for clause in clauses:
        field, value = clause.attribute, clause.value
        if field in _MINIMUMS and clause.minimum is not None and clause.minimum < 2**31:
            least = clause.minimum * _MINIMUMS[field]
            if least > (getattr(job, field) or 0):
                job = replace(job, **{field: least})  # type: ignore[arg-type]
            raised[field] = "requirements"
            ledger.exact("requirements", "", f"{clause.text} is met by what the job asks for")
        elif (field, clause.operator, str(value).upper()) == ("opsys", "==", "LINUX"):
            ledger.exact("requirements", "", f"{clause.text} holds at every CE")
        elif field == "arch" and clause.operator == "==" and isinstance(value, str):
            _architecture(request, clause, given)
        else:
            ledger.dropped(
                "requirements",
                f"ARC can't ask for {clause.text}; {_OTHER_WAYS}",
            )
    return job, raised


def _architecture(request: Request, clause: Clause, given: Sequence[Relation]) -> None:
    names = PLATFORMS.get(str(clause.value).upper(), (str(clause.value),))
    theirs = next((node for node in [*given, *request.nodes] if node.name == "architecture"), None)
    if not isinstance(theirs, Relation):
        but = "a CE does not check the architecture; choose one that has it" if request.order.managed else ""
        request.say("architecture", names[0], by="requirements", but=but)
    elif str(theirs.values[0]).lower() in map(str.lower, names):
        request.ledger.exact("requirements", request.spell(theirs))
    else:
        request.ledger.dropped("requirements", f"{clause.text} conflicts with {request.spell(theirs)}")


def _slots(request: Request, job: Job, raised: dict[str, str]) -> None:
    count = job.cpus * job.nodes
    by = f"request_cpus machine_count {raised.get('cpus', '')}"
    if count > 1 or any(set(command.means) & set(by.split()) - {"requirements"} for command in job.commands):
        request.say("count", str(count), by=by)
    if count > 1 and not job.ad.value(own_attributes.ANY_NODES):
        request.say("countpernode", str(job.cpus), by=by)
    if parallel.is_parallel(job):
        for command in ("universe", "want_parallel_scheduling", "machine_count"):
            if job.nodes > 1:
                request.ledger.approximate(command, "", "ARC starts the executable once, as node 0; start MPI from it")
            else:
                request.ledger.exact(command, "", "the job has one node")
    if job.memory:
        each = memory_per_slot(job)
        but = "" if each * job.cpus * MIB == job.memory else f"ARC counts whole MB for each core: {job.cpus} x {each}"
        request.say("memory", str(each), by=f"request_memory {raised.get('memory', '')}", but=but)
    if job.disk:
        but = "ARC counts whole MB, and few batch systems reserve disk" if job.disk * job.nodes % MIB else ""
        request.say("disk", str(disk_in_all(job)), by=f"request_disk {raised.get('disk', '')}", but=but)
    for command, amount in (("request_memory", job.memory), ("request_disk", job.disk), ("request_gpus", job.gpus)):
        if not amount:
            request.ledger.exact(command, "", "asks for no set amount, so the site's default applies")


def _queue(request: Request) -> None:
    job, facts = request.job, request.facts
    if job.gpus and facts.gpu_queue and job.queue in ("", facts.gpu_queue):
        but = "" if "{gpus}" in facts.gpu_rte else "the site decides how many GPUs a job in this queue gets"
        request.say("queue", facts.gpu_queue, by="request_gpus", but=but)
        request.ledger.exact("batch_queue", request.spell(request.nodes[-1]))
        return
    if queues := split_list(job.queue or facts.queue):
        but = "a CE takes one queue, so the job goes to the first" if len(queues) > 1 else ""
        request.say("queue", queues[0], by="batch_queue", but=but)
    if job.gpus and facts.gpu_queue and not facts.gpu_rte:
        request.ledger.dropped("request_gpus", f"batch_queue wins over the site's GPU queue, {facts.gpu_queue}")
    elif job.gpus and not facts.gpu_rte:
        request.ledger.dropped("request_gpus", "ARC has no GPU attribute; set gpu_queue or gpu_rte for the site")


def _priority(request: Request) -> None:
    wanted = USUAL_PRIORITY + request.job.priority
    priority = max(1, min(wanted, 100))
    if request.job.priority or any("priority" in command.means for command in request.job.commands):
        but = "" if priority == wanted else "ARC's priorities run from 1 to 100, and 50 is the usual one"
        request.say("priority", str(priority), by="priority", but=but)


def _mail(request: Request, given: Sequence[Relation]) -> None:
    job, ledger = request.job, request.ledger
    theirs = [node for node in given if node.name == "notify" and job.notify_user in " ".join(map(str, node.values))]
    if job.notification == "never":
        for command in ("notification", "notify_user"):
            ledger.exact(command, "", "no mail is asked for")
    elif theirs:
        for command in ("notification", "notify_user"):
            ledger.exact(command, request.spell(theirs[0]))
    elif re.fullmatch(r"[^\s@]+@\S+", job.notify_user):
        but = "ARC mails at every ending, not only after a failure" if job.notification == "error" else ""
        request.say("notify", f"{_MAIL_FLAGS[job.notification]} {job.notify_user}", by="notification", but=but)
        ledger.exact("notify_user", request.spell(request.nodes[-1]))
    else:
        for command in ("notification", "notify_user"):
            ledger.dropped(command, "a CE needs a whole mail address; set notify_user = name@domain")
