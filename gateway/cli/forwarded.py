"""`python -m gateway.cli.forwarded FILE` runs a command that was typed on another login node."""

import os
import sys

from gateway.api.front_end import receive_forwarded
from gateway.cli import run_command


def main(file: str) -> int:
    argv, typed_on, lost_folder = receive_forwarded(file)
    here = os.uname().nodename
    where = f"The gateway is on {here}, which does not see {lost_folder or 'local files, as in /tmp,'} of {typed_on}."
    if lost_folder and argv[0] == "submit":
        print(f"ERROR: {where} Submit from a folder that both share.", file=sys.stderr)
        return 1
    return run_command(argv, forwards=False, on_error=where if lost_folder or argv[0] in ("submit", "sites") else "")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
