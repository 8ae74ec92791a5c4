"""The Backend protocol, the SiteKind that describes a backend, what a backend reports, and its errors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from translators.ad import Ad, Value
from translators.errors import GridgateError
from translators.job import Job
from translators.reasons import Cause
from translators.translation import Manifest, Order, Translation


class HoldCode(IntEnum):
    """HTCondor's HoldReasonCode."""

    USER = 1
    SITE = 2  # the site refused, cancelled or lost the job
    JOB_POLICY = 3
    CREDENTIAL = 4
    POLICY_UNDEFINED = 5
    CANNOT_EXECUTE = 6
    CANNOT_OPEN_OUTPUT = 7
    CANNOT_OPEN_INPUT = 8
    OUTPUT_TRANSFER = 12
    INPUT_TRANSFER = 13
    BAD_IWD = 14
    SUBMITTED_ON_HOLD = 15
    SPOOLING = 16
    MISSED_START = 20  # of `deferral_time`
    INPUT_TOO_LARGE = 32
    OUTPUT_TOO_LARGE = 33
    OUT_OF_RESOURCES = 34
    JOB_DURATION = 46
    EXECUTE_DURATION = 47  # also a site's own time limit


class SiteError(GridgateError):
    """Raised, it stands for a whole call; returned under a token, for that attempt. Users read its text."""


class TransientError(SiteError):
    """Nothing happened at the site, or it is safe to do again. The gateway backs off and the jobs wait."""


class CredentialError(TransientError):
    """The credential is missing, expired or refused. Work resumes once its file is fresh."""


class FullError(TransientError):
    """From `create`: a limit on submissions is reached. The site is sound, and is offered fewer jobs from now on.

    With `of_one_call` the limit is on the size of a request, and the backend itself will send smaller ones.
    """

    def __init__(self, reason: str, *, of_one_call: bool = False) -> None:
        super().__init__(reason)
        self.of_one_call = of_one_call


class UnsureError(SiteError):
    """The site may have acted. The gateway looks for the token before it sends again."""


class PermanentError(SiteError):
    """Trying again would not help. The job is held with this text."""

    def __init__(self, reason: str, code: int = HoldCode.SITE, subcode: int = 0, *, cause: Cause = Cause.OTHER) -> None:
        super().__init__(reason)
        self.code = code
        self.subcode = subcode  # errno, for codes 6, 12 and 13
        self.cause = cause  # chooses the advice, where the code has several causes


class RemoteState(Enum):
    QUEUED = "queued"
    RUNNING = "running"
    STUCK = "stuck"  # held by the site, or can never start; the gateway cancels it and holds the job
    ENDED = "ended"  # for whatever reason; `collect` tells which
    UNKNOWN = "unknown"  # a state we have never heard of; nothing changes
    ABSENT = "absent"  # the site answered and does not know the job; `collect` looks for the job's own record


class Usage(NamedTuple):
    """A run so far, by the job's own account. None is not known."""

    started: float | None = None  # seconds since 1970
    host: str = ""
    user_seconds: float = 0
    system_seconds: float = 0
    peak_memory: int | None = None  # bytes
    peak_disk: int | None = None


class Report(NamedTuple):
    state: RemoteState
    detail: str = ""  # the site's own state or reason
    code: int = HoldCode.SITE  # for STUCK
    cause: Cause = Cause.OTHER  # likewise
    usage: Usage | None = None  # for RUNNING and STUCK


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """How an attempt ended. One with no `failure`, `exit_code` or `signal` counts as lost, not as a success."""

    exit_code: int | None = None
    signal: int | None = None
    failure: PermanentError | None = None  # outranks the exit status: a time-out, a missing output, a lost job
    evicted: bool = False  # surely stopped through no fault of its own, so it may simply run again
    ran: bool = True  # False only when the payload surely never started
    wall_seconds: float | None = None
    user_seconds: float = 0
    system_seconds: float = 0
    peak_memory: int | None = None  # bytes
    host: str = ""
    note: str = ""  # a limit of the evidence, such as a node that can't tell signal 9 from exit 137
    started: float | None = None  # seconds since 1970, by the node's clock
    peak_disk: int | None = None  # bytes
    input_bytes: int = 0
    output_bytes: int = 0
    attributes: Mapping[str, Value] = field(default_factory=dict)  # what else the run has settled in the job's ad
    saved: int = 0  # how many checkpoints DMTCP made in this run
    saved_at: float | None = None  # the time of the last, by the node's clock
    unsaved: str = ""  # why it could make none, or no more


class Attempt(NamedTuple):
    """One try of one job at one site."""

    token: str
    job: Job
    remote_id: str = ""  # empty until `create` or `find` has given one


