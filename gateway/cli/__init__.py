"""The command line. It parses and prints, and reaches the queue through `Gateway`."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from gateway.cli.flags import Arguments
from gateway.cli.verbs import VERBS, load_verb
from translators.errors import GridgateError

# These are never forwarded.
_OF_THIS_HOST = ("translate", "credentials", "compile", "shims", "completion", "serve", "dagman", "userlog", "htcondor")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(list(sys.argv[1:] if argv is None else argv), forwards=True)


def run_command(argv: list[str], *, forwards: bool, on_error: str = "") -> int:
    """With `forwards`, the command runs on whichever host has the gateway. `on_error` follows an error's message."""
    # A command makes many objects and few cycles. Looking for them while it imports, and at exit, took a sixth of it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # An undecodable file name goes out as its own bytes, which only a UTF-8 stream can promise.
            exact = stream is sys.stdout and stream.encoding.lower() == "utf-8"
            stream.reconfigure(errors="surrogateescape" if exact else "backslashreplace")
    try:
        status = _dispatch(argv, forwards)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except GridgateError as error:
        print(f"ERROR: {error}\n{on_error}".rstrip(), file=sys.stderr)
        return 1
    except OSError as error:
        print(f"ERROR: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", file=sys.stderr)
        return 1
    return status


def _dispatch(argv: list[str], forwards: bool) -> int:
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if not argv or argv[0] in ("-h", "-help", "--help"):
        listing = "\n".join(f"  {name:<13} {summary}" for name, (_, _, summary) in VERBS.items())
        print(f"Usage: gridgate COMMAND ...\n\n{listing}\n\n`gridgate COMMAND --help` shows its flags and an example.")
        return 0 if argv else 1
    if argv[0] in ("--version", "-version"):
        from importlib.metadata import version

        print(f"gridgate {version('gridgate')}")
        return 0
    verb = load_verb(argv[0])
    arguments = verb.parse(argv[1:])
    if "-help" in arguments:
        print(verb.help(VERBS[argv[0]][2]))
        return 0
    if "-version" in arguments:
        return _dispatch(["config-val", "CondorVersion", "CondorPlatform"], forwards=False)
    command = verb.command(arguments)
    if forwards and not _stays_here(argv[0], arguments):
        from gateway import Gateway

        front = Gateway()._front
        if host := front.home.other_host():
            return front.forward(host, argv, f"{__name__}.forwarded", stdin=_reads_stdin(argv, arguments))
    return command()


def _stays_here(verb: str, arguments: Arguments) -> bool:
    if verb == "agent":
        # A shared home starts its systemd unit on each node, and that must not stop another node's agent.
        is_service = "INVOCATION_ID" in os.environ and arguments.words[:1] == ["stop"] and not os.isatty(0)
        return is_service or "--take-over" in arguments or arguments.words[:1] == ["run"]
    return verb in _OF_THIS_HOST or (verb == "audit" and all(map(os.path.exists, arguments.words)))


def _reads_stdin(argv: list[str], arguments: Arguments) -> bool:
    """ssh reads all the input that it is given, which would end a script's `while read` loop."""
    files = [*arguments.words, *(use.values[0] for use in arguments.all("-file"))]
    if argv[0] == "submit" and ("-interactive" in arguments or not any(map(os.path.isfile, files))):
        return True
    return argv[0] == "ssh-to-job" or not {"-", "/dev/stdin"}.isdisjoint(argv) or os.isatty(0)
