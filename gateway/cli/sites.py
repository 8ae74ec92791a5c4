"""`gridgate sites`."""

import dataclasses
import json
import re
import sys
import time
from collections.abc import Callable

from backends.base import CheckWarning
from gateway import Gateway
from gateway.api.front_end import FrontEnd
from gateway.cli.flags import Arguments, Flag, Subcommand, Verb
from gateway.cli.printing import aligned, one_line, warn
from gateway.formatting import span, time_left
from translators.errors import GridgateError, InputError

_RECENT = 86400
_SETTING = re.compile(r"\w[\w-]*(\.[^\s=]+)?=")


def _list(arguments: Arguments) -> int:
    front = Gateway()._front
    with front.queue() as queue:
        states = queue.site_states()
    now = time.time()
    warn(*front.config_warnings())
    if "--json" in arguments:
        print(json.dumps({"sites": [dataclasses.asdict(state.info(now)) for state in states]}, indent=2))
        return 0
    rows = [["NAME", "STATE", "RUNNING", "IDLE", "FAILURES", "HEARD", "CREDENTIAL", "RESOURCE"]]
    for state in states:
        heard = f"{span(now - state.health.heard_at)} ago" if state.health.heard_at else "-"
        left = time_left(state.credential.expires, now) if state.credential else "-"
        numbers = map(str, (state.running, state.idle, state.health.failures))
        rows.append([state.name, state.condition(now), *numbers, heard, left, state.resource])
    for row in aligned(rows):
        print(one_line("  ".join(row).rstrip()))
    for state in states:
        if remark := state.info(now).reason:
            print(one_line(f"{state.name}: {remark}"))
        elif now - state.health.failed_at < _RECENT:
            print(
                one_line(
                    f"{state.name} failed a job {span(now - state.health.failed_at)} ago: {state.health.last_failure}"
                )
            )
    return 0


def _add(arguments: Arguments) -> int:
    front, (name, *words) = Gateway()._front, arguments.words
    settings = [word for word in words if _SETTING.match(word)]
    resource = " ".join(word for word in words if word not in settings)
    front.add_site(name, resource, dict(word.split("=", 1) for word in settings))
    print(f"Added [sites.{name}] to {front.home.config_file}. Try it with `gridgate sites check {name}`.")
    return 0


def _set(arguments: Arguments) -> int:
    front, (name, *words) = Gateway()._front, arguments.words
    if odd := next((word for word in words if not _SETTING.match(word)), None):
        raise InputError(f"`{odd}` is not KEY=VALUE; put a value with spaces in quotes, and write KEY= to unset a key")
    front.change_site(name, dict(word.split("=", 1) for word in words))
    print(f"Changed [sites.{name}] in {front.home.config_file}.")
    return 0


def _remove(arguments: Arguments) -> int:
    front, (name,) = Gateway()._front, arguments.words
    remains = front.remove_site(name)
    print(f"Removed [sites.{name}] from {front.home.config_file}." + (remains and f" {remains} still has the site."))
    return 0


def _login(arguments: Arguments) -> int:
    (name,) = arguments.words
    if not (status := Gateway()._front.log_in(name)):
        print(one_line(f"Logged in to {name}. The agent uses the connection for as long as it stays up."))
    return status


def _for_each_site(run: Callable[[FrontEnd, str], int]) -> Subcommand:
    """Make a subcommand that takes sites' names, or else runs for every site."""

    def for_each(arguments: Arguments) -> int:
        front, names = Gateway()._front, arguments.words
        if not names:
            with front.queue() as queue:
                names = queue.site_names()
        return max([run(front, name) for name in names])

    return Subcommand(for_each, most=None)


def _check(front: FrontEnd, name: str) -> int:
    print(name)
    failed = False
    for step in front.check_site(name):
        verdict = "FAILED" if not step.passed else "warn" if isinstance(step, CheckWarning) else "ok"
        print(one_line(f"  {verdict:<6}  {step.name:<10}  {step.detail}"), flush=True)
        if verdict != "ok" and step.cure:
            print(one_line(f"  {'':<6}  {'cure':<10}  {step.cure}"))
        failed |= not step.passed
    warn(*front.config_warnings([name]))
    return int(failed)


def _clean(front: FrontEnd, name: str) -> int:
    try:
        removed = front.clean_site(name)
    except GridgateError as error:
        print(one_line(f"ERROR: {name}: {error}"), file=sys.stderr)
        return 1
    print(f"{name}: removed {len(removed)} leftover(s)" + "".join(f"\n  {one_line(item)}" for item in removed))
    return 0


SITES = Verb(
    "sites [list | add NAME RESOURCE [KEY=VALUE]... | set NAME KEY=VALUE... | remove NAME"
    " | check [NAME]... | login NAME | clean [NAME]...]",
    "gridgate sites add hpc batch slurm login.example.org queue=main",
    {
        "list": Subcommand(_list, is_default=True),
        "add": Subcommand(_add, least=2, most=None),
        "set": Subcommand(_set, least=2, most=None),
        "remove": Subcommand(_remove, least=1, most=1),
        "check": _for_each_site(_check),
        "login": Subcommand(_login, least=1, most=1),
        "clean": _for_each_site(_clean),
    },
    [Flag("--json", "list as JSON")],
)
