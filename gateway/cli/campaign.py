"""`gridgate report`, `retry` and `move`: seeing how jobs went, and mending it."""

import json

from gateway import Gateway
from gateway.cli import printing
from gateway.cli.flags import Arguments, Flag, Verb
from gateway.formatting import not_warned_of, refusals, retried_jobs, retried_nodes
from translators.errors import InputError

_MOST_WARNINGS = 10


def _report(arguments: Arguments) -> int:
    if not arguments.words:
        raise InputError("name a cluster, a batch or a DAG's file, as in `gridgate report 12`")
    front, names = Gateway()._front, arguments.words
    print(json.dumps(front.report(names), default=vars) if "--json" in arguments else front.report_text(names))
    return 0


def _retry(arguments: Arguments) -> int:
    ids = [word for word in arguments.words if "=" not in word]
    pairs = (word.partition("=") for word in arguments.words if "=" in word)
    commands, site = {name.strip(): value.strip() for name, _, value in pairs}, arguments.value("--site")
    if not ids:
        raise InputError("name a cluster or a job, as in `gridgate retry 12`")
    if nodes := [use.values[0] for use in arguments.all("--node")]:
        if len(arguments.words) > 1 or site:
            raise InputError("--node goes with one DAG and no change, as in `gridgate retry 12 --node merge`")
        Gateway()._front.retry_nodes(ids[0], nodes)
        print(retried_nodes(len(set(nodes))))
        return 0
    changes = Gateway().retry(*ids, fresh="--fresh" in arguments, site=site, changes=commands)
    if not changes.done and not changes.refused:
        raise InputError(f"there is no job {' or '.join(ids)}; `gridgate history` lists them")
    print(retried_jobs(len(changes.done), len(changes.refused)))
    printing.warn(*changes.warnings[:_MOST_WARNINGS])
    return 0 if not_warned_of(changes.refused, changes.warnings) == changes.refused else 1


def _move(arguments: Arguments) -> int:
    if len(arguments.words) < 2:
        raise InputError("name the jobs and then the site, as in `gridgate move 12.3 hpc`")
    *ids, site = arguments.words
    changes = Gateway().move(*ids, site=site)
    if not changes.done and not changes.refused:
        raise InputError(f"there is no job {' or '.join(ids)} in the queue; for one that failed, use `retry --site`")
    print(f"{len(changes.done)} job(s) moved to {site}; {len(changes.refused)} left as they are.")
    printing.warn(*refusals(changes.refused)[:_MOST_WARNINGS])
    printing.warn(*changes.warnings[:_MOST_WARNINGS])
    return 0 if changes.done else 1


REPORT = Verb(
    "report {CLUSTER | CLUSTER.PROC | BATCH_NAME | DAG_FILE}... [--json]",
    "gridgate report 12",
    _report,
    [Flag("--json", "print it as JSON, with every job's id")],
)
RETRY = Verb(
    "retry {CLUSTER | CLUSTER.PROC}... [KEY=VALUE]... [FLAGS]",
    "gridgate retry 12",
    _retry,
    [
        Flag("--fresh", "take the executable and the inputs as they are now"),
        Flag("--site", "send the failed jobs to this configured site", "NAME"),
        Flag("--node", "of a running DAG, only this failed node; by default all of them", "NAME"),
    ],
)
MOVE = Verb("move {CLUSTER | CLUSTER.PROC}... SITE", "gridgate move 12.3 hpc", _move)