class Parcel(NamedTuple):
    """An attempt with everything that is sent for it."""

    attempt: Attempt
    manifest: Manifest
    translation: Translation


class CheckStep(NamedTuple):
    name: str  # reach, trust, login, queues, ...
    passed: bool
    detail: str
    cure: str = ""


class CheckWarning(CheckStep):
    """A step that passed, but that some jobs will trip over."""


@dataclass(frozen=True, kw_only=True, eq=False)
class SiteKind:
    """All that the gateway knows about a kind of site without loading its backend.

    A plug-in may give one as its class attribute `kind`. Each field has a default that suits an unknown remote site.
    """

    spellings: tuple[str, ...] = ()  # the words that start its `grid_resource`, in lower case; the usual ones first
    needs_address: bool = True  # False if those words alone name a site on this machine
    target: str = ""  # the built-in writer for its language; with none, the backend's `translate` is asked

    settings: Mapping[str, type | tuple[type, ...]] = field(default_factory=dict)  # its own keys in a site table
    # The settings that name a file or folder of this machine.
    paths: frozenset[str] = frozenset({"token_file", "proxy", "ca_dir", "ca_file", "ssh_config"})
    credentials: tuple[str, ...] = ("proxy", "token_file")  # the settings and login keys that name a credential
    max_jobs: int = 1000  # default for the setting of that name
    min_poll: float = 1.0  # the least seconds between polls; 0 also frees them from the budget

    site_schemes: frozenset[str] = frozenset()  # URL schemes that the site transfers itself
    shares_files: Callable[["Site"], bool] = lambda site: False  # whether its nodes are known to see our files
    shared_paths: Callable[["Site"], tuple[str, ...]] = lambda site: ()  # the folders in which jobs may run in place
    gives_shell: bool = False  # for `ssh-to-job` and `submit -interactive`
    matches_requirements: bool = False  # a job's requirements are matched against each of its machines
    gateway_allots_slots: bool = False  # it has no queue, so a job that it is given starts; `describe` must not wait
    mirrors_streams: bool = True  # whether the agent may visit running jobs, for `stream_output`
    keeps_outputs_for: float | None = None  # seconds from a job's end until the site deletes its outputs

    matched_attributes: tuple[str, ...] = ()  # job attributes, besides the requests, that decide whether a job fits
    machine_facts: Mapping[str, str] = field(default_factory=dict)  # writer's settings, from a machine ad's attributes
    declared_attributes: Callable[["Site", Ad], Mapping[str, Value]] = lambda site, machine: {}  # added to a machine ad
    check_tools: Callable[[Job], None] | None = None  # at submit: raises InputError if this machine lacks a tool
    find_tool: Callable[[Job, str], str] = lambda job, tool: tool  # where the job's node has java, Xvfb or Docker
    libexec: str = ""  # the folder of helper programs that its jobs find on their PATH

    def credential_files(self, login: Mapping[str, str]) -> list[str]:
        """The credential files that a login, or a site's settings, name."""
        return [login[key] for key in self.credentials if login.get(key)]

    def address(self, resource: str) -> str:
        """The part of a `grid_resource` that follows the kind's own words."""
        words = resource.split()
        lengths = (len(own) for own in map(str.split, self.spellings) if own == resource.lower().split()[: len(own)])
        return " ".join(words[max(lengths, default=1) :])


