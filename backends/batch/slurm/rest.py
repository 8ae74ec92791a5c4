"""Slurm through slurmrestd."""

import json
import pwd
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import requests
from urllib3.exceptions import MaxRetryError

from backends.base import CheckStep, CredentialError, TransientError, UnsureError
from backends.batch.slurm.capacity import NodeKind
from backends.batch.slurm.scheduler import Status, Task, expand_elements, submit_error, tag_in
from backends.credentials.tokens import read_token, token_info
from backends.transport.shell import CutShortError
from translators.translation import Translation

VERSIONS = ("v0.0.42", "v0.0.41", "v0.0.40", "v0.0.43", "v0.0.44", "v0.0.45")  # the tested ones first
TIMEOUT = (20, 120)

_NEW_TOKEN = "Write a fresh one to the site's `token_file`; `scontrol token` on the cluster makes it."
_TELLING_FLAGS = ("COMPLETING", "CONFIGURING", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "STAGE_OUT")
_UNUSABLE_NODE = {"DOWN", "DRAIN", "FAIL", "FUTURE", "MAINTENANCE", "NOT_RESPONDING"}


class UntrustedError(TransientError):
    pass


class Rest:
    def __init__(self, url: str, token_file: str, ca_file: str) -> None:
        self._url = url.rstrip("/")
        self._token_file = token_file
        self._version = ""
        self._session = requests.Session()
        self._session.trust_env = False  # the token goes to the site, not to the agent's proxy
        self._session.verify = ca_file or True

    def submit(self, translation: Translation, elements: str) -> tuple[str, str]:
        body = translation.documents[1].content
        if elements:
            body = json.dumps({"job": json.loads(body)["job"] | {"array": elements}}).encode()
        path = self._path("job/submit")
        try:
            response = self._request("POST", path, body)
        except CutShortError as error:
            raise UnsureError(f"a submission to Slurm ended without an answer: {error}") from None
        reply = _json(response)
        if isinstance(reply.get("job_id"), int) and reply["job_id"] > 0:
            return str(reply["job_id"]), ""
        raise submit_error(_complaint(response), refused=bool(reply.get("errors")) and response.status_code < 502)

    def queue(self, cluster: str, number: str = "") -> dict[Task, Status]:
        found = {}
        # The full list has every user's jobs, at some 6 kB each.
        with self._reading(f"job/{number}" if number else "jobs/") as reply:
            for job in reply["jobs"]:
                if tag := tag_in(job.get("name") or ""):
                    states = job["job_state"]
                    state = next((flag for flag in states if flag in _TELLING_FLAGS), states[0])
                    array = _number(job.get("array_job_id"))
                    elements = job.get("array_task_string") or str(_number(job.get("array_task_id")))
                    for element in expand_elements(elements) if array else [""]:
                        task = Task(str(array or job["job_id"]), element, tag)
                        found[task] = Status(state, job.get("state_reason") or "")
        return found

    def history(self, tasks: Sequence[Task]) -> dict[Task, Status]:
        return {}

    def cancel(self, tasks: Sequence[Task]) -> None:
        body = {"jobs": [task.slurm_id for task in tasks], "signal": "KILL"}
        responses = [self._request("DELETE", self._path("jobs/"), json.dumps(body).encode())]
        if responses[0].status_code in (404, 405):  # before Slurm 24.05
            responses = [self._request("DELETE", self._path(f"job/{task.slurm_id}")) for task in tasks]
        for response in responses:
            if response.status_code != 200:
                raise TransientError(f"slurmrestd did not cancel the jobs: {_complaint(response)}")

    def max_array_size(self) -> int | None:
        return None

    def user_id(self) -> int | None:
        name = token_info(self._token_file).identity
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
        with self._reading("nodes/") as reply:
            return [
                NodeKind(
                    name,
                    None,
                    is_up,
                    minutes and minutes * 60,
                    node["cpus"],
                    node["real_memory"],
                    tuple(node["features"]),
                    node["gres"],
                    node["architecture"],
                    free_cpus=0 if _UNUSABLE_NODE.intersection(node["state"]) else node["alloc_idle_cpus"],
                )
                for name, (is_up, minutes) in partitions.items()
                for node in reply["nodes"]
                if name in node["partitions"]
            ]

    def check(self) -> Iterator[CheckStep]:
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
        except CredentialError as error:
            yield CheckStep("login", False, str(error).removesuffix(_NEW_TOKEN).rstrip(), _NEW_TOKEN)
            return
        yield CheckStep("login", True, f"the token is accepted; API {self._version}")

    def close(self) -> None:
        self._session.close()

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
            raise CredentialError(f"slurmrestd refused the token in {self._token_file}. {_NEW_TOKEN}")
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
