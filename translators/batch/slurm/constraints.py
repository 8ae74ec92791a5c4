"""A job's `requirements` as sbatch options, clause by clause."""

import re

from translators.batch.clauses import Clauses
from translators.batch.slurm.directives import Options, spell
from translators.batch.slurm.facts import SlurmFacts
from translators.classad.requirements import Clause
from translators.job import MIB, Job, divide_up
from translators.ledger import Ledger

NO_TMP_DISK = "no disk is reserved; set `tmp_disk = true` for a site whose nodes advertise TmpDisk"

_AMOUNTS = {"memory": "mem", "disk": "tmp", "cpus": "mincpus"}
_LISTS = {"constraint": "&", "exclude": ",", "nodelist": ","}


def extend(options: Options, name: str, value: str) -> None:
    """Add to an option that lists conditions."""
    parts = list(dict.fromkeys(filter(None, (options.get(name), value))))
    if len(parts) > 1:
        parts = [f"({part})" if "|" in part and not re.search(r"[(\[]", part) else part for part in parts]
    options[name] = _LISTS.get(name, ",").join(parts)


class Constraints(Clauses):
    """Adds to `options`."""

    node_cure = "choose nodes with --nodelist or --exclude in batch_extra_submit_args"

    def __init__(self, options: Options, job: Job, facts: SlurmFacts, ledger: Ledger) -> None:
        super().__init__("Slurm", job, facts.declared, ledger)
        self._options = options
        self._has_tmp_disk = facts.tmp_disk

    def choose_node(self, node: str, *, wanted: bool) -> str:
        return self._add("nodelist" if wanted else "exclude", node)

    def choose_features(self, features: tuple[str, ...]) -> str:
        return self._add("constraint", "|".join(features))

    def ask_at_least(self, clause: Clause, least: int) -> None:
        name = _AMOUNTS.get(clause.attribute)
        if name == "tmp" and not self._has_tmp_disk:
            self.lose(clause, NO_TMP_DISK)
        elif not name or least <= self.requested(clause):
            super().ask_at_least(clause, least)
        else:
            amount, suffix = (least, "") if name == "mincpus" else (divide_up(least, MIB), "M")
            self._options[name] = f"{max(amount, int((self._options.get(name) or '0').rstrip('M')))}{suffix}"
            reason = f"for `{clause.text}` Slurm allots that much to the job"
            self.ledger.approximate("requirements", spell(name, self._options[name]), reason)

    def _add(self, name: str, value: str) -> str:
        extend(self._options, name, value)
        return spell(name, value)
