"""What to say to a CE: the calls of ARC's REST interface. Replies are XML, which has one shape in ARC 6 and 7."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias
from urllib.parse import quote
from xml.sax.saxutils import escape

import requests
from lxml import etree
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from backends.arc.connection import Broken, Connection, Silent, Unreachable
from backends.base import PermanentError, SiteError, TransientError, UnsureError

Element: TypeAlias = etree._Element

_IDS_PER_CALL = 2000  # the CE cuts a list of ids at 1 MiB
_ID = re.compile(r"[\w-]+", re.ASCII)
_UNREADABLE = re.compile(r"pars(e|ing)|not recognized|Payload is empty|too (big|large)", re.IGNORECASE)
_NOT_NOW = re.compile(r"No more jobs|New job submission is not allowed")
_SITE_FAULT = re.compile(
    rf"{_NOT_NOW.pattern}|Internal (error|failure)"
    r"|Failed (to (create|store|allocate|write|find valid session|acquire A-REX)|registering|writing)"
)

repeatable = retry(
    retry=retry_if_exception_type(Broken), stop=stop_after_attempt(3), wait=wait_exponential(0.1), reraise=True
)


class Unreadable(PermanentError):
    """The CE could not read a request for new jobs, so it made none of them."""


class Item(NamedTuple):
    """The answer for one job of a bulk call."""

    status: str
    reason: str
    id: str
    element: Element


def text(element: Element, name: str) -> str:
    """The text of the first child of that name, in any namespace."""
    return (element.findtext(f"{{*}}{name}") or "").strip()


class Rest:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.host = connection.host

    def create(self, description: bytes, count: int) -> list[str | SiteError]:
        """An id or a refusal for each of the `count` jobs described. Never repeated, as each call makes new jobs."""
        kind = "application/xml" if description.lstrip().startswith(b"<") else "application/rsl"
        try:
            response = self.connection.request("POST", "jobs?action=new", description, {"Content-Type": kind})
            if response.status_code == 413 or (not response.ok and _UNREADABLE.search(response.reason)):
                raise Unreadable(f"{self.host} refused the job: {response.reason}")
            if response.status_code == 503 or _NOT_NOW.search(response.reason):
                raise TransientError(f"{self.host} can't take jobs now: {response.reason}")
            items = self._items(response)
            if len(items) == 1 < count and not items[0].id and _UNREADABLE.search(items[0].reason):
                raise Unreadable(f"{self.host} refused the job: {items[0].reason}")
            if len(items) != count:
                raise Broken(f"{self.host} answered for {len(items)} jobs when sent {count}")
        except (Broken, Silent) as error:
            raise UnsureError(str(error)) from None
        return [
            item.id if item.status.startswith("2") and _ID.fullmatch(item.id) else self._refusal(item.reason)
            for item in items
        ]

    @repeatable
    def states(self, wanted: Iterable[str]) -> dict[str, str]:
        """The live state of each of our identity's jobs that is in one of these states."""
        items = self._items(self.connection.request("GET", "jobs?state=" + ",".join(wanted)))
        return {item.id: text(item.element, "state") for item in items if _ID.fullmatch(item.id)}

    @repeatable
    def act(self, action: str, ids: Sequence[str]) -> dict[str, Item]:
        """`info`, `status`, `kill` or `clean`. The first two tell of a snapshot that may be a minute old."""
        answers: dict[str, Item] = {}
        for start in range(0, len(ids), _IDS_PER_CALL):
            jobs = "".join(f"<job><id>{escape(id)}</id></job>" for id in ids[start : start + _IDS_PER_CALL])
            # With a charset in the content type, the CE answers with an empty list.
            response = self.connection.request(
                "POST", f"jobs?action={action}", f"<jobs>{jobs}</jobs>".encode(), {"Content-Type": "application/xml"}
            )
            answers |= {item.id: item for item in self._items(response)}
        if missing := set(ids) - answers.keys():
            raise Broken(f"{self.host} left {len(missing)} jobs out of its answer to `{action}`")
        return answers

    def control(self, action: str, ids: Sequence[str]) -> None:
        """Ask for `kill` or `clean`, which the CE carries out a little later. A job that is gone is no error."""
        for item in self.act(action, ids).values():
            if not item.status.startswith("2") and item.status != "404":
                raise TransientError(f"{self.host} would not {action} job {item.id}: {item.reason}")

    @repeatable
    def diagnose(self, id: str, name: str) -> str | None:
        """One of the CE's own files on a job, live. None if there is no such file or job."""
        response = self.connection.request("GET", f"jobs/{id}/diagnose/{name}")
        return None if response.status_code == 404 else self.checked(response).content.decode(errors="replace")

    def record(self, id: str) -> Mapping[str, str]:
        """The CE's live notes on a job, such as `jobname` and `failedstate`."""
        return dict(line.partition("=")[::2] for line in (self.diagnose(id, "local") or "").splitlines())

    @repeatable
    def info(self) -> Element:
        return self._xml(self.connection.request("GET", "info?schema=glue2"))

    @repeatable
    def delegation_request(self, id: str = "") -> tuple[str, bytes] | None:
        """The id and CSR of a new delegation, or for renewing `id`. None if the CE has lost that one."""
        response = self.connection.request(
            "POST", f"delegations/{quote(id)}?action=renew" if id else "delegations?action=new"
        )
        if id and response.status_code in (404, 500):
            return None
        id = id or self.checked(response).headers.get("Location", "").rpartition("/")[2]
        if not _ID.fullmatch(id):
            raise Broken(f"{self.host} gave its new delegation no id")
        return id, self.checked(response).content

    @repeatable
    def delegate(self, id: str, chain: bytes) -> bool:
        """Upload a signed proxy chain. Returns False if the CE has lost the delegation."""
        response = self.connection.request(
            "PUT", f"delegations/{id}", chain, {"Content-Type": "application/x-pem-file"}
        )
        return response.status_code != 404 and self.checked(response).ok

    def checked(self, response: requests.Response) -> requests.Response:
        if response.status_code < 300:
            return response
        response.close()
        words = f"{response.status_code} {response.reason}"
        if response.status_code < 400 or response.status_code in (404, 405):
            raise Unreachable(
                f"there is no ARC REST interface at {self.connection.url} ({words})",
                "Check the address; the CE must run ARC 6.14 or later.",
            )
        raise Broken(f"{self.host} answered {words}")

    def _refusal(self, reason: str) -> SiteError:
        reason = " ".join(reason.split()) or "no reason given"
        if _SITE_FAULT.search(reason):
            return TransientError(f"{self.host} can't take jobs now: {reason}")
        return PermanentError(f"{self.host} refused the job: {reason}")

    def _xml(self, response: requests.Response) -> Element:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
        # A reason may quote bytes that XML does not allow.
        content = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", self.checked(response).content.decode(errors="replace"))
        try:
            return etree.fromstring(content.encode(), parser)
        except etree.XMLSyntaxError:
            raise Broken(f"the answer of {self.host} is not XML") from None

    def _items(self, response: requests.Response) -> list[Item]:
        if not self.checked(response).content.strip():  # ARC 6 may send nothing for an empty list
            return []
        root = self._xml(response)
        if etree.QName(root).localname != "jobs":
            raise Broken(f"the answer of {self.host} is not a list of jobs")
        return [
            Item(text(job, "status-code"), text(job, "reason"), text(job, "id"), job) for job in root.iterfind("{*}job")
        ]
