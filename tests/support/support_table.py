"""Writes the table of docs/support.md by asking the writers: `python -m tests.support.support_table`."""

from pathlib import Path

from translators import formats, targets
from translators.classad.jobad import BATCH_SYSTEMS, job_from_ad
from translators.job import FateKind
from translators.reading import ReadContext
from translators.translation import Order

PAGE = Path(__file__).parents[2] / "docs" / "support.md"
MARK = "<!-- The rest is written by `python -m tests.support.support_table`. -->\n"
COLUMNS = {"local": "Built-in pool", "xrsl": "ARC", **BATCH_SYSTEMS, "condor": "Remote pool"}

# The last line of each is the one shown; those before it give it a job in which it makes sense.
SAMPLES = {
    "The program": [
        "executable = run.sh",
        "transfer_executable = false",
        "arguments = a $b",
        "environment = A=1",
        "getenv = true",
        "initialdir = runs",
    ],
    "Files": [
        "input = in",
        "output = out",
        "error = err",
        "log = log",
        "transfer_input_files = data",
        "transfer_input_files = https://example.org/data",
        "transfer_output_files = result",
        'transfer_output_remaps = "a = b"',
        "output_destination = results",
        "preserve_relative_paths = true",
        "should_transfer_files = NO",
        "when_to_transfer_output = ON_EXIT_OR_EVICT",
        "output = out\nstream_output = true",
    ],
    "Resources": [
        "request_cpus = 4",
        "request_memory = 2GB",
        "request_disk = 10GB",
        "request_gpus = 1",
        "request_gpus = 1\ngpus_minimum_capability = 7.5",
        "request_memory = 2GB\nretry_request_memory = 4GB",
        "batch_runtime = 90",
        "requirements = Memory >= 2000",
        "requirements = KFlops > 100",
        "rank = Memory",
    ],
    "Policy": [
        "hold = true",
        "priority = 5",
        "max_retries = 2",
        "retry_until = 3",
        "success_exit_code = 3",
        "on_exit_hold = ExitCode != 0",
        "on_exit_remove = ExitCode == 0",
        "periodic_hold = NumJobStarts > 3",
        "periodic_release = NumJobStarts < 3",
        "periodic_remove = NumHolds > 3",
        "allowed_execute_duration = 3600",
        "max_materialize = 10",
        "kill_sig = SIGINT",
        "concurrency_limits = licence",
        "deferral_time = 1900000000",
    ],
    "Universes": [
        "executable = Main.class\narguments = Main\nuniverse = java",
        "container_image = docker://debian",
        "universe = parallel\nmachine_count = 2",
        "checkpoint_exit_code = 85",
        "universe = standard",
        "virtual_display = true",
    ],
    "Sites": [
        "batch_name = run",
        "batch_queue = main",
        "batch_project = physics",
        "batch_extra_submit_args = --qos=low",
        "arc_rte = APPS/X",
        "arc_rsl = (lifetime=3600)",
        "accounting_group = physics",
        "notify_user = me@example.org\nnotification = complete",
        "x509userproxy = proxy",
        "scitokens_file = token",
        '+Project = "x"',
    ],
}


def page():
    header = f"| Command | {' | '.join(COLUMNS.values())} |\n|---|{'---|' * len(COLUMNS)}\n"
    sections = [f"\n## {title}\n\n{header}{''.join(map(_row, samples))}" for title, samples in SAMPLES.items()]
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join(sections)


def _row(sample):
    context = ReadContext(file="job.sub", cwd="/work", environ={"A": "1"}, read_files=False)
    job = job_from_ad(*next(formats.read(f"executable = job\n{sample}\nqueue\n", context)))
    cells = []
    for target in COLUMNS:
        (translation,) = targets.write(target, [Order(job, token="0" * 24)])
        (kind,) = (fate.kind for fate in translation.fates if fate.line == 2 + sample.count("\n"))
        cells.append("**refused**" if translation.refusal else "**dropped**" if kind is FateKind.DROPPED else kind)
    return f"| `{sample.splitlines()[-1]}` | {' | '.join(cells)} |\n"


if __name__ == "__main__":
    PAGE.write_text(page())
