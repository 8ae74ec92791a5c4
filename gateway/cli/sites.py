"""`gridgate sites`."""

import json
import re
import sys
import time

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.cli.printing import one_line
from gateway.formatting import span, time_left
from gateway.operations import query, sites
from gateway.sites import config
from gateway.store import agent_lock
from gateway.store.home import Home
from translators.errors import GridgateError, InputError

_USAGE = "sites [list | add NAME RESOURCE [KEY=VALUE]... | check [NAME]... | login NAME | clean [NAME]...]"
_RECENT = 86400


def _sites(arguments: Arguments) -> int:
    home = Home.find()
    match arguments.words or ["list"]:
        case ["list"]:
            return _list(home, as_json="--json" in arguments)
        case ["add", name, *words] if words:
            return _add(home, name, words)
        case ["check", *names]:
            return max([_check(home, name) for name in names or _all_names(home)])
        case ["login", name]:
            status = sites.log_in(home, name)
            if not status:
                print(one_line(f"Logged in to {name}. The connection stays up for the agent."))
            if agent_lock.running_pid(home):
                agent_lock.wake(home)
            return status
        case ["clean", *names]:
            return max([_clean(home, name) for name in names or _all_names(home)])
    raise InputError(f"write `gridgate {_USAGE}`")


def _all_names(home: Home) -> list[str]:
    with query.opened(home) as store:
        return sites.names(store)


def _list(home: Home, *, as_json: bool) -> int:
    with query.opened(home) as store:
        states = sites.states(store)
    now = time.time()
    _warn_of_config(home)
    if as_json:
        print(json.dumps({"sites": [state.as_json(now) for state in states]}, indent=2))
        return 0
    rows = [["NAME", "STATE", "RUNNING", "IDLE", "FAILURES", "HEARD", "CREDENTIAL", "RESOURCE"]]
    for state in states:
        heard = f"{span(now - state.health.heard_at)} ago" if state.health.heard_at else "-"
        left = time_left(state.credential.expires, now) if state.credential else "-"
        numbers = map(str, (state.running, state.idle, state.health.failures))
        rows.append([state.name, state.condition(now), *numbers, heard, left, state.resource])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(one_line("  ".join(map(str.ljust, row, widths)).rstrip()))
    for state in states:
        if remark := state.problem or state.health.objection(now):
            print(one_line(f"{state.name}: {remark}"))
        elif now - state.health.failed_at < _RECENT:
            print(
                one_line(
                    f"{state.name} failed a job {span(now - state.health.failed_at)} ago: {state.health.last_failure}"
                )
            )
    return 0


def _add(home: Home, name: str, words: list[str]) -> int:
    settings = [word for word in words if re.match(r"\w[\w-]*=", word)]
    resource = " ".join(word for word in words if word not in settings)
    sites.add(home, name, resource, dict(word.split("=", 1) for word in settings))
    print(f"Added [sites.{name}] to {home.config_file}. Try it with `gridgate sites check {name}`.")
    return 0


def _check(home: Home, name: str) -> int:
    print(name)
    failed = False
    for step in sites.check(home, name):
        print(one_line(f"  {'ok' if step.passed else 'FAILED':<6}  {step.name:<10}  {step.detail}"), flush=True)
        if not step.passed and step.cure:
            print(one_line(f"  {'':<6}  {'cure':<10}  {step.cure}"))
        failed |= not step.passed
    _warn_of_config(home, name)
    return int(failed)


def _clean(home: Home, name: str) -> int:
    try:
        removed = sites.clean(home, name)
    except GridgateError as error:
        print(one_line(f"ERROR: {name}: {error}"), file=sys.stderr)
        return 1
    print(f"{name}: removed {len(removed)} leftover(s)" + "".join(f"\n  {one_line(item)}" for item in removed))
    return 0


def _warn_of_config(home: Home, *names: str) -> None:
    settings = config.load(home)
    for name in names or settings.site_names:
        try:
            settings.site(name)
        except InputError:
            continue  # shown with the site
    for warning in settings.warnings:
        print(f"WARNING: {warning}", file=sys.stderr)


SITES = Verb(
    _USAGE,
    "gridgate sites add hpc batch slurm login.example.org queue=main",
    _sites,
    [Flag("--json", "list as JSON")],
)
