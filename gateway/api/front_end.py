"""What only the command line and the web server need. They reach it as `Gateway._front`, and it is not public.

Each method imports what it uses, so that a command loads only its own part of gridgate.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from gateway.api.queue_view import QueueView
from gateway.operations import query
from gateway.sites.config import LOCAL
from gateway.store import agent_lock
from gateway.store.home import Home, user_name
from translators.ad import Ad

if TYPE_CHECKING:
    from backends.base import CheckStep
    from gateway.operations.attach import AttachedJob
    from translators.audit.records import Audit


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

    def attach(self, job: str) -> AbstractContextManager["AttachedJob"]:
        """Attach to a job, to follow its files or open a shell beside it."""
        from gateway.operations import attach

        return attach.attached(self.home, job)

    def why_file(self, file: str, site: str) -> list[str]:
        """Say what each kind of job in a file would wait for."""
        from gateway.explain.file import why_file

        return [answer.text for answer in why_file(self.home, file, site=site)]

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

    def add_site(self, name: str, resource: str, settings: Mapping[str, str]) -> None:
        from gateway.operations import sites

        sites.add(self.home, name, resource, settings)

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

    def become_agent(self, *, take_over: bool) -> int:
        """Replace this process with the agent, for a service manager."""
        return agent_lock.run_in_foreground(self.home, take_over=take_over)
