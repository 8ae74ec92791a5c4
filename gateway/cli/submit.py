"""`gridgate submit`."""

import contextlib
import itertools
import os
import re
import sys
import time
from collections.abc import Iterable

from gateway.cli import printing, progress
from gateway.cli.flags import Arguments, Flag, Use, Verb
from gateway.explain.notices import notes
from gateway.formatting import ending, long_form
from gateway.lifecycle import policy
from gateway.lifecycle.states import Status
from gateway.operations import admission, query, submit, waiting
from gateway.operations.job_file import Source
from gateway.sites import config
from gateway.sites.router import Router
from gateway.store import agent_lock
from gateway.store.home import Home
from gateway.store.jobs import own_attributes
from gateway.store.selection import Selection
from translators.ad import Ad
from translators.errors import InputError
from translators.reading import MAX_JOBS
from translators.text import read_text

_DEFINITION = re.compile(r"\+?[A-Za-z_][\w.]*\s*=")
_FAILURES_SHOWN = 10


def _submit(arguments: Arguments) -> int:
    home, source = Home.find(), _source(arguments)
    if "-interactive" in arguments:
        from gateway.cli import debugging

        source = debugging.InteractiveSource(**vars(source))
    if dry_runs := arguments.all("-dry-run"):
        return _dry_run(home, source, dry_runs[-1], arguments)
    submitted = submit.submit_source(
        home, source, site=arguments.value("--site"), strict="--strict" in arguments, checks="-disable" not in arguments
    )
    _warn(submitted.warnings)
    if "-terse" not in arguments:
        print(f"Submitting job(s){'.' * min(submitted.size, 60)}")
        print(f"{submitted.size} job(s) submitted to cluster {submitted.cluster}.", flush=True)
    elif submitted.size:
        print(f"{submitted.cluster}.0 - {submitted.cluster}.{submitted.size - 1}", flush=True)
    if "-interactive" in arguments and submitted.size:
        return debugging.attend(home, submitted.cluster)
    if "--wait" in arguments and submitted.size:
        return _see_through(home, submitted.cluster)
    if agent_lock.is_stopped(home):
        _warn(["the agent is stopped, so the jobs wait for `gridgate agent start`"])
    return 0


def _source(arguments: Arguments) -> Source:
    definitions = [word for word in arguments.words if _DEFINITION.match(word) and not os.path.isfile(word)]
    files = [word for word in arguments.words if word not in definitions] + [
        use.values[0] for use in arguments.all("-file")
    ]
    needs_text = "-queue" not in arguments and "-interactive" not in arguments
    if len(files) > 1 or (not files and needs_text and sys.stdin.isatty()):
        raise InputError("name one job file, as in `gridgate submit job.sub`")
    if files and files != ["-"]:
        name, text = files[0], read_text(files[0])
    else:
        name, text = "<stdin>", read_text("/dev/stdin") if files or needs_text else ""
    append = [use.values[0] for use in arguments.all("-append")]
    if "-batch-name" in arguments:
        append.append(f"batch_name = {arguments.value('-batch-name')}")
    queue = " ".join(word for use in arguments.all("-queue") for word in use.values)
    if "-interactive" in arguments and not files:
        queue = queue or "1"
    most = min(int(arguments.number("-maxjobs") or MAX_JOBS), MAX_JOBS)
    return Source(name, text, definitions, append, queue, max_jobs=most)


def _dry_run(home: Home, source: Source, use: Use, arguments: Arguments) -> int:
    options = dict(option.partition("=")[::2] for option in use.options.split(","))
    if not options.get("cluster", "1").isdecimal():
        raise InputError("write the cluster of a dry run as a number, as in -dry-run:cluster=1,full")
    now, warnings = int(time.time()), dict[str, None]()
    jobs = submit.with_state(
        source.read(int(options.get("cluster", 1)), now, lambda each: warnings.setdefault(str(each))), now
    )
    ads: Iterable[Ad] = (job.ad for job in jobs)
    if "-disable" not in arguments:
        router = Router(config.load(home), os.environ, site=arguments.value("--site"))
        inspector = admission.Inspector(router, warnings, strict="--strict" in arguments)
        ads = (inspector.accept(job).ad for job in jobs)
    count = _write_ads(iter(ads), use.values[0], whole="full" in options)
    _warn(warnings)
    if use.values[0] != "-":
        print(f"{count} job(s) dry-run to cluster {options.get('cluster', 1)}.")
    return 0


def _write_ads(ads: Iterable[Ad], file: str, *, whole: bool) -> int:
    """Unless `whole`, each job after the first shows only how it differs."""
    count, first = 0, list(itertools.islice(ads, 1))
    with contextlib.nullcontext(sys.stdout) if file == "-" else open(file, "w", errors="surrogateescape") as out:
        for count, ad in enumerate(itertools.chain(first, ads), 1):
            out.write(long_form(ad if whole or count == 1 else Ad(own_attributes(ad, first[0]))) + "\n")
    return count


def _see_through(home: Home, cluster: int) -> int:
    if agent_lock.is_stopped(home):
        agent_lock.start(home)
    selection = Selection((cluster,))
    with query.opened(home) as store:
        try:
            with progress.live() as show:
                waiting.wait(store, selection, timeout=None, until_held=True, progress=show, notes=notes)
        except KeyboardInterrupt:
            print(f"\nThe jobs go on. `gridgate rm {cluster}` removes them.", file=sys.stderr)
            raise
        failures = [(job.id, _failure(job.ad)) for job in store.jobs.every(selection) if not policy.succeeded(job.ad)]
    for job, failure in failures[:_FAILURES_SHOWN]:
        print(printing.one_line(f"Job {job} {failure}"), file=sys.stderr)
    if len(failures) > _FAILURES_SHOWN:
        print(f"... and {len(failures) - _FAILURES_SHOWN} more did not succeed.", file=sys.stderr)
    return 1 if failures else 0


def _failure(ad: Ad) -> str:
    if ad.integer("JobStatus") == Status.HELD:
        return f"is held: {ad.text('HoldReason')}"
    if ad.integer("JobStatus") == Status.REMOVED:
        return f"was removed: {ad.text('RemoveReason')}"
    return ending(ad)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"WARNING: {printing.one_line(warning)}", file=sys.stderr)


SUBMIT = Verb(
    "submit FILE [KEY=VALUE]... [FLAGS]",
    "gridgate submit job.sub --wait",
    _submit,
    [
        Flag("--wait", "show progress until the jobs end; exit with 1 if one failed or is held"),
        Flag("--site", "send the jobs to this configured site, whatever the file says", "NAME"),
        Flag("--strict", "refuse the file if one of its commands would be dropped"),
        Flag("-terse", "print only the first and the last job id"),
        Flag("-interactive", "open a shell among the first job's inputs, in place of its program; FILE is optional"),
        Flag("-append", "add a line before each queue statement", "LINE"),
        Flag("-queue", "the queue statement, for a file that has none", "ARGUMENTS..."),
        Flag("-batch-name", "the name under which `q` groups the jobs", "NAME"),
        Flag("-dry-run", "write the ads to OUT (- for stdout) and queue nothing; options :cluster=N,full", "OUT", 2),
        Flag("-disable", "check no file and no credential"),
        Flag("-maxjobs", "refuse a file that makes more jobs than this", "N"),
        Flag("-file", "the job file, where its name could be mistaken", "FILE"),
    ],
)
