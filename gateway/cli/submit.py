"""`gridgate submit`."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gateway import Gateway, Submission
from gateway.api.ids import is_id
from gateway.cli import endings, notify_flags, printing, progress, schedd
from gateway.cli.flags import Arguments, Flag, Use, Verb
from gateway.formatting import job_id, long_form
from translators import formats
from translators.ad import Ad
from translators.errors import InputError
from translators.reading import MAX_JOBS
from translators.text import read_text

if TYPE_CHECKING:
    from gateway.api.front_end import JobFile

_DEFINITION = re.compile(r"\+?[A-Za-z_][\w.]*\s*=")
_ONE_FILE = "name one job file, as in `gridgate submit job.sub`"


def _submit(arguments: Arguments) -> int:
    gate = Gateway()
    job_file = _job_file(gate, arguments)
    site = arguments.value("--site") or schedd.site_named(gate, arguments) or ""
    if dry_runs := arguments.all("-dry-run"):
        return _dry_run(gate, job_file, site, dry_runs[-1], arguments)
    submitted = gate._front.submit(
        job_file,
        site=site,
        strict="--strict" in arguments,
        checks="-disable" not in arguments,
        after=_after(arguments),
        listener=gate._front.listener(arguments.value("--mail"), arguments.value("--notify"), job_file.cwd, os.environ),
        on_refusal=printing.warn,
    )
    printing.warn(*submitted.warnings)
    if job_file.spool and submitted.size:
        _spool(gate, submitted.cluster)
    if "-terse" not in arguments:
        _report(gate, submitted, arguments)
    elif submitted.size:
        print(f"{submitted.cluster}.0 - {submitted.cluster}.{submitted.size - 1}", flush=True)
    if "-interactive" in arguments and submitted.size:
        from gateway.cli import shell

        return shell.run_interactive(gate, submitted.cluster)
    if "--wait" in arguments and submitted.size:
        progress.follow(gate, submitted.cluster, "The jobs go on")
        return endings.exit_status(gate, [str(submitted.cluster)])
    if gate.agent().stopped:
        printing.warn("the agent is stopped, so the jobs wait for `gridgate agent start`")
    return 0


def _spool(gate: Gateway, cluster: int) -> None:
    try:
        gate._front.spool([cluster])
    except BaseException:
        gate.remove(cluster, reason="its inputs could not be spooled")
        raise


def _report(gate: Gateway, submitted: Submission, arguments: Arguments) -> None:
    """Print what condor_submit does. It takes the file `-` to mean -verbose."""
    is_verbose = "-verbose" in arguments
    print(f"Submitting job(s){'' if is_verbose else '.' * min(submitted.size, 60)}")
    if is_verbose or ("--as-shim" in arguments and "-" in arguments.words):
        with gate._front.queue() as queue:
            blocks = (f"** Proc {job_id(ad)}:\n{long_form(ad)}\n" for ad in queue.cluster(submitted.cluster))
            sys.stdout.writelines(blocks)
    print("" if is_verbose else f"{submitted.size} job(s) submitted to cluster {submitted.cluster}.", flush=True)


def _job_file(gate: Gateway, arguments: Arguments) -> "JobFile":
    words = [*(use.values[0] for use in arguments.all("-file")), *arguments.words]
    files = [word for word in words if not _DEFINITION.match(word) or os.path.isfile(word)]
    needs_text = "-queue" not in arguments and "-interactive" not in arguments
    if not files and needs_text and sys.stdin.isatty():
        raise InputError(_ONE_FILE)
    if files and files[0] != "-":
        name, text = files[0], read_text(files[0])
    else:
        name, text = "<stdin>", read_text("/dev/stdin") if files or needs_text else ""
    # As with sbatch, all that follows a script is its own.
    end = words.index(files[0]) + 1 if files and formats.format_of(name, text) in formats.SCRIPTS else len(words)
    definitions = [word for word in words[:end] if word not in files]
    if end - len(definitions) > 1:
        raise InputError(_ONE_FILE)
    append = [use.values[0] for use in arguments.all("-append")]
    if "-batch-name" in arguments:
        append.append(f"batch_name = {arguments.value('-batch-name')}")
    queue = " ".join(word for use in arguments.all("-queue") for word in use.values)
    if "-interactive" in arguments and not files:
        queue = queue or "1"
    most = min(int(arguments.number("-maxjobs") or MAX_JOBS), MAX_JOBS)
    return gate._front.job_file(
        name,
        text,
        definitions=definitions,
        append=append,
        queue=queue,
        max_jobs=most,
        interactive="-interactive" in arguments,
        arguments=words[end:],
        pack="--pack" in arguments,
        spool=bool(arguments.all("-spool", "-remote")),
    )


def _dry_run(gate: Gateway, job_file: "JobFile", site: str, use: Use, arguments: Arguments) -> int:
    options = dict(option.partition("=")[::2] for option in use.options.split(","))
    if not options.get("cluster", "1").isdecimal():
        raise InputError("write the cluster of a dry run as a number, as in -dry-run:cluster=1,full")
    ads, warnings = gate._front.dry_run(
        job_file,
        site=site,
        strict="--strict" in arguments,
        checks="-disable" not in arguments,
        cluster=int(options.get("cluster", 1)),
        after=_after(arguments),
    )
    count = _write_ads(ads, use.values[0], whole="full" in options)
    printing.warn(*warnings)
    if use.values[0] != "-":
        print(f"{count} job(s) dry-run to cluster {options.get('cluster', 1)}.")
    return 0


def _write_ads(ads: Iterator[Ad], file: str, *, whole: bool) -> int:
    """Write the ads, and return their count. Unless `whole`, each after the first shows only how it differs."""
    count, first = 0, list(itertools.islice(ads, 1))
    with contextlib.nullcontext(sys.stdout) if file == "-" else open(file, "w", errors="surrogateescape") as out:
        for count, ad in enumerate(itertools.chain(first, ads), 1):
            out.write(long_form(ad if whole or count == 1 else Ad(ad.difference(first[0]))) + "\n")
    return count


def _after(arguments: Arguments) -> list[int]:
    words = [word.strip() for use in arguments.all("--after") for word in use.values[0].split(",")]
    if odd := [word for word in words if not (is_id(word) and word.isdecimal())]:
        raise InputError(f"--after takes the number of a cluster, such as 12, not `{odd[0]}`")
    return list(map(int, words))


SUBMIT = Verb(
    "submit {FILE [KEY=VALUE]... | SCRIPT [--] [ARGUMENT]...} [FLAGS]",
    "gridgate submit job.sub --wait",
    _submit,
    [
        Flag("--wait", "show progress until the jobs end; exit with 1 if one failed or is held"),
        Flag("--site", "send the jobs to this configured site, whatever the file says", "NAME"),
        Flag("--strict", "refuse the file if one of its commands would be dropped"),
        Flag("--pack", "for short jobs: bundle many of them into each job at the site"),
        Flag("--after", "start only once all jobs of this cluster have succeeded", "CLUSTER"),
        notify_flags.MAIL,
        notify_flags.NOTIFY,
        Flag("-terse", "print only the first and the last job id"),
        Flag("-interactive", "open a shell among the first job's inputs, in place of its program; FILE is optional"),
        Flag("-append", "add a line before each queue statement", "LINE"),
        Flag("-queue", "the queue statement, for a file that has none", "ARGUMENTS..."),
        Flag("-batch-name", "the name under which `q` groups the jobs", "NAME"),
        Flag("-dry-run", "write the ads to OUT (- for stdout) and queue nothing; options :cluster=N,full", "OUT", 2),
        Flag("-disable", "check no file and no credential"),
        Flag("-maxjobs", "refuse a file that makes more jobs than this", "N"),
        Flag("-file", "the job file, where its name could be mistaken", "FILE"),
        Flag("-verbose", "print each job's ad"),
        Flag("-spool", "copy the inputs now, and keep the outputs until `transfer-data` asks for them"),
        schedd.NAME,
        schedd.POOL,
        Flag("-remote", "-name and -spool together", "NAME"),
        Flag("-single-cluster", "accepted: a file always makes one cluster"),
        Flag("-factory", "accepted: a large cluster needs no late materialization here"),
        schedd.DEBUG,
    ],
    unlisted=[Flag("--as-shim", "")],
)
