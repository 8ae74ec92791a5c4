"""What only the front ends need. They reach it as `Gateway._front`, and it is not public.

Each method imports what it uses, so that a command loads only its own part of gridgate.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gateway.api.queue_view import QueueView
from gateway.operations import query
from gateway.sites.config import LOCAL, Config, load
from gateway.store import agent_lock
from gateway.store.home import Home, user_name
from translators.ad import Ad
from translators.errors import InputError

if TYPE_CHECKING:  # the front ends take the names with `as` from here
    from backends.base import CheckStep
    from gateway.explain.report import Campaign as Campaign
    from gateway.operations.attach import AttachedJob as AttachedJob
    from gateway.operations.forwarding import Forwarded
    from gateway.operations.job_file import JobFile as JobFile
    from gateway.operations.records import Changes, Submission
    from gateway.operations.transaction import Transaction as Transaction
    from gateway.operations.translate import Translated as Translated
    from gateway.store.listeners import Listener
    from translators.audit.records import Audit
    from translators.htcondor.dag.options import Options


class Machines(NamedTuple):
    ads: list[Ad]
    are_slots: bool  # they are the built-in pool's slots, rather than a site's queues or kinds of node


class FrontEnd:
    def __init__(self, home: Home) -> None:
        self.home = home  # for its paths

    @property
    def owner(self) -> str:
        """The name that the jobs have as their Owner."""
        return user_name()

    @contextmanager
    def queue(self) -> Iterator[QueueView]:
        """Open the store for a series of reads."""
        with query.opened(self.home) as store:
            yield QueueView(store)

    def job_file(self, name: str, text: str, **how: Any) -> "JobFile":
        """Return a job file for `submit`, `dry_run` or a transaction. `how` has its other fields."""
        from gateway.operations.job_file import JobFile

        return JobFile(name, text, **how)

    def transaction(self) -> "Transaction":
        from gateway.operations.transaction import Transaction

        return Transaction(self.home, os.environ.copy())

    def spool(self, ids: Sequence[str | int]) -> None:
        """Copy the inputs of jobs that were submitted for spooling, and let them run."""
        from gateway.operations import spooling

        spooling.spool(self.home, ids)

    def retrieve(self, *ids: str | int, constraint: str = "") -> "Changes":
        """Copy such jobs' outputs to where their files want them."""
        from gateway.operations import spooling

        return spooling.retrieve(self.home, ids, constraint)

    def checkpoint(self, *ids: str | int, constraint: str = "") -> "Changes":
        from gateway.operations import checkpointing

        return checkpointing.checkpoint(self.home, ids, constraint)

    def suspend(self, *ids: str | int, constraint: str = "", stopped: bool) -> "Changes":
        from gateway.operations import suspending

        return suspending.suspend(self.home, ids, constraint, stopped=stopped)

    def collector_ads(self, kind: str) -> list[Ad]:
        """Return the ads that a collector would have of this gateway, by their MyType, or "Any"."""
        from gateway.operations import collector

        return collector.ads(self.home, kind)

    def listener(self, mail: str, command: str, cwd: str, environ: Mapping[str, str]) -> "Listener | None":
        """Return whom to tell of a cluster, for `submit` or `submit_dag`."""
        from gateway.operations import notifying

        return notifying.listener(mail, command, cwd, environ)

    def submit(
        self,
        job_file: "JobFile",
        *,
        site: str,
        strict: bool,
        checks: bool,
        after: Sequence[int],
        listener: "Listener | None",
        on_refusal: Callable[..., None],
    ) -> "Submission":
        """Queue a file's jobs. As in HTCondor, a file with none is no error. `on_refusal` is as for `submit_dag`."""
        from gateway.operations.admission import Warnings
        from gateway.operations.submit import submit

        warnings = Warnings()
        try:
            return submit(
                self.home,
                job_file,
                site=site,
                strict=strict,
                checks=checks,
                after=after,
                listener=listener,
                warnings=warnings,
            )
        except InputError:
            on_refusal(*warnings)
            raise

    def dry_run(
        self, job_file: "JobFile", *, site: str, strict: bool, checks: bool, cluster: int, after: Sequence[int] = ()
    ) -> tuple[Iterator[Ad], Iterable[str]]:
        """Return the ads that `submit` would queue, and its warnings, which are complete once the ads are read."""
        from gateway.operations import admission, submit

        warnings = admission.Warnings()
        ads = submit.dry_run(
            self.home, job_file, warnings, site=site, strict=strict, checks=checks, cluster=cluster, after=after
        )
        return ads, warnings

    def submit_dag(
        self,
        options: "Options",
        cwd: str,
        environ: Mapping[str, str],
        *,
        queues: bool = True,
        key: str = "",
        listener: "Listener | None" = None,
        on_refusal: Callable[..., None] = lambda *warnings: None,
    ) -> "Submission":
        """If the DAG is refused, `on_refusal` is given the warnings, so that all can be mended at once."""
        from gateway.operations.admission import Warnings
        from gateway.operations.dags.submit import submit_dag
        from gateway.operations.dags.workflow import Workflow

        warnings = Warnings()
        try:
            workflow = Workflow.read(options, cwd, environ)
            return submit_dag(self.home, workflow, warnings, queues=queues, key=key, listener=listener)
        except InputError:
            on_refusal(*warnings)
            raise

    def retry_nodes(self, dag: str, names: Sequence[str]) -> None:
        from gateway.operations import retrying

        retrying.retry_nodes(self.home, dag, names)

    def report(self, names: Sequence[str]) -> "Campaign":
        """Return how these clusters, jobs, batches or DAG files have gone."""
        from gateway.explain import report

        with query.opened(self.home) as store:
            return report.of(store, names)

    def report_text(self, names: Sequence[str]) -> str:
        from gateway.explain import report_text

        return report_text.text(self.report(names))

    def try_edit(self, ids: Sequence[str], constraint: str, attributes: Ad, *, strict: bool) -> "Changes":
        """Return what `Gateway.edit` would, and change nothing."""
        from gateway.operations import editing

        return editing.edit(self.home, ids, constraint, attributes, strict=strict, dry_run=True)

    def translate(self, file: str, to: str, site: str, warn: Callable[[str], None]) -> Iterator["Translated"]:
        """Yield each job of a file as standalone text, without holding them all in memory."""
        from gateway.operations import translate

        return translate.translate(file, to, site=site, warn=warn)

    def audit(self, file_or_folder: str, to: str, site: str, *, pack: bool) -> "Audit":
        from gateway.operations import translate
        from gateway.operations.dags.audit import audit_any
        from gateway.operations.job_file import JobFile
        from translators.text import read_text

        if os.path.isdir(file_or_folder):
            return translate.audit(file_or_folder, to, site=site, pack=pack)
        return audit_any(JobFile(file_or_folder, read_text(file_or_folder), pack=pack), to, site=site)

    def translate_pasted(self, name: str, text: str, to: str, max_jobs: int) -> "Audit":
        """Translate text without reading any file, variable or setting of this machine."""
        from gateway.api import job_files
        from gateway.operations import translate

        return translate.translate_text(job_files.pasted(name, text, max_jobs), to)

    def audit_pasted(self, name: str, text: str, to: str, max_jobs: int) -> "Audit":
        """Audit text without reading any file, variable or setting of this machine."""
        from gateway.api import job_files
        from gateway.operations import translate

        return translate.audit_text(job_files.pasted(name, text, max_jobs), to)

    def attach(self, job: str) -> AbstractContextManager["AttachedJob"]:
        """Attach to a job, to follow its files or open a shell beside it."""
        from gateway.operations import attach

        return attach.attached(self.home, job)

    def why_file(self, file: str, site: str) -> list[str]:
        """Say what each kind of job in a file would wait for."""
        from gateway.explain.file import why_file
        from gateway.operations.job_file import JobFile
        from translators.text import read_text

        return [answer.text for answer in why_file(self.home, JobFile(file, read_text(file)), site=site)]

    def audit_sent(self, job: str) -> "Audit":
        """Return the audit of what was sent for a job or a cluster."""
        from gateway.operations import translate

        return translate.audit_sent(query.sent_attempts(self.home, job))

    def machines(self, site: str | None) -> Machines:
        """Return the machine ads of a site, named as for `-pool`, or else of the built-in pool."""
        from gateway.operations import sites, slots
        from gateway.sites import connect

        name = sites.named(self.home, LOCAL if site is None else site).name
        if name == LOCAL:
            return Machines(slots.slot_ads(self.home), are_slots=True)
        return Machines(connect.machines(self.home, name), are_slots=False)

    def site_of_schedd(self, name: str) -> str | None:
        """Return the configured site that `-name` means, or None for the gateway itself."""
        from gateway.operations import sites

        return sites.of_schedd(self.home, name)

    def site_of_pool(self, name: str) -> str | None:
        """Return what `-pool` names, or None for the gateway itself."""
        from gateway.operations import sites

        return sites.of_pool(self.home, name)

    def add_site(self, name: str, resource: str, settings: Mapping[str, str]) -> None:
        from gateway.operations import site_editing

        site_editing.add(self.home, name, resource, settings)

    def change_site(self, name: str, settings: Mapping[str, str]) -> None:
        from gateway.operations import site_editing

        site_editing.change(self.home, name, settings)

    def remove_site(self, name: str) -> str:
        from gateway.operations import site_editing

        return site_editing.remove(self.home, name)

    def config(self) -> Config:
        return load(self.home)

    def check_site(self, name: str) -> Iterator["CheckStep"]:
        from gateway.operations import sites

        return sites.check(self.home, name)

    def clean_site(self, name: str) -> list[str]:
        from gateway.operations import sites

        return sites.clean(self.home, name)

    def log_in(self, name: str) -> int:
        from gateway.operations import sites

        return sites.log_in(self.home, name)

    def config_warnings(self, sites_named: Sequence[str] = ()) -> list[str]:
        from gateway.operations import sites

        return sites.config_warnings(self.home, sites_named)

    def credential_files(self) -> dict[str, list[str]]:
        from gateway.operations import sites

        return sites.credential_files(self.home)

    def settings(self) -> Mapping[str, Callable[[], object]]:
        from gateway.operations import settings

        return settings.getters(self.home)

    def forward(self, host: str, argv: list[str], entry: str, *, stdin: bool) -> int:
        """Run a command on the host that has the gateway, through the module `entry`, and return its exit status."""
        from gateway.operations import forwarding

        return forwarding.forward(self.home, host, argv, entry, stdin=stdin)

    def agent_trouble(self) -> str:
        """Say why no agent works, if that is not the user's wish."""
        from gateway.explain import notices

        trouble = None if agent_lock.is_stopped(self.home) else notices.agent_trouble(self.home)
        return trouble.text if trouble else ""

    def become_agent(self, *, take_over: bool) -> int:
        """Replace this process with the agent, for a service manager."""
        return agent_lock.run_in_foreground(self.home, take_over=take_over)


def receive_forwarded(file: str) -> "Forwarded":
    """The other end of `FrontEnd.forward`."""
    from gateway.operations import forwarding

    return forwarding.receive(file)


def take_on(folder: str, inode: int, umask: int, variables: Mapping[str, str], host: str) -> bool:
    """Stand in for a process on that host. Return False if this one does not see its folder."""
    from gateway.operations import forwarding

    return forwarding.take_on(folder, inode, umask, variables, from_host=host)
