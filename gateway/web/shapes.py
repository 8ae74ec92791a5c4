"""The JSON of /api/v1. It is public: add to it, never change it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from gateway import Event, Fate
from gateway.api.job_files import MOST_PASTED
from translators.targets import LOCAL, TARGETS

State = Literal["idle", "running", "held", "succeeded", "failed", "removed"]
if TYPE_CHECKING:  # a type checker can't follow a Literal that is made from a table
    Language = str
    Target = str
else:
    Language, Target = Literal[TARGETS], Literal[(*TARGETS, LOCAL)]
Macros = dict[str, str | bool | int | float]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class SubmitRequest(_Request):
    """Give `text` or `commands`. Relative paths start in the folder where the server was started."""

    text: str | None = Field(None, description="A submit file, an xRSL file or a batch script")
    commands: Macros | None = Field(None, description="Submit commands by name")
    items: list[Macros] | None = Field(None, description="One job for each, with its keys as macros")
    site: str = Field("", description="A configured site, in place of grid_resource")
    strict: bool = Field(False, description="Refuse a job that has a dropped command")


class ActRequest(_Request):
    """Give `ids`, `constraint` or both."""

    ids: list[str | int] = Field([], description='Clusters such as "12", and jobs such as "12.0"')
    constraint: str = Field("", description="A ClassAd expression; `true` means all jobs")


class HoldRequest(ActRequest):
    reason: str = ""


class _Pasted(_Request):
    # The limit is checked where the text is read, which says what to do about it.
    text: str = Field(
        description="A submit file, an xRSL file or a batch script", json_schema_extra={"maxLength": MOST_PASTED}
    )
    name: str = Field("job", min_length=1, max_length=255, description="For messages; its extension can set the format")
    limit: int = Field(100, ge=1, le=1000, description="The most jobs to look at; a warning tells of more")


class TranslateRequest(_Pasted):
    to: Language


class AuditRequest(_Pasted):
    to: Target | None = Field(None, description="By default the job's own target, or six side by side")


@dataclass
class Problem:
    error: str


@dataclass
class Submitted:
    cluster: int
    size: int
    warnings: list[str]


@dataclass
class Changed:
    done: list[str]
    refused: Annotated[dict[str, str], Field(description="Why, by job id")]


@dataclass
class Job:
    id: str
    state: State
    batch: Annotated[str, Field(description="Its batch_name, or else its executable's name")]
    command: str
    site: Annotated[str, Field(description="Where it was last sent; empty if nowhere yet")]
    exit_code: int | None
    hold_reason: str
    submitted: Annotated[int, Field(description="Seconds since 1970")]
    since: Annotated[int, Field(description="When it entered its state")]


@dataclass
class JobList:
    jobs: list[Job]
    total: Annotated[int | None, Field(description="On all pages; null with a constraint or a search")]
    next: Annotated[str | None, Field(description="Pass it as `after` for the next page; null on the last")]


@dataclass
class JobDetail(Job):
    ad: Annotated[dict[str, Any], Field(description="As `q -json` prints it, with inherited variables masked")]
    events: list[Event]


@dataclass
class Document:
    name: str
    sha256: str
    text: str


@dataclass
class Translation:
    """One for an attempt that was really sent also has `site`, `time`, `identity`, `remote_id` and `moved`."""

    file: str
    target: str
    job: str
    count: int
    refusal: str
    fates: list[Fate]
    documents: list[Document]


@dataclass
class Message:
    file: str
    message: str


@dataclass
class Loss:
    target: str
    command: str
    files: int
    reason: str
    harmful: Annotated[bool, Field(description="Whether it can change a result or a limit")]


@dataclass
class Report:
    """As `gridgate audit --format json` prints it."""

    jobs: list[Translation]
    errors: list[Message]
    warnings: list[Message]
    losses: list[Loss]
