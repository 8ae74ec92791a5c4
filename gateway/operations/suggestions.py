"""The config that would mend what some jobs lose."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress

from backends import registry
from backends.base import Site
from backends.staging import urls
from gateway.operations.site_checks import Finding
from gateway.sites import config
from gateway.sites.config import Config
from gateway.sites.config_files import parse_file
from translators import profiles, targets
from translators.ad import Ad, Expr, Value
from translators.batch.extra import commands_in
from translators.classad import classads
from translators.classad.declared import Declared, gpu_clauses, usual_name
from translators.classad.jobad import BATCH_SYSTEMS, extra_options_at
from translators.classad.requirements import Clause, alternatives_of
from translators.errors import InputError
from translators.job import FateKind, Job, url_scheme
from translators.runner.urls import sources_of

# Attributes that no profile has, with the command that says the same.
_RULES = (
    ("MaxRuntimeHours", "default", "batch_runtime", "$(MY.MaxRuntimeHours) * 3600"),
    ("Remote_RequestCpus", "default", "request_cpus", "$(MY.Remote_RequestCpus)"),
    ("Remote_RequestMemory", "default", "request_memory", "$(MY.Remote_RequestMemory)"),
    ("Remote_PeriodicRemove", "default", "periodic_remove", "$(MY.Remote_PeriodicRemove)"),
    ("Remote_Requirements", "set", "requirements", "$(MY.Requirements:true) && $(MY.Remote_Requirements)"),
)
_TIME_LIMIT = """
# Some jobs name no time limit, and many clusters refuse such a job. Choose one, in seconds.
[[rules]]
name = "time limit"
default = { batch_runtime = 86400 }
"""
_CLIENTS = {"root": "xrdcp -f", "osdf": "pelican object copy", "pelican": "pelican object copy"}
_NOT_DECLARED = ("machine", "name", "opsys", "memory", "disk", "cpus", "gpus")  # the site tells these itself
_NOTES = {
    "transfer_commands": f"# If the nodes lack these programs, {urls.INSTALL}.",
    "attributes": "# These values are what the jobs ask for. Keep what is true of every node, and correct the rest.",
}
_NEW_SITE = "hpc"


class Suggestions:
    """`note` is shown jobs, and `improve` takes up what they have lost since it was last called."""

    def __init__(self, loaded: Config, target: str, site: str) -> None:
        self._config = loaded
        self.site = site or _site_for(loaded, target)
        self._new_resource = ""
        if (
            not self.site
            and target
            and not (kind := registry.kind_for_language(targets.site_target(target))).needs_address
        ):
            self.site = next(
                name
                for n in range(len(loaded.site_names) + 1)
                if (name := f"{_NEW_SITE}{n or ''}") not in loaded.site_names
            )
            self._new_resource = kind.spellings[0]
        self._meanings: set[str] = set()
        self._needs: dict[str, list[Clause]] = {}
        self._schemes: set[str] = set()
        self._lacks_time_limit = False
        self._tried = "" if self.site == site else None  # a site that was not asked about has not been tried

    def note(self, finding: Finding) -> None:
        job, fates = finding.job, finding.translation.fates
        dropped = (command for command, fate in zip(job.commands, fates, strict=False) if fate.kind is FateKind.DROPPED)
        lost = {meaning for command in dropped for meaning in command.means}
        self._meanings |= lost
        if finding.refusal:
            named = (*sources_of(job), job.stdout, job.stderr, job.output_destination, *job.remaps.values())
            self._schemes |= {each for each in map(url_scheme, named) if each in _CLIENTS and not urls.can_move(each)}
        if finding.site.kind.target in BATCH_SYSTEMS and not _has_time_limit(job, finding.site):
            self._lacks_time_limit = True
        if self.site and finding.site.name == self.site:
            declared = Declared.from_settings(finding.site.settings)
            for name, clause in _open_needs(job, lost, declared):
                self._needs.setdefault(name, []).append(clause)

    def improve(self) -> bool:
        """Whether there is anything new to try."""
        before, self._tried = self._tried, self.text()
        return before != self._tried

    def applied(self) -> Config:
        """Its rules come last, as if they were added to the user's file."""
        return config.of_files(
            self._config.file, [*self._config.files, parse_file(self.text(alone=True), "the suggested config")]
        )

    def text(self, *, alone: bool = False) -> str:
        """To be pasted into the config, or with `alone` to be laid over it."""
        parts = [*self._profiles(), *self._rules(), *self._for_site(alone)]
        return "\n".join(part.strip("\n") + "\n" for part in parts)

    def _profiles(self) -> Iterator[str]:
        wanted = {*self._config.profiles, *map(profiles.that_understands, self._meanings)} - {""}
        if wanted != set(self._config.profiles):
            names = json.dumps([name for name in profiles.NAMES if name in wanted])
            where = (
                "in place of the present one"
                if self._config.profiles
                else "at the top of the file, above every [table]"
            )
            yield f"# This line goes {where}.\nprofiles = {names}"

    def _rules(self) -> Iterator[str]:
        for attribute, key, command, value in (rule for rule in _RULES if f"+{rule[0].lower()}" in self._meanings):
            when = f'unparse({attribute}) != ""'  # an expression may be there and yet be undefined
            yield f"""[[rules]]\nname = "{attribute}"\nwhen = '{when}'\n{key} = {{ {command} = "{value}" }}"""
        if self._lacks_time_limit:
            yield _TIME_LIMIT

    def _for_site(self, alone: bool) -> Iterator[str]:
        table = f"sites.{json.dumps(self.site) if '.' in self.site else self.site}"
        if self._new_resource:
            note = "# Add USER@HOST to the resource if the cluster is reached by SSH."
            yield f'{note}\n[{table}]\nresource = "{self._new_resource}"'
        if self.site and not self._config.tables.get("routes"):
            yield f'# So that files which name no site go there.\n[[routes]]\nsites = ["{self.site}"]'
        values = {name: _best(name, clauses, self.site) for name, clauses in sorted(self._needs.items())}
        tables: dict[str, dict[str, Value]] = {
            "transfer_commands": {scheme: _CLIENTS[scheme] for scheme in sorted(self._schemes) if self.site},
            "attributes": {name: value for name, value in values.items() if value is not None},
        }
        for key in filter(tables.get, tables):
            pairs = [(name, json.dumps(value)) for name, value in tables[key].items()]
            if key in self._config.tables.get("sites", {}).get(self.site, {}) and not alone:  # TOML has a table once
                lines = [f"# gridgate sites set {self.site} {shlex.quote(f'{key}.{a}={b}')}" for a, b in pairs]
                yield "\n".join((_NOTES[key], f"# The site has `{key}` already, so add each with its command:", *lines))
            else:
                yield "\n".join((_NOTES[key], f"[{table}.{key}]", *(f"{name} = {value}" for name, value in pairs)))


