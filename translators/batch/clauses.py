"""A job's `requirements` at a batch system, clause by clause."""

import re

from translators.ad import Expr
from translators.classad import classads
from translators.classad.declared import Declared, Verdict, gpu_clauses, machine_names
from translators.classad.requirements import Clause, alternatives_of, clauses_of
from translators.job import KIB, MIB, Job
from translators.ledger import Ledger

_UNITS = {"memory": MIB, "disk": KIB, "cpus": 1, "gpus": 1}
_ALWAYS_TRUE = {("opsys", "linux"), ("hasfiletransfer", "true")}
_AVOIDS_LAST_HOST = re.compile(r"(TARGET\.)?(Machine|Name) (=!=|isnt) (MY\.)?LastRemoteHost", re.IGNORECASE)


class Clauses:
    """Gives each clause its fate. A system that has options for some overrides the method that would lose them."""

    node_cure = "choose nodes in batch_extra_submit_args"

    def __init__(self, system: str, job: Job, declared: Declared, ledger: Ledger) -> None:
        self.system = system
        self.job = job
        self.ledger = ledger
        self._declared = declared

    def translate(self) -> None:
        job, clauses = self.job, clauses_of(self.job)
        if not clauses:
            self.ledger.exact("requirements", "", "asks for nothing")
        for clause in clauses:
            verdict = self._declared.judge(clause.text, job.ad)
            if verdict.features or verdict.everywhere:
                self._by_declaration("requirements", clause.text, verdict)
            elif any(map(_is_always_true, alternatives_of(clause, job))):
                self.ledger.exact("requirements", "", f"`{clause.text}` holds on every {self.system} node")
            elif clause.attribute in ("machine", "name") and clause.operator in ("==", "!="):
                self._name_node(clause)
            elif clause.attribute in _UNITS and clause.minimum is not None:
                self.ask_at_least(clause, _UNITS[clause.attribute] * min(clause.minimum, 2**53))
            elif _holds_anywhere(clause, job):
                self.ledger.exact("requirements", "", f"`{clause.text}` holds on every node")
            elif {"machine", "name"} & set(map(str.lower, verdict.untold)):
                self.lose(clause, self.node_cure)
            elif "opsys" in map(str.lower, verdict.untold):
                self.lose(clause, f"{self.system}'s nodes run Linux")
            else:
                self._by_declaration("requirements", clause.text, verdict)
        for command, text in gpu_clauses(job.ad):
            self._by_declaration(command, text, self._declared.judge(text, job.ad))

    def choose_node(self, node: str, *, wanted: bool) -> str:
        """Ask for a node, or for any other. Gives the option that says so, or nothing if there is none."""
        return ""

    def choose_features(self, features: tuple[str, ...]) -> str:
        """Likewise, for a node with any of these."""
        return ""

    def ask_at_least(self, clause: Clause, least: int) -> None:
        """`least` is in the unit of the job's own request."""
        if least <= self.requested(clause):
            self.ledger.exact("requirements", "", f"`{clause.text}` follows from request_{clause.attribute}")
        else:
            self.lose(clause, f"use request_{clause.attribute}")

    def requested(self, clause: Clause) -> int:
        return getattr(self.job, clause.attribute) or 0

    def lose(self, clause: Clause, cure: str) -> None:
        self.ledger.dropped("requirements", f"`{clause.text}` is lost; {cure}")

    def _by_declaration(self, command: str, clause: str, verdict: Verdict) -> None:
        if verdict.everywhere:
            self.ledger.emulated(command, f"the site's `attributes` in the config meet `{clause}`")
        elif verdict.features and (option := self.choose_features(verdict.features)):
            self.ledger.exact(command, option)
        else:
            self.ledger.dropped(command, f"`{clause}` is lost; {verdict.cure}")

    def _name_node(self, clause: Clause) -> None:
        node = str(clause.value).rpartition("@")[2].partition(".")[0]
        if not re.fullmatch(r"[\w-]+", node, re.ASCII):
            self.lose(clause, "it names no node")
        elif not (option := self.choose_node(node, wanted=clause.operator == "==")):
            self.lose(clause, self.node_cure)
        elif node == clause.value:
            self.ledger.exact("requirements", option)
        else:
            self.ledger.approximate("requirements", option, f"{self.system} knows nodes by their short names")


def _is_always_true(clause: Clause) -> bool:
    return clause.operator == "==" and (clause.attribute, str(clause.value).lower()) in _ALWAYS_TRUE


def _holds_anywhere(clause: Clause, job: Job) -> bool:
    """Such as `Machine =!= LastRemoteHost`, while the job has not run."""
    if _AVOIDS_LAST_HOST.fullmatch(clause.text):
        return not job.ad.value("LastRemoteHost")
    return not machine_names(clause.text, job.ad) and classads.is_true(classads.evaluate(Expr(clause.text), job.ad))