@dataclass(frozen=True, slots=True)
class Site:
    name: str  # from the config, else the resource itself
    resource: str  # as in `grid_resource`
    settings: Mapping[str, Any] = field(default_factory=dict)  # checked against its kind's `settings`
    kind: SiteKind = field(default=SiteKind(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Context:
    """What the gateway lends to a backend."""

    folder: Path  # private to this site and login, and kept across restarts
    gateway_id: str  # every token of this gateway starts with it
    wake: Callable[[], None] = lambda: None  # ask for a poll now; for a site that can announce news


class Backend(Protocol):
    """One site under one login.

    An attempt goes `translate`, `create`, `start`, `poll`..., `collect`, `clean`, with `cancel` at any point after
    `create`. The gateway may be killed between or inside any two calls, and a new instance then carries on from the
    token and the remote id alone, so every call must be safe to repeat. Calls come from several threads at once,
    never two for one attempt, and each must end within a bounded time of silence from the site.

    A plug-in describes itself by a class attribute `kind`, a SiteKind. One without it may set that kind's `settings`,
    `site_schemes`, `max_jobs` and `min_poll` as class attributes.
    """

    def __init__(self, site: Site, login: Mapping[str, str], context: Context) -> None:
        """Contacts nobody. Raises InputError for a resource or setting that can't be used."""

    @staticmethod
    def login(site: Site, ad: Ad, environ: Mapping[str, str]) -> dict[str, str]:
        """Find, in the submitter's environment, the paths that the agent will need. It is stored, so no secrets.

        Raises InputError when the resource is malformed, or a credential is missing, expired or open to others.
        """

    def identity(self) -> str:
        """Who we are at this site, for audits. Contacts nobody and never raises."""

    def translate(self, orders: Sequence[Order]) -> Sequence[Translation]:
        """Run the target's writer with this site's facts."""

    def create(self, parcels: Sequence[Parcel]) -> Mapping[str, str | SiteError]:
        """Make remote jobs, and give each token's remote id. A token left out was not tried and is offered again.

        However often a token is created, its payload runs at most once.
        """

    def find(self, attempts: Sequence[Attempt]) -> Mapping[str, str]:
        """After a `create` whose answer was lost: the remote ids of those tokens that the site has and can carry on."""

    def start(self, parcels: Sequence[Parcel]) -> Mapping[str, SiteError]:
        """The remote ids are stored: send what is left and let the jobs run. Gives the failures only."""

    def poll(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        """One bulk status call. A site that does not answer is a TransientError, never ABSENT."""

    def collect(self, attempts: Sequence[Attempt]) -> Mapping[str, Outcome | SiteError]:
        """Land the outputs of ENDED or ABSENT attempts, and say how each ended."""

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        """Ask the site to stop these, started or not. The gateway polls until they are ENDED or ABSENT."""

    def clean(self, attempts: Sequence[Attempt]) -> None:
        """Remove all that these left at the site, also for one that never got a remote id."""

    def sweep(self, keep: Callable[[str], bool]) -> Sequence[str]:
        """Remove this gateway's leftovers whose token `keep` denies, and name what was removed."""

    def describe(self) -> Sequence[Ad]:
        """The site's capacity: one machine ad for each kind of slot, partition or queue."""

    def check(self) -> Iterator[CheckStep]:
        """Test reach, trust, login and queues in turn, stopping at the first that fails."""

    def close(self) -> None:
        """Let go of connections and helper processes. Running jobs go on."""


class Excerpt(NamedTuple):
    data: bytes
    end: int  # the position in the file after `data`


class Visit(Protocol):
    """A look at a running attempt. It changes nothing, so a command may do it while the agent has the attempt."""

    def read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        """At most `most` bytes from `start`, or else from the end. None if there is no such file.

        `name` is the runner's name for a stream, or a path in the job's folder.
        """

    def enter(self, command: Sequence[str], terminal: bool) -> int:
        """Run a command in the job's folder with the job's variables and our own streams. Gives its exit status.

        Raises PermanentError, naming what does work, where the site has no way in.
        """


@runtime_checkable
class Visitable(Protocol):
    """A backend may offer this too."""

    def visit(self, attempt: Attempt) -> Visit:
        """Contacts nobody. Raises PermanentError, naming what does work, if the site shows nothing of a running job."""


@runtime_checkable
class RecordReader(Protocol):
    """A backend may offer this too, if its jobs keep their records on a disk that it can read."""

    def read_records(self, attempts: Sequence[Attempt]) -> Mapping[str, Report]:
        """As `poll`, but without asking the site's scheduler, and only for those attempts that have sure news."""


@runtime_checkable
class UsageReader(Protocol):
    """A backend may offer this too, for MemoryUsage and its like while a job runs."""

    def read_usage(self, attempts: Sequence[Attempt]) -> Mapping[str, Usage]:
        """Of those running attempts that have told of it. It must not ask the site's scheduler."""


@runtime_checkable
class Renewer(Protocol):
    """A backend may offer this too, to keep the proxy and token in a job's sandbox fresh."""

    def renew(self, attempt: Attempt, name: str, content: bytes) -> None:
        """Replace a private file in the sandbox of a started attempt."""


@runtime_checkable
class Suspender(Protocol):
    """A backend may offer this too, for `suspend` and `continue`. A command calls it, beside the agent's calls."""

    def suspend(self, attempt: Attempt, stopped: bool) -> None:
        """Stop a running attempt's processes where they are, or let them go on. `cancel` must still end them."""


@runtime_checkable
class UrlJudge(Protocol):
    """A backend may offer this too, if its site can't transfer every URL in its `site_schemes`."""

    def leaves_to_gateway(self, url: str) -> bool:
        """Whether the gateway should transfer this one. If so, it is in the job's `gateway_urls`."""


@runtime_checkable
class InteractiveLogin(Protocol):
    """A backend may offer this too, for `gridgate sites login`."""

    def interactive_login(self) -> int:
        """Log in on the user's terminal, and leave the connection up for the agent. Gives the exit status."""