def _site_for(loaded: Config, target: str) -> str:
    """The first configured site that takes this language."""
    for name in loaded.site_names[1:] if target else ():
        with suppress(InputError):
            if loaded.site(name).kind.target == targets.site_target(target):
                return name
    return ""


def _has_time_limit(job: Job, site: Site) -> bool:
    extras = extra_options_at(site.kind.target, job), site.settings.get("extra_args", "")
    return bool(job.wall_time or job.cpu_time) or any("batch_runtime" in commands_in(extra) for extra in extras)


def _open_needs(job: Job, lost: set[str], declared: Declared) -> Iterator[tuple[str, Clause]]:
    """The simple conditions of its lost commands that read something undeclared."""
    texts = [text for command, text in gpu_clauses(job.ad) if command in lost]
    texts += classads.clauses(job.requirements) if "requirements" in lost else []
    for clause in (alternative for text in texts for alternative in alternatives_of(Clause(text), job)):
        untold = declared.judge(clause.text, job.ad).untold
        if clause.attribute and clause.attribute not in _NOT_DECLARED and len(untold) == 1:
            yield usual_name(untold[0]), clause


def _best(name: str, clauses: list[Clause], site: str) -> Value:
    """The value that meets most of them."""

    def met(value: Value) -> int:
        tests = (Expr(f"Value {clause.operator} {classads.unparse(clause.value)}") for clause in clauses)
        return sum(classads.is_true(classads.evaluate(test, Ad({"Value": value}))) for test in tests)

    named = dict.fromkeys((*(clause.value for clause in clauses), *[site] * name.lower().endswith("site")))
    return best if met(best := max(named, key=met)) else None
