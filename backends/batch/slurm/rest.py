"""The Backend for `slurmrest URL`: Slurm through slurmrestd, with files in a folder that this machine mounts."""

import json
import os
import pwd
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import MaxRetryError

from backends.base import CheckStep, PermanentError, Site, TransientError, UnsureError
from backends.batch.access import Access, LoginNode, local_file, workdir_of
from backends.batch.backend import BatchBackend
from backends.batch.capacity import NodeKind
from backends.batch.dialect import BatchDialect
from backends.batch.slurm import states
from backends.batch.slurm.formats import array_option, gpus_in, memory_of, slurm_id, submit_error
from backends.batch.slurm.kind import SLURM_REST
from backends.batch.slurm.partitions import Limits, PartitionCheck, Request
from backends.batch.tasks import Task, TaskStatus, expand_indexes
from backends.credentials.files import BadCredentialError, absolute
from backends.credentials.tokens import check_token_file, read_token, token_info
from backends.transport.shell import CutShortError
from translators.batch.script import tag_in
from translators.batch.slurm import managed, patterns, rest_job
from translators.batch.slurm.facts import SlurmFacts
from translators.errors import InputError
from translators.translation import Order, Translation

VERSIONS = ("v0.0.42", "v0.0.41", "v0.0.40", "v0.0.43", "v0.0.44", "v0.0.45")  # the tested ones first
TIMEOUT = (20, 120)

_NEW_TOKEN = "Write a fresh one to the site's `token_file`; `scontrol token` on the cluster makes it."
_TELLING_FLAGS = ("COMPLETING", "CONFIGURING", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "STAGE_OUT")
_UNUSABLE_NODE = {"DOWN", "DRAIN", "FAIL", "FUTURE", "MAINTENANCE", "NOT_RESPONDING"}


class UntrustedError(TransientError):
    pass


