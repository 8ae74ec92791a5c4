"""`gridgate credentials`."""

import getpass
import json
import os
import re
import sys
import time
from contextlib import suppress
from typing import Any

from backends import credentials, registry
from backends.credentials import places, tokens
from backends.credentials.files import absolute, require_private
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.cli.printing import one_line
from gateway.formatting import time_left
from gateway.sites import config, refresh
from gateway.store.home import Home
from translators.ad import Ad
from translators.errors import GridgateError, InputError

_FLAGS_OF = {"info": ("--json",), "init": ("--cert", "--key", "--valid", "--voms", "--out"), "destroy": ()}


def _credentials(arguments: Arguments) -> int:
    words = arguments.words or ["info"]
    for use in arguments.uses:
        if words[0] in _FLAGS_OF and use.name not in _FLAGS_OF[words[0]]:
            raise InputError(f"`credentials {words[0]}` takes no {use.name}; see `gridgate credentials --help`")
    match words:
        case ["info"]:
            return _info(as_json="--json" in arguments)
        case ["init"]:
            return _init(arguments)
        case ["destroy", *file] if len(file) < 2:
            from backends.credentials.proxies import destroy_proxy

            path = file[0] if file else places.default_proxy_file(os.environ)
            destroy_proxy(path)
            print(f"Destroyed {path}.")
            return 0
    raise InputError("`gridgate credentials` takes one of info, init and destroy [FILE]")


def _info(*, as_json: bool) -> int:
    """Exits with 1 if there is no credential, or one is unusable."""
    now, entries = time.time(), [_entry(path, sites) for path, sites in _credential_files().items()]
    if as_json:
        print(json.dumps({"credentials": entries}, indent=2))
    elif not entries:
        print("There is no proxy and no token. Make a proxy with `gridgate credentials init`.")
    for entry in () if as_json else entries:
        print(one_line(f"{entry['kind'] or 'credential'} {entry['path']}"))
        rows = {
            "identity": entry["identity"],
            "attributes": ", ".join(entry["attributes"]),
            "time": time_left(entry["expires"], now) if entry["kind"] else "",
            "sites": ", ".join(entry["sites"]),
            "problem": entry["problem"],
        }
        for label, value in rows.items():
            if value:
                print(one_line(f"  {label:<10}  {value}"))
    return int(not entries or any(entry["problem"] for entry in entries))


def _entry(path: str, sites: list[str]) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "path": path,
        "kind": "",
        "identity": "",
        "attributes": (),
        "expires": None,
        "sites": sites,
    }
    try:
        info = credentials.inspect(path)
        entry |= {"kind": info.kind, "identity": info.identity, "attributes": info.attributes, "expires": info.expires}
        require_private(path, info.kind)
    except GridgateError as error:
        return entry | {"problem": str(error)}
    return entry | {"problem": "it has expired; renew it" if info.expired else ""}


def _credential_files() -> dict[str, list[str]]:
    """Those that this environment names, and those of the configured sites, with the sites that use each."""
    usual = (places.find_proxy_file({}, Ad(), os.environ), tokens.find_token_file({}, Ad(), os.environ))
    files: dict[str, list[str]] = {path: [] for path in usual if path}
    settings = config.load(Home.find())
    for name in settings.site_names:
        try:
            site = settings.site(name)
        except InputError:
            continue  # `sites list` tells of it
        try:
            paths = refresh.credential_files(registry.backend_for(site.resource).login(site, Ad(), os.environ))
        except InputError as error:
            # An expired credential can't log in, but its message names the file.
            named = [absolute(path, os.environ) for path in refresh.credential_files(site.settings)]
            paths = named or [path for path in files if path in str(error)]
        for path in paths:
            files.setdefault(path, []).append(name)
    return files


def _init(arguments: Arguments) -> int:
    from backends.credentials import signing

    valid = re.fullmatch(r"(\d{1,6})(?::([0-5]?\d))?", arguments.value("--valid", "12:00"))
    if not valid:
        raise InputError("--valid takes hours and minutes, such as 12:00")
    info = signing.make_proxy(
        os.environ,
        _ask_passphrase,
        cert=arguments.value("--cert") or None,
        key=arguments.value("--key") or None,
        out=arguments.value("--out") or None,
        lifetime=int(valid[1]) * 3600 + int(valid[2] or 0) * 60,
        vos=[use.values[0] for use in arguments.all("--voms")],
    )
    print(one_line(f"Made {info.path} for {info.identity}: {time_left(info.expires, time.time())}."))
    return 0


def _ask_passphrase(key_file: str) -> str:
    if sys.stdin:
        with suppress(EOFError):
            return getpass.getpass(f"Passphrase for {key_file}: ") if sys.stdin.isatty() else input()
    raise InputError(f"{key_file} needs a passphrase; type it at a terminal, or give it on stdin")


CREDENTIALS = Verb(
    "credentials [info | init | destroy [FILE]]",
    "gridgate credentials init --voms atlas --valid 24:00",
    _credentials,
    [
        Flag("--json", "info as JSON"),
        Flag("--cert", "init: your certificate, as PEM or PKCS#12", "FILE"),
        Flag("--key", "init: its PEM key", "FILE"),
        Flag("--valid", "init: the proxy's lifetime; by default 12:00", "H:MM"),
        Flag("--voms", "init: add this VO's attributes, through voms-proxy-init", "VO"),
        Flag("--out", "init: the proxy's file", "FILE"),
    ],
)
