"""Which http(s) URLs the gateway transfers in a CE's place."""

import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from backends.staging import web

# A CE first asks about a file with another method than the one that was signed.
_SIGNED = re.compile(r"[?&](X-Amz-|X-Goog-)?Signature=", re.IGNORECASE)
_UNTRUSTED = re.compile(
    r"self.signed certificate|unable to (get local issuer|verify the first)|certificate verify failed"
)


class WebUrls:
    def __init__(self, prefixes: Sequence[str], ca_folder: str, folder: Path) -> None:
        self._prefixes = tuple(prefixes)
        self._ca_folder = ca_folder
        self._file = folder / "untrusted"  # the servers that this CE has refused, one on each line
        self._lock = threading.Lock()
        self._untrusted: dict[str, bool] = {}
        with suppress(OSError, ValueError):
            self._untrusted = dict.fromkeys(self._file.read_text().split(), True)

    def leaves_to_gateway(self, url: str) -> bool:
        """Most CEs trust only the grid's CAs, so the user's folder of those foretells what the CE will say."""
        if url.startswith(self._prefixes) or _SIGNED.search(url):
            return True
        if not (server := _server(url)):
            return False
        with self._lock:
            if server not in self._untrusted:
                self._untrusted[server] = bool(self._ca_folder) and web.is_trusted_but_not_by(server, self._ca_folder)
            return self._untrusted[server]

    def note_refusals(self, log: str) -> bool:
        """Remember the servers whose certificates a job's log at the CE complains of. Returns if there are any."""
        lines = defaultdict(list)
        for transfer, line in re.findall(r"DTR (\S+): (.*)", log):
            lines[transfer].append(line)
        refused = " ".join(text for text in map(" ".join, lines.values()) if _UNTRUSTED.search(text))
        servers = set(filter(None, map(_server, re.findall(r"https://[^\s;,/]+", refused))))
        with self._lock, suppress(OSError):
            new = [server for server in servers if not self._untrusted.get(server)]
            self._untrusted |= dict.fromkeys(new, True)
            if new:
                with self._file.open("a") as file:
                    file.writelines(f"{server}\n" for server in new)
        return bool(servers)

    def is_untrusted(self, url: str) -> bool:
        return self._untrusted.get(_server(url), False)


def _server(url: str) -> str:
    """`https://HOST:PORT`; empty for any other kind of URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "https" and (host := parts.hostname):
            return f"https://{f'[{host}]' if ':' in host else host}:{parts.port or 443}"
    return ""
