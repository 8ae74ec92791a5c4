"""Reads a running job's files, and opens a shell beside it.

It opens a backend of its own and changes nothing at the site, so the agent's work goes on undisturbed.
"""

import functools
import os
import posixpath
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from backends import registry
from backends.base import Attempt, Backend, Excerpt, PermanentError, TransientError, Visit, Visitable
from backends.packs.visit import MemberVisit
from backends.staging.files import local_path, stays_inside
from backends.staging.urls import shown
from gateway.lifecycle.states import JobId, Phase, Status, status_of
from gateway.operations import fetched, query, waiting
from gateway.placement.prepare import job_at
from gateway.sites import config, connect
from gateway.store.database import Store
from gateway.store.home import Home
from gateway.store.selection import Selection
from translators import runner
from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.jobad import job_from_ad
from translators.classad.universes import is_interactive
from translators.errors import GridgateError, InputError
from translators.runner import parallel

STDOUT, STDERR = runner.STDOUT, runner.STDERR
MOST_BYTES = 16 << 20  # of one file in one look

_AUTO_RETRY = "; add -auto-retry to wait for it"
_SESSION = f"{runner.FOLDER}/session"
_SITE_PAUSE = 2.0  # seconds between looks at a site's files
# Arguments: the user's TERM, the file that marks an interactive job's session, and a command line if there is one.
_SHELL = """\
[ -z "$1" ] || export TERM="$1"
[ -z "$2" ] || { mkdir -p "$_CONDOR_SCRATCH_DIR/${2%/*}" && echo $$ >"$_CONDOR_SCRATCH_DIR/$2"; } || exit
[ $# -eq 2 ] || exec /bin/sh -c "$3"
[ ! -x /bin/bash ] || exec /bin/bash --norc
exec /bin/sh
"""


def tail(home: Home, job_id: str | JobId, *, stderr: bool = False, most: int = 1024) -> bytes:
    """Return the last bytes of a job's stream: from its site while it runs, and afterwards from the fetched file.

    Raises a GridgateError that says why there is nothing to show, as for a job that has not started.
    """
    with attached(home, job_id, how_to_wait="") as attachment:
        return attachment.tail(STDERR if stderr else STDOUT, most).data


@contextmanager
def attached(home: Home, job_id: str | JobId, how_to_wait: str = _AUTO_RETRY) -> Iterator["AttachedJob"]:
    """Attach to a job. A cluster's number stands for its first job. `how_to_wait` ends the error for an idle one."""
    selection = Selection.of([job_id])
    chosen = selection.jobs[0] if selection.jobs else JobId(selection.clusters[0], 0)
    with query.opened(home) as store, closing(AttachedJob(store, chosen, how_to_wait)) as attachment:
        yield attachment


