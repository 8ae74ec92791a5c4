"""How to reach a CE: HTTPS with a credential that is read afresh when its file changes, and what each failure means."""

import contextvars
import os
import re
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError, HTTPError, NewConnectionError

from backends.base import CredentialError, SiteError, TransientError
from backends.credentials import CredentialInfo, tokens
from backends.credentials.files import PROXY_CURE, TOKEN_CURE, BadCredentialError

THREADS = 6
TIMEOUT = (15, 60)  # seconds to connect, and of silence
NETWORK_ERRORS = (OSError, HTTPError)  # those of `requests` are OSErrors

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Unreachable(TransientError):
    """The CE surely did not act on the request."""

    step = "reach"

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}. {cure}")
        self.cause = cause
        self.cure = cure


class Untrusted(Unreachable):
    step = "trust"


class LoginFailed(Unreachable, CredentialError):
    step = "login"


class Silent(TransientError):
    """No answer came in time. The CE may have acted."""


class Broken(TransientError):
    """The connection broke, or the answer made no sense. The CE may have acted."""


class Connection:
    def __init__(self, url: str, login: Mapping[str, str]) -> None:
        self.url = url
        self.host = urlsplit(url).netloc
        self._token_file = login.get("token_file")
        self._credential_file = self._token_file or login.get("proxy", "")
        self._ca_folder = login.get("ca_dir")
        self._lock = threading.Lock()
        self._current: tuple[object, CredentialInfo, requests.Session] | None = None

    def credential(self) -> CredentialInfo:
        if self._token_file:
            return tokens.token_info(self._token_file)
        from backends.credentials import proxies

        return proxies.proxy_info(self._credential_file)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream: bool = False,
    ) -> requests.Response:
        """The CE's answer with whatever status, unless it is about our credential."""
        session = self._session()
        try:
            # A redirect could lead our credential to another host.
            response = session.request(
                method,
                f"{self.url}/{path}",
                data=body,
                headers=headers,
                stream=stream,
                timeout=TIMEOUT,
                allow_redirects=False,
            )
        except NETWORK_ERRORS as error:
            raise self._explain(error) from None
        # ARC 7 says 500 where ARC 6 says 403.
        if response.status_code in (401, 403) or "can't be assigned configuration" in (response.reason or ""):
            response.close()
            raise self._refused(f"{response.status_code} {response.reason}")
        return response

    def probe(self) -> None:
        """Reach the CE and verify its certificate, with no credential. That it may then turn us away is no failure."""
        try:
            with self._anonymous() as session:
                session.head(self.url, timeout=TIMEOUT, allow_redirects=False)
        except NETWORK_ERRORS as error:
            failure = self._explain(error)
            if not isinstance(failure, LoginFailed) and "HANDSHAKE_FAILURE" not in str(error):
                raise failure from None

    def close(self) -> None:
        with self._lock:
            if self._current:
                self._current[2].close()
            self._current = None

    def _explain(self, error: BaseException) -> TransientError:
        causes = _causes(error)
        words = str(getattr(causes[-1], "strerror", None) or causes[-1])
        if bad := next((cause for cause in causes if isinstance(cause, ssl.SSLCertVerificationError)), None):
            return self._untrusted(bad.verify_message)
        if alert := re.search(r"ALERT_(\w*(?:CERTIFICATE|UNKNOWN_CA|ACCESS_DENIED|DECRYPT)\w*)", str(error)):
            return self._refused("TLS alert: " + alert[1].lower().replace("_", " "))
        if any(isinstance(cause, NewConnectionError | ConnectTimeoutError) for cause in causes):
            return Unreachable(
                f"can't connect to {self.host}: {words}",
                "Check the host and port, your firewall, and whether the CE is down.",
            )
        if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE", words):
            return Unreachable(f"{self.host} does not speak HTTPS", "Check the port; a CE's is usually 443.")
        if any(isinstance(cause, TimeoutError) for cause in causes):
            return Silent(f"{self.host} did not answer in time")
        return Broken(f"the connection to {self.host} broke: {words}")

    def _session(self) -> requests.Session:
        cure = TOKEN_CURE if self._token_file else PROXY_CURE
        with self._lock:
            try:
                stamp = file_stamp(self._credential_file)
                if not self._current or self._current[0] != stamp or self._current[1].expired:
                    info = self.credential()
                    info.require_fresh(cure)
                    # Requests under way finish on the old session, whose connections then close with it.
                    self._current = (stamp, info, self._open())
            except BadCredentialError as error:
                raise LoginFailed(error.cause, error.cure) from None
            return self._current[2]

    def _anonymous(self) -> requests.Session:
        session = requests.Session()
        session.mount("https://", HTTPAdapter(pool_maxsize=4 * THREADS))
        session.trust_env = False  # or ~/.netrc would replace the token, and REQUESTS_CA_BUNDLE the CA folder
        system = ssl.get_default_verify_paths()
        session.verify = self._ca_folder or system.cafile or system.capath or True
        session.headers.update({"Accept": "application/xml", "Accept-Encoding": "identity"})
        return session

    def _open(self) -> requests.Session:
        session = self._anonymous()
        if self._token_file:
            session.headers["Authorization"] = f"Bearer {tokens.read_token(self._token_file)}"
        else:
            session.cert = self._credential_file
        return session

    def _refused(self, words: str) -> LoginFailed:
        kind, issuer = ("token", "issuer") if self._token_file else ("proxy", "CA")
        cure = f"Renew it, or ask the site whether it trusts your {issuer} and admits you or your VO."
        with suppress(CredentialError):
            if not self._token_file and not words.startswith("TLS") and not self.credential().attributes:
                cure = (
                    "It has no VO attributes, by which most sites admit: make one with `gridgate credentials init "
                    "--voms VO`. Else ask the site whether it admits you."
                )
        return LoginFailed(f"{self.host} refused the {kind} {self._credential_file} ({words})", cure)

    def _untrusted(self, words: str) -> Untrusted:
        if "mismatch" in words:
            cure = "Call the CE by the host name in its certificate."
        elif "expired" in words or "not yet valid" in words:
            cure = "Check this machine's clock, then tell the site."
        else:
            cure = "Put the certificate of the CE's CA in a hashed folder, and name it in X509_CERT_DIR or `ca_dir`."
        trusted = self._ca_folder or "this system"
        return Untrusted(
            f"can't verify the certificate of {self.host} with the CAs of {trusted}: {words.rstrip('.')}", cure
        )


def file_stamp(path: str) -> list[int]:
    """Changes whenever the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def in_parallel(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result | SiteError]:
    """Each item's result or error. Once the whole CE fails, the rest get that error without waiting for it again."""
    outage: list[SiteError] = []
    context = contextvars.copy_context()  # it tells which transfers to stop

    def attempt(item: _Item) -> _Result | SiteError:
        if outage:
            return outage[0]
        try:
            return context.copy().run(work, item)
        except SiteError as error:
            if isinstance(error, Unreachable | Silent):
                outage.append(error)
            return error

    with ThreadPoolExecutor(THREADS, thread_name_prefix="arc") as pool:
        return list(pool.map(attempt, items))


def _causes(error: BaseException) -> list[BaseException]:
    """The error and those that it wraps, the innermost last."""
    chain = [error]
    while True:
        last = chain[-1]
        wrapped = (getattr(last, "reason", None), *last.args, last.__cause__, last.__context__)
        inner = next((each for each in wrapped if isinstance(each, BaseException) and each not in chain), None)
        if inner is None:
            return chain
        chain.append(inner)
