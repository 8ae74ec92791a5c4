"""Writes jobs for a qsub: through the runner for the gateway, or as plain scripts."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from translators.batch import launch, standalone
from translators.batch.qsub.asking import Asking
from translators.batch.qsub.facts import QsubFacts
from translators.batch.qsub.syntax import Options, Syntax, clock
from translators.batch.script import JobArray, ScriptWriter
from translators.classad.jobad import NULL_FILE, execute_limit, is_held
from translators.job import Job
from translators.ledger import Ledger
from translators.translation import Document, Order, Translation

# What the gateway sets itself, or relies on, with what to use instead.
RESERVED = {
    "N": "the gateway finds its jobs by name; use batch_name",
    "o": "use output",
    "e": "use error",
    "j": "name one file in both output and error",
    "h": "use hold",
    "V": "use getenv",
    "r": "the gateway itself runs a job again; use max_retries",
    **dict.fromkeys(("S", "C"), "the gateway runs qsub its own way"),
}
DEFAULT_ARRAY_SIZE = 10_000  # PBS's own default, and below Grid Engine's
OWN_ARRAYS = "the gateway makes its own arrays; use queue"

_MAIL_EVENTS = {"always": "abe", "complete": "e", "error": "a"}
_MAX_NAME = 100
_LEAST_PRIORITY = -1023


class QsubWriter(ScriptWriter):
    syntax: ClassVar[Syntax]
    reserved: ClassVar[Mapping[str, str]]
    project_option: ClassVar[str]
    join_value: ClassVar[str]  # of -j, to have stderr in stdout's file
    job_number: ClassVar[str]  # as a word of the job's shell
    index_in_paths: ClassVar[str]  # how -o spells the array index

    def __init__(self, workdir: str, facts: QsubFacts) -> None:
        super().__init__(workdir)
        self.facts = facts

    @abstractmethod
    def ask_for_nodes(self, asking: Asking) -> None:
        """CPUs, memory, GPUs, nodes and `requirements`."""

    @abstractmethod
    def header(self, array: JobArray, options: Options) -> Options:
        """What the gateway's script needs besides the job's own options, its name and its log."""

    def stream_options(self, job: Job, paths: Mapping[str, str], ledger: Ledger) -> Options:
        """`-o` and `-e` for a plain script, with their claims. Without them, its shell opens the files."""
        return {}

    def translate(self, orders: Sequence[Order]) -> list[Translation]:
        if all(order.managed for order in orders):
            return self.write(orders, DEFAULT_ARRAY_SIZE)
        return [self._plain_script(order) for order in orders]

    def options(self, order: Order, ledger: Ledger) -> Options:
        job, facts, reserved = order.job, self.facts, self.reserved_in(order.job) if order.managed else {}
        asking = Asking(job, self.syntax, reserved, ledger)
        self._name(order, asking)
        if job.queue:
            asking.ask("batch_queue", "q", job.queue)
        if job.project:
            asking.ask("batch_project", self.project_option, job.project)
        self._times(order, asking)
        self.ask_for_nodes(asking)
        if job.notification != "never":
            asking.ask("notification", "m", _MAIL_EVENTS[job.notification])
        if job.notify_user:
            asking.ask("notify_user", "M", job.notify_user)
        if job.priority < 0:
            asking.ask("priority", "p", str(max(job.priority, _LEAST_PRIORITY)), "the site decides how much it counts")
        site = {name: value for name, value in facts.extra_args.items() if name not in reserved}
        site |= {name: value for name, value in (("q", facts.queue), (self.project_option, facts.project)) if value}
        return site | asking.own | asking.extra

    def reserved_in(self, job: Job) -> Mapping[str, str]:
        return self.reserved

    def describe(self, array: JobArray, options: Mapping[str, str | None], folder: str, body: str) -> tuple[Document]:
        own: Options = {"N": f"{options['N']}.{array.tag}", "S": "/bin/sh"}
        own |= {"o": array.log(self.index_in_paths), "j": self.join_value} | self.header(array, dict(options))
        header = {name: value for name, value in options.items() if name not in own} | own
        return (Document(f"job.{self.target}", f"#!/bin/sh\n{self.syntax.render(header)}{body}"),)

    def _plain_script(self, order: Order) -> Translation:
        job, ledger = order.job, Ledger(order, self.target)
        system = standalone.System(self.target, self.job_number, "-V passes on all the variables of qsub's shell")
        own: Options = {"S": "/bin/bash" if self.facts.prologue else "/bin/sh"}
        if job.inherited:
            own["V"] = None
        if is_held(job.ad):
            own["h"] = None
            ledger.exact("hold", "-h")
        start = standalone.launch_of(job, system, ledger)
        paths = standalone.streams_of(job, system, ledger)
        if not (streams := self.stream_options(job, paths, ledger)):
            streams = {"o": NULL_FILE, "e": NULL_FILE}
            start = start._replace(stdout=paths["output"], stderr=paths["error"])
            for command, operator in (("output", ">"), ("error", "2>")):
                ledger.exact(command, paths[command] and f"{operator} {launch.quote(paths[command], self.job_number)}")
        header = self.syntax.render(own | streams | self.options(order, ledger))
        shebang = launch.LOGIN_SHEBANG if self.facts.prologue else launch.SHEBANG
        body = launch.render(start, self.job_number, self.facts.prologue)
        script = Document(f"job.{self.target}", f"{shebang}\n{header}\n{body}")
        return Translation(self.target, (script,), ledger.fates(), standalone.refusal(job, script))

    def _name(self, order: Order, asking: Asking) -> None:
        given = order.job.name
        name = re.sub(r"^(?=[^A-Za-z_])", "_", re.sub(r"[^\w.+-]", "_", given, flags=re.ASCII))[:_MAX_NAME]
        changes = ["the gateway adds a tag, by which it finds the job"] * order.managed
        changes += [f"it is cut to {_MAX_NAME} characters, with `_` for those that qsub refuses"] * (name != given)
        if name or order.managed:
            asking.ask("batch_name", "N", name or "gridgate", "; ".join(changes))

    def _times(self, order: Order, asking: Asking) -> None:
        job, (wall, cpu) = order.job, self.syntax.times
        if job.cpu_time and "cpu_time" not in asking.said:
            asking.ask("cpu_time", cpu, clock(job.cpu_time))
        if "wall_time" in asking.said:
            return
        if job.wall_time:
            asking.ask("batch_runtime", wall, clock(job.wall_time))
        elif not order.managed and (allowed := execute_limit(job.ad)):
            difference = f"{self.syntax.system} ends the job and does not hold it"
            asking.ask("allowed_execute_duration", wall, clock(allowed), difference)