class SlurmRest(BatchDialect):
    system = "Slurm"
    queue_word = "partition"
    default_array_size = managed.DEFAULT_ARRAY_SIZE
    takes_several_ranges = True
    ending = staticmethod(states.ending)
    streams_as_named = staticmethod(patterns.as_run)

    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        self._url = _url(site)
        self._facts = SlurmFacts.from_settings(site.settings)
        if lost := rest_job.unsayable(self._facts.extra_args):
            raise InputError(f"--{lost[0]} in the site setting `extra_args` can't be said to slurmrestd; remove it")
        self.default_queues = self._facts.partitions
        self.access = Access(site, LoginNode(), gateway_id)
        self.access.machine = str(urlsplit(self._url).hostname)
        self._token_file = login.get("token_file") or os.path.expanduser(_token_file(site))
        self._array_size = max(site.settings.get("max_array_size", 0), self.default_array_size)
        self._cancelled: set[Task] = set()
        self._partition_check = PartitionCheck(self._requests, self._partition_limits)
        self._version = ""
        self._session = requests.Session()
        self._session.trust_env = False  # the token goes to the site, not to the agent's proxy
        self._session.verify = local_file(site, "ca_file") or True

    @classmethod
    def find_login(cls, site: Site, environ: Mapping[str, str]) -> dict[str, str]:
        _url(site)
        workdir_of(site, LoginNode())
        local_file(site, "ca_file")
        token_file = absolute(_token_file(site), environ)
        check_token_file(token_file)
        return {"token_file": token_file}

    def identity(self) -> str:
        return token_info(self._token_file).identity

    def write(self, orders: Sequence[Order], max_array_size: int) -> Sequence[Translation]:
        return managed.write(orders, self._facts, workdir=self.access.workdir, max_array_size=max_array_size, rest=True)

    def submit(self, translation: Translation, indexes: Sequence[range]) -> tuple[str, str]:
        body = translation.documents[1].content
        if indexes:
            body = json.dumps({"job": json.loads(body)["job"] | {"array": array_option(indexes)}}).encode()
        path = self._path("job/submit")
        try:
            response = self._request("POST", path, body)
        except CutShortError as error:
            raise UnsureError(f"a submission to Slurm ended without an answer: {error}") from None
        reply = _json(response)
        if isinstance(reply.get("job_id"), int) and reply["job_id"] > 0:
            return str(reply["job_id"]), ""
        raise submit_error(_complaint(response), refused=bool(reply.get("errors")) and response.status_code < 502)

    def queue(self, server: str, job_id: str = "") -> dict[Task, TaskStatus]:
        found: dict[Task, TaskStatus] = {}
        unshown: dict[Task, TaskStatus] = {}
        # The full list has every user's jobs, at some 6 kB each.
        with self._reading(f"job/{job_id}" if job_id else "jobs/") as reply:
            for job in reply["jobs"]:
                if tag := tag_in(job.get("name") or ""):
                    status = states.status(_state(job), job.get("state_reason") or "")
                    array = _number(job.get("array_job_id"))
                    shown, rest = self._indexes(job) if array else ([""], [])
                    found |= {Task(str(array or job["job_id"]), index, tag): status for index in shown}
                    unshown |= {Task(str(array), index, tag): status for index in rest}
        queue = {task: status for task, status in unshown.items() if task not in self._cancelled} | found
        return self._partition_check.revise(queue)

    def has_jobs(self) -> bool:
        user = self.identity()
        with self._reading("jobs/") as reply:
            own = (job for job in reply["jobs"] if job["user_name"] in (user, ""))  # empty if it can't resolve the id
            return any(not states.status(_state(job)).has_ended for job in own)

    def cancel(self, tasks: Sequence[Task]) -> None:
        body = {"jobs": [slurm_id(task) for task in tasks], "signal": "KILL"}
        responses = [self._request("DELETE", self._path("jobs/"), json.dumps(body).encode())]
        if responses[0].status_code in (404, 405):  # before Slurm 24.05
            responses = [self._request("DELETE", self._path(f"job/{slurm_id(task)}")) for task in tasks]
        for response in responses:
            if response.status_code != 200:
                raise TransientError(f"slurmrestd did not cancel the jobs: {_complaint(response)}")
        self._cancelled.update(task for task in tasks if task.array_index)

    def signal(self, task: Task, name: str) -> None:
        body = {"jobs": [slurm_id(task)], "signal": name, "flags": ["FULL_JOB"]}
        response = self._request("DELETE", self._path("jobs/"), json.dumps(body).encode())
        if response.status_code != 200:
            raise TransientError(f"slurmrestd did not signal the job: {_complaint(response)}")

    def user_id(self) -> int | None:
        name = self.identity()
        with suppress(KeyError):
            return pwd.getpwnam(name).pw_uid
        with self._reading("diag/") as reply:  # its table of callers is the one place that pairs names with ids
            callers = reply["statistics"]["rpcs_by_user"]
            return next((int(caller["user_id"]) for caller in callers if caller["user"] == name), None)

    def node_kinds(self) -> list[NodeKind]:
        with self._reading("partitions/") as reply:
            partitions = {
                partition["name"]: ("UP" in partition["partition"]["state"], _number(partition["maximums"]["time"]))
                for partition in reply["partitions"]
            }
            shares = {
                each["name"]: each["maximums"].get("oversubscribe", {}).get("jobs") for each in reply["partitions"]
            }
        with self._reading("nodes/") as reply:
            return [
                NodeKind(
                    name,
                    None,
                    is_up,
                    minutes and minutes * 60,
                    node["cpus"],
                    memory_of(node["real_memory"]),
                    tuple(node["features"]),
                    gpus_in(node["gres"]),
                    node["architecture"],
                    free_cpus=0 if _UNUSABLE_NODE.intersection(node["state"]) else node["alloc_idle_cpus"],
                    is_exclusive=shares[name] == 0,
                )
                for name, (is_up, minutes) in partitions.items()
                for node in reply["nodes"]
                if name in node["partitions"]
            ]

    def check_access(self) -> Iterator[CheckStep]:
        untrusted = None
        try:
            self._send("GET", f"/slurm/{VERSIONS[0]}/ping/", None, {})
        except UntrustedError as error:
            untrusted = error
        except TransientError as error:
            yield CheckStep("reach", False, str(error), "Check the URL and its port, and that slurmrestd runs.")
            return
        yield CheckStep("reach", True, f"{self._url} answers")
        if untrusted:
            yield CheckStep("trust", False, str(untrusted), "Check the URL, or set `ca_file` to the site's CA.")
            return
        is_plain = self._url.startswith("http:")
        yield CheckStep("trust", True, "plain HTTP: the token is not encrypted" if is_plain else "verified by TLS")
        try:
            with self._reading("partitions/"):
                pass
        except BadCredentialError as error:
            yield CheckStep("login", False, error.cause, _NEW_TOKEN)
            return
        yield CheckStep("login", True, f"the token is accepted; API {self._version}")

    def enter(self, folder: str, token: str, task: Task | None, command: Sequence[str], terminal: bool) -> int:
        raise PermanentError(
            "slurmrestd gives no shell in a job. `gridgate tail` shows its files as it runs, and a site "
            "reached as `batch slurm HOST` gives a shell"
        )

    def close(self) -> None:
        self._session.close()

    def _indexes(self, job: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """The array indexes that a record shows, and those that it may hide: slurmrestd cuts a long list short."""
        listed: str = job.get("array_task_string") or str(_number(job.get("array_task_id")))
        if "..." not in listed:
            return list(expand_indexes(listed)), []
        shown = list(expand_indexes(listed.partition("...")[0].rpartition(",")[0]))
        return shown, list(map(str, range(int(shown[-1]) + 1 if shown else 0, self._array_size)))

    def _requests(self, tasks: list[Task]) -> dict[str, Request]:
        found = {}
        with self._reading(f"job/{tasks[0].job_id}" if len(tasks) == 1 else "jobs/") as reply:
            for job in (job for job in reply["jobs"] if "PENDING" in job["job_state"]):
                seconds, nodes = (_number(job["time_limit"]) or 0) * 60, _number(job["node_count"]) or 1
                request = Request(tuple(job["partition"].split(",")), seconds, nodes)
                found[str(_number(job.get("array_job_id")) or job["job_id"])] = request
        return found

    def _partition_limits(self) -> dict[str, Limits]:
        found = {}
        with self._reading("partitions/") as reply:
            for each in reply["partitions"]:
                minutes, total = _number(each["maximums"]["time"]), each["nodes"]["total"]
                nodes = range(each["minimums"]["nodes"], min(total, _number(each["maximums"]["nodes"]) or total) + 1)
                found[each["name"]] = Limits(minutes and minutes * 60, nodes)
        return found

    @contextmanager
    def _reading(self, endpoint: str) -> Iterator[Mapping[str, Any]]:
        response = self._request("GET", self._path(endpoint))
        reply = _json(response)
        if endpoint.startswith("job/") and "Invalid job id" in _complaint(response):
            yield {"jobs": []}
            return
        if response.status_code == 404:
            self._version = ""  # the site was upgraded
        if response.status_code != 200 or reply.get("errors"):
            raise TransientError(f"slurmrestd did not list {endpoint.rstrip('/')}: {_complaint(response)}")
        try:
            yield reply
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise TransientError(f"slurmrestd's {endpoint} is not as in API {self._version}: {error!r}") from None

    def _path(self, endpoint: str) -> str:
        self._version = version = self._version or self._pick_version()
        return f"/slurm/{version}/{endpoint}"

    def _pick_version(self) -> str:
        for version in VERSIONS:
            response = self._request("GET", f"/slurm/{version}/ping/")
            if "pings" in _json(response):
                return version
            if response.status_code != 404:
                raise TransientError(f"{self._url} does not answer as slurmrestd: {_complaint(response)}")
        raise TransientError(f"{self._url} has no Slurm API from {min(VERSIONS)} to {max(VERSIONS)}. Check the URL.")

    def _request(self, method: str, path: str, body: bytes | None = None) -> requests.Response:
        headers = {"X-SLURM-USER-TOKEN": read_token(self._token_file), "Content-Type": "application/json"}
        response = self._send(method, path, body, headers)
        if response.status_code in (401, 511):
            raise BadCredentialError(f"slurmrestd refused the token in {self._token_file}", _NEW_TOKEN)
        return response

    def _send(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> requests.Response:
        try:
            return self._session.request(
                method, self._url + path, data=body, headers=headers, timeout=TIMEOUT, allow_redirects=False
            )
        except OSError as error:
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            if "CERTIFICATE_VERIFY_FAILED" in str(error) or "CA certificate bundle" in str(error):
                raise UntrustedError(f"the certificate of {self._url} can't be verified: {cause}") from None
            never_sent = isinstance(error.args[0], MaxRetryError) and not isinstance(
                error, requests.exceptions.SSLError
            )
            raise (TransientError if never_sent else CutShortError)(f"no answer from {self._url}: {cause}") from None


class SlurmRestBackend(BatchBackend):
    dialect = SlurmRest


def _url(site: Site) -> str:
    url = SLURM_REST.address(site.resource)
    if "@" in url:
        raise InputError("a slurmrest URL takes no user or password; the site's `token_file` says who you are")
    with suppress(ValueError):
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and not parts.query
            and " " not in url
        ):
            return url.rstrip("/")
    raise InputError(f"`{site.resource}` lacks the URL of a slurmrestd; write `slurmrest https://HOST:PORT`")


def _state(job: Mapping[str, Any]) -> str:
    flags: list[str] = job["job_state"]
    return next((flag for flag in flags if flag in _TELLING_FLAGS), flags[0])


def _token_file(site: Site) -> str:
    if not site.settings.get("token_file"):
        raise InputError(
            f"`{site.resource}` needs a site table with `token_file` and a shared `workdir`; "
            f"make one with `gridgate sites add NAME {site.resource} token_file=FILE workdir=FOLDER`"
        )
    return str(site.settings["token_file"])


def _json(response: requests.Response) -> Mapping[str, Any]:
    try:
        reply = json.loads(response.content)
    except ValueError:
        return {}
    return reply if isinstance(reply, dict) else {}


def _complaint(response: requests.Response) -> str:
    errors = [error for error in _json(response).get("errors") or () if isinstance(error, dict)]
    words = dict.fromkeys(str(error[key]) for error in errors for key in ("error", "description") if error.get(key))
    return "; ".join(words)[:600] or f"HTTP {response.status_code} {response.reason}"


def _number(value: Any) -> int | None:
    if isinstance(value, dict):
        return int(value["number"]) if value["set"] and not value["infinite"] else None
    return None if value is None else int(value)
