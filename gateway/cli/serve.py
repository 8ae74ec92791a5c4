"""`gridgate serve`."""

import re
import shlex
import sys

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Verb
from translators.errors import GridgateError, InputError


def _serve(arguments: Arguments) -> int:
    port = arguments.value("--port", "0")
    if arguments.words:
        raise InputError("`gridgate serve` takes no words; give a port as in `gridgate serve --port 8642`")
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
        raise InputError(f"--port takes a whole number up to 65535, not `{port}`")
    try:
        from gateway.web.server import serve
    except ModuleNotFoundError as error:
        raise GridgateError(
            f"`gridgate serve` needs the `web` extra, and {error.name} is not installed; "
            f"run `{shlex.quote(sys.executable)} -m pip install fastapi uvicorn`, or with pipx "
            "`pipx inject gridgate fastapi uvicorn`"
        ) from None
    serve(Gateway(), int(port), _announce)
    return 0


def _announce(address: str) -> None:
    print(address, flush=True)
    print("Open that address, and keep it private: its token can run jobs as you. Ctrl-C stops.", file=sys.stderr)


SERVE = Verb(
    "serve [--port N]",
    "gridgate serve --port 8642",
    _serve,
    [Flag("--port", "listen on this port of 127.0.0.1; by default, on any free one", "N")],
)