class AttachedJob:
    """One job, as it was at the last `refresh`. A file is named STDOUT, STDERR, or by its path in the job's folder."""

    def __init__(self, store: Store, job_id: JobId, how_to_wait: str) -> None:
        self.id = job_id
        self._how_to_wait = how_to_wait
        self._store = store
        self._backend: Backend | None = None
        self._readers: dict[str, Visit] = {}
        self.refresh()

    def refresh(self) -> None:
        stored = self._store.jobs.get(self.id)
        if stored is None:
            raise InputError(f"there is no job {self.id}; `gridgate q` and `gridgate history` list them")
        self.status = status_of(stored.ad)
        self._demand = stored.demand
        self._attempts = self._store.attempts.of_job(self.id)
        endpoint = self._attempts[-1].endpoint if self._attempts else None
        try:
            site = self._config.site_for(endpoint.resource, endpoint.site) if endpoint else registry.site(config.LOCAL)
            job = job_at(site, stored.ad, (), Ad())
        except InputError:  # only the machine can fill in its $$()
            job = job_from_ad(stored.ad)
        self.job = parallel.on_node(job, 0)

    @functools.cached_property
    def _config(self) -> config.Config:
        return config.load(self._store.home)

    @property
    def ad(self) -> Ad:
        return self.job.ad

    @property
    def is_running(self) -> bool:
        return self.status is Status.RUNNING and self._attempts[-1].phase in (Phase.STARTED, Phase.ENDED)

    @property
    def _waits_at_site(self) -> bool:
        """As of the last poll, so it may have started since."""
        last = self._attempts[-1] if self._attempts and self.status is Status.IDLE else None
        return bool(last and last.phase is Phase.STARTED and not last.stop and not last.endpoint.is_local)

    def await_start(self) -> None:
        """Wait until the job is no longer idle, whether it then runs, is held, or has already ended."""
        for _ in waiting.polling(self._store, None):
            self.refresh()
            if self.is_running or self.status not in (Status.IDLE, Status.RUNNING):
                return

    def await_end(self) -> None:
        waiting.wait(self._store, Selection(jobs=(self.id,)), timeout=None, until_held=True)
        self.refresh()

    def tail(self, name: str, most: int) -> Excerpt:
        if excerpt := self._read(name, None, most):
            return excerpt
        if name in (STDOUT, STDERR) and self.is_running and self._attempts[-1].endpoint.is_local:
            return Excerpt(b"", 0)  # its inputs are still being copied
        if self.is_running:
            later = "; a site whose nodes use their own disks shows it only at the end"
            cure = later if name in (STDOUT, STDERR) else "; check the name"
            raise InputError(f"the folder of job {self.id} has no {posixpath.basename(name)} so far{cure}")
        raise InputError(f"job {self.id} is not running, and {self._fetched_path(name)} is not there")

    def follow(self, names: Sequence[str], most: int) -> Iterator[bytes]:
        """Yield the end of each file, and then all that is added, until the job leaves the queue or is held."""
        positions: dict[str, int] = {}
        self.await_start()
        token = self._attempts[-1].token if self._attempts else ""
        for _ in waiting.polling(self._store, None):
            self.refresh()
            if self.is_running and self._attempts[-1].token != token:
                token, positions = self._attempts[-1].token, dict.fromkeys(names, 0)
            over = self.status not in (Status.IDLE, Status.RUNNING)
            for name in names if over or self.is_running else ():
                while excerpt := self._read_on(name, positions.get(name), most):
                    positions[name] = excerpt.end
                    yield excerpt.data
                    if len(excerpt.data) < MOST_BYTES:
                        break
                positions.setdefault(name, 0)
            if over:
                return
            if not self._attempts[-1].endpoint.is_local:
                time.sleep(_SITE_PAUSE)

    def enter(self, command: str = "", *, terminal: bool = False, own_session: bool = False) -> int:
        """Run a shell, or a command line in one, with this process's streams. Return its exit status."""
        if not self.is_running:
            raise self._no_shell_error() or self._not_running_error()
        term = os.environ.get("TERM", "") if terminal else ""
        marker = _SESSION if own_session and is_interactive(self.ad) else ""
        words = ["/bin/sh", "-c", _SHELL, "gridgate", term, marker, *([command] if command else [])]
        status = self._access().enter(words, terminal)
        if marker and self._session_never_began():
            raise TransientError(f"the shell of job {self.id} could not be started; submit it again")
        return 128 - status if status < 0 else status

    def close(self) -> None:
        backend, self._backend = self._backend, None
        self._readers.clear()
        if backend:
            backend.close()

    def _session_never_began(self) -> bool:
        """Whether the job surely runs with no session. In doubt it is False, since the caller removes such a job."""
        try:
            if self._access().read(_SESSION, 0, 0):
                return False
        except TransientError:
            return False
        self.refresh()
        return self.is_running

    def _read_on(self, name: str, position: int | None, most: int) -> Excerpt | None:
        if position is None:
            return self._read(name, None, most)
        try:
            return self._read(name, position, MOST_BYTES)
        except fetched.NotItsOwnError:
            return None  # what was shown so far is all that there is

    def _read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        if not stays_inside(name):
            raise InputError(f"{name} is outside the job's folder; name a file in it, without `..`")
        if not 0 <= most <= MOST_BYTES:
            raise InputError(f"at most {MOST_BYTES} bytes are shown at a time; ask for fewer")
        for stream, command, file in ((STDOUT, "output", self.job.stdout), (STDERR, "error", self.job.stderr)):
            if name == stream and not file:
                raise InputError(f"job {self.id} keeps no {posixpath.basename(name)}; give it `{command} = FILE`")
        at_site = STDOUT if name == STDERR and runner.joins_streams(self.job) else name
        # A pool shows only a job that runs. Elsewhere the file may be an earlier job's, on a shared disk.
        if self._waits_at_site and registry.kind_of(self._attempts[-1].endpoint.resource).matches_requirements:
            with suppress(GridgateError):  # then the last poll is all that is known
                if excerpt := self._access().read(at_site, start, most):
                    return excerpt
        if self.is_running:
            if excerpt := self._access().read(at_site, start, most):
                return excerpt
            self.refresh()  # it may have ended, and been cleaned up
            if self.is_running:
                return None
        if not self.ad.integer("NumJobStarts"):
            raise self._not_running_error()
        return fetched.read(self._store, self.job, name, self._fetched_path(name), start, most)

    def _fetched_path(self, name: str) -> str:
        job = self.job
        stream = {STDOUT: job.stdout, STDERR: job.stderr}.get(name)
        place = job.stream_destination(stream) if stream else job.destination(name)
        if not (path := local_path(place)):
            raise InputError(f"job {self.id} is not running, and the file was sent to {shown(place)}")
        return path

    def _access(self) -> Visit:
        """Return the backend's access to the current attempt, opening the backend if need be."""
        state = self._attempts[-1]
        if state.token not in self._readers:
            self.close()
            endpoint = state.endpoint
            site = self._config.site_for(endpoint.resource, endpoint.site)
            self._backend = connect.opener(self._store, endpoint)(site)
            if not isinstance(self._backend, Visitable):
                raise PermanentError(f"{site.name} shows nothing of a running job; its output comes home when it ends")
            attempt, pack = Attempt(state.token, self.job, state.remote_id), self.ad.text(own_attributes.PACK)
            self._readers[state.token] = (
                MemberVisit(self._backend, pack, attempt) if pack else self._backend.visit(attempt)
            )
        return self._readers[state.token]

    def _no_shell_error(self) -> InputError | None:
        endpoints = self._store.endpoints.of_demand(self._demand)
        may_give_one = any(registry.kind_of(endpoint.resource).gives_shell for endpoint in endpoints)
        if may_give_one or self.status not in (Status.IDLE, Status.RUNNING):
            return None
        sites = " or ".join(endpoint.site for endpoint in endpoints)
        kinds = " or ".join(f"`{kind.spellings[0]}`" for kind in registry.built_in_kinds() if kind.gives_shell)
        return InputError(f"job {self.id} waits for {sites}, where a job gets no shell; it gets one at {kinds}")

    def _not_running_error(self) -> InputError:
        if own_attributes.is_in_unseen_pack(self.ad):
            return InputError(f"job {self.id} is in a pack that runs, of which its site shows nothing until it ends")
        if self._waits_at_site:
            site = self._attempts[-1].endpoint.site
            return InputError(f"job {self.id} was not running yet at the last poll of {site}{self._how_to_wait}")
        if self.status in (Status.IDLE, Status.RUNNING):
            return InputError(f"job {self.id} is not running yet{self._how_to_wait}")
        if self.status is Status.HELD:
            return InputError(f"job {self.id} is held: {self.ad.text('HoldReason')}")
        return InputError(f"job {self.id} has left the queue; `gridgate history {self.id}` shows how it ended")
