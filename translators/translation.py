"""What a writer is given and what it returns. A writer is `write(orders, facts) -> one Translation per order`."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from translators.job import FateKind, Job, without_secrets

PLACEHOLDER_TOKEN = "0" * 24  # to see what would be sent, with no attempt behind it
USE_THE_GATEWAY = "send the job with `gridgate submit`"


class StagedFile(NamedTuple):
    """A file or folder of this machine that goes into the sandbox."""

    name: str  # its path in the sandbox
    source: str  # absolute
    size: int = 0
    mode: int = 0o644
    is_folder: bool = False


class Manifest(NamedTuple):
    """A job's inputs with folders spelt out, the executable and stdin included. Folders precede their contents."""

    files: tuple[StagedFile, ...] = ()
    urls: tuple[tuple[str, str], ...] = ()  # (path in the sandbox, URL) that the site fetches itself


class Order(NamedTuple):
    """One job to write. With a token it is *managed*: sent by the gateway and started through the runner.

    Without one it is *standalone*: plain text for the site's own client, with no gateway behind it.
    """

    job: Job
    manifest: Manifest = Manifest()
    token: str = ""  # 24 lower-case hex digits; the first 8 are the same for all attempts of one gateway

    @property
    def managed(self) -> bool:
        return bool(self.token)


class Document(NamedTuple):
    name: str
    text: str
    masked: str | None = None  # what audits keep in place of `text`, where that holds inherited values

    @property
    def content(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def shown(self) -> str:
        return without_secrets(self.text if self.masked is None else self.masked)


class Fate(NamedTuple):
    command: str
    file: str
    line: int
    kind: FateKind
    result: str  # what it became
    reason: str  # why, and for a loss what to use instead


@dataclass(frozen=True, slots=True)
class Translation:
    """One job in a target's language. Jobs of one array share their first document."""

    target: str
    documents: tuple[Document, ...]  # the first is the job description; the others travel with the job
    fates: tuple[Fate, ...]  # one for each of the job's commands, in their order
    refusal: str = ""  # why the job can't be sent to this target at all, and what to do
    group: Hashable = None  # from a writer to its backend: equal for jobs that go to the site in one request
