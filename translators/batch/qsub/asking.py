"""The qsub options that say what one job needs, gathered with the fate of each command."""

from collections.abc import Mapping

from translators.batch.qsub.syntax import Options, Syntax, is_sayable
from translators.classad.jobad import extra_options_at, script_system
from translators.errors import InputError
from translators.job import Job
from translators.ledger import Ledger

EXTRA = "batch_extra_submit_args"
COMMANDS = {  # by Job field
    "cpus": "request_cpus",
    "memory": "request_memory",
    "gpus": "request_gpus",
    "nodes": "machine_count",
    "wall_time": "batch_runtime",
    "cpu_time": "cpu_time",
}


class Asking:
    """The job's `extra` options outrank `own`, which its commands ask for."""

    def __init__(self, job: Job, syntax: Syntax, reserved: Mapping[str, str], ledger: Ledger) -> None:
        """`reserved` has the options that are left out of `extra`, each with the reason."""
        self.job = job
        self.ledger = ledger
        self.own: Options = {}
        self._syntax = syntax
        self._is_own_script = script_system(job.ad) == syntax.target
        self.extra = self._extra_options(reserved)
        self.said = syntax.requests(self.extra)  # so a writer need not ask for these
        for field, (amount, names) in self.said.items():
            theirs = syntax.join({name: self.extra[name] for name in names})
            if amount == self._amount(field):
                ledger.exact(COMMANDS[field], theirs)
            else:
                self._overridden(COMMANDS[field], theirs)

    def ask(self, command: str, name: str, value: str, difference: str = "") -> None:
        if not is_sayable(value):
            self.ledger.dropped(command, "a directive can't hold a quote, a backslash, # or a line break; remove it")
            return
        self.own[name] = value
        spelt = self._syntax.spell(name, self.extra.get(name, value))
        if self.extra.get(name, value) != value and not self._is_own_script:
            self._overridden(command, spelt)
        elif difference:
            self.ledger.approximate(command, spelt, difference)
        else:
            self.ledger.exact(command, spelt)

    def _extra_options(self, reserved: Mapping[str, str]) -> Options:
        """Claims go to the command, and to each option by itself for an imported script."""
        try:
            written = self._syntax.read(extra_options_at(self._syntax.target, self.job))
        except InputError as error:
            self.ledger.dropped(EXTRA, f"none of it is sent: {error}")
            return {}
        if not written:
            self.ledger.exact(EXTRA, "", "asks for nothing")
        for field, (amount, names) in self._syntax.requests(written).items() if self._is_own_script else ():
            if amount != self._amount(field):  # it was changed after the script was read
                written = {name: value for name, value in written.items() if name not in names}
        for name, value in written.items():
            for command in (EXTRA, f"-{name}"):
                if name in reserved:
                    self.ledger.dropped(command, f"-{name} is left out: {reserved[name]}")
                else:
                    self.ledger.exact(command, self._syntax.spell(name, value))
        return {name: value for name, value in written.items() if name not in reserved}

    def _amount(self, field: str) -> int:
        return getattr(self.job, field) or 0

    def _overridden(self, command: str, by: str) -> None:
        self.ledger.dropped(command, f"{by} in {EXTRA} overrides it; keep one of the two")
