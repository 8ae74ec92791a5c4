"""`gridgate credentials`."""

import getpass
import json
import os
import re
import sys
import time
from contextlib import suppress
from typing import Any

from backends import credentials
from backends.credentials import places
from backends.credentials.files import require_private
from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Subcommand, Verb
from gateway.cli.printing import one_line
from gateway.formatting import time_left
from translators.errors import GridgateError, InputError


def _allow_only(arguments: Arguments, subcommand: str, *flags: str) -> None:
    for use in arguments.uses:
        if use.name not in flags:
            raise InputError(f"`credentials {subcommand}` takes no {use.name}; see `gridgate credentials --help`")


def _destroy(arguments: Arguments) -> int:
    from backends.credentials.proxies import destroy_proxy

    _allow_only(arguments, "destroy")
    path = arguments.words[0] if arguments.words else places.default_proxy_file(os.environ)
    destroy_proxy(path)
    print(f"Destroyed {path}.")
    return 0


def _info(arguments: Arguments) -> int:
    """List the credentials. Exit with 1 if there is none, or one is unusable."""
    _allow_only(arguments, "info", "--json")
    as_json = "--json" in arguments
    now, entries = time.time(), [_entry(path, sites) for path, sites in Gateway()._front.credential_files().items()]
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


def _init(arguments: Arguments) -> int:
    from backends.credentials import signing

    _allow_only(arguments, "init", "--cert", "--key", "--valid", "--voms", "--out")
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
    {"info": Subcommand(_info, is_default=True), "init": Subcommand(_init), "destroy": Subcommand(_destroy, most=1)},
    [
        Flag("--json", "info as JSON"),
        Flag("--cert", "init: your certificate, as PEM or PKCS#12", "FILE"),
        Flag("--key", "init: its PEM key", "FILE"),
        Flag("--valid", "init: the proxy's lifetime; by default 12:00", "H:MM"),
        Flag("--voms", "init: add this VO's attributes, through voms-proxy-init", "VO"),
        Flag("--out", "init: the proxy's file", "FILE"),
    ],
)
