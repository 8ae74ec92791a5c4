import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from translators import formats
from translators.batch.slurm import reader, writer
from translators.batch.slurm.facts import SlurmFacts
from translators.classad.jobad import job_from_ad
from translators.job import MIB, Job
from translators.reading import ReadContext
from translators.text import decode
from translators.translation import Order

AWKWARD = ["'", '"', "\\", "\n", "\r\n", "\n#PBS -q x", "%j", "%", "$HOME", "`", "#", " ", "=", "-", "none", "\u00a0"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", min_codepoint=1)), max_size=4).map(
    "".join
)
names = texts.filter(lambda name: name.strip(".") and "/" not in name)
variables = st.dictionaries(
    names.filter(lambda name: "=" not in name) | st.sampled_from(["UID", "OPTIND", "PATH", "A"]), texts
)

ARGUMENTS = ("--stop", "2025-09-15 00:00:00", "", '"q"', "it's", "a\r\nb", "\n#PBS -q nowhere", "$HOME `id` *")
VARIABLES = {"A": "x y,z;'", "B.C": "1\n2", "OPTIND": "x", "EMPTY": ""}
REPORTER = f"""#!{sys.executable}
import json, os, sys
print(json.dumps([sys.argv[1:], dict(os.environ), sys.stdin.read(), os.getcwd()]))
print("to stderr", file=sys.stderr)
"""


def written(job):
    return writer.write([Order(job)], SlurmFacts())[0]


def from_submit_file(text, **context):
    (description,) = formats.read(text + "\nqueue\n", ReadContext(file="j.sub", cwd="/w", **context))
    return written(job_from_ad(*description))


def awkward_job(folder, stdout, reporter=REPORTER):
    folder.mkdir()
    folder.chmod(0o777)
    (folder / "a=b c").write_text(reporter)
    (folder / "a=b c").chmod(0o755)
    (folder / "in %j").write_text("input")
    return Job(
        name="fit(a,b) $HOME #1",
        executable="a=b c",
        arguments=ARGUMENTS,
        environment=VARIABLES,
        iwd=str(folder),
        stdin="in %j",
        stdout=stdout,
        stderr="e r#r",
        cpus=2,
        memory=100 * MIB,
        disk=MIB,
        wall_time=90,
    )


def assert_ran_exactly(job, folder):
    arguments, environment, stdin, cwd = json.loads((folder / job.stdout).read_text())
    assert (tuple(arguments), stdin, cwd) == (ARGUMENTS, "input", job.iwd)
    assert VARIABLES.items() <= environment.items()
    assert (folder / "e r#r").read_text() == "to stderr\n"
    return environment


def test_an_everyday_job_is_a_script_that_a_person_would_write():
    text = "executable = render.sh\narguments = -l 2\noutput = eff_95%j.out\nrequest_cpus = 4\nenvironment = A=x y"
    assert from_submit_file(text + "\nhold = true").documents[0].text == (
        "#!/bin/sh\n#SBATCH --cpus-per-task=4\n#SBATCH --chdir=/w\n#SBATCH --output=eff_95%%j.out\n"
        "#SBATCH --error=/dev/null\n#SBATCH --hold\n\ncd /w || exit\nexport A='x y'\nexec ./render.sh -l 2\n"
    )


@settings(max_examples=150)
@given(st.lists(texts), variables, st.tuples(names, names, names, names, names))
def test_any_argument_variable_and_file_name_survives_writer_and_reader(arguments, environment, files):
    folder, program, stdin, stdout, stderr = files
    job = Job(
        executable=program,
        arguments=tuple(arguments),
        environment=environment,
        iwd=f"/{folder}",
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
    )
    text = decode(written(job).documents[0].content, "j")
    (description,) = reader.read(text, ReadContext(file="j", cwd="/elsewhere", environ={"OTHER": "1"}))
    back = job_from_ad(*description)
    assert (back.arguments, back.environment, back.iwd) == (job.arguments, environment, job.iwd)
    assert list(map(back.path, (back.executable, back.stdin, back.stdout, back.stderr))) == list(
        map(job.path, files[1:])
    )


@pytest.mark.parametrize("shell", ["/bin/sh", "bash"])
def test_a_shell_starts_the_job_exactly(tmp_path, shell):
    job = awkward_job(tmp_path / "my runs", "two\nlines")
    (tmp_path / "script").write_bytes(written(job).documents[0].content)
    subprocess.run([shell, tmp_path / "script"], check=True)
    assert_ran_exactly(job, tmp_path / "my runs")


def test_a_missing_folder_stops_the_job(tmp_path):
    script = written(Job(executable="/bin/true", iwd=str(tmp_path / "gone"))).documents[0].content
    assert subprocess.run(["/bin/sh"], input=script, capture_output=True).returncode != 0


def test_inherited_values_are_left_to_sbatch():
    translation = from_submit_file("executable = x\ngetenv = true", environ={"MINE": "private"})
    assert "private" not in repr(translation)
    assert translation.fates[1].kind == "approximate"


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("transfer_input_files = a, b", "approximate"),
        ("transfer_input_files = data/a", "dropped"),
        ("transfer_input_files = https://example.org/a", "dropped"),
        ("transfer_output_files = sub/x", "dropped"),
        ('transfer_output_remaps = "a = b"', "dropped"),
        ("output_destination = https://example.org/", "dropped"),
    ],
)
def test_a_file_that_would_need_moving_is_a_loss(line, kind):
    assert from_submit_file(f"executable = x\n{line}").fates[1].kind == kind


@pytest.mark.parametrize(
    "fields", [{"executable": "https://example.org/x"}, {"arguments": ("\0",)}, {"arguments": ("x" * 5 * MIB,)}]
)
def test_what_sbatch_cannot_run_is_refused(fields):
    assert written(Job(**{"executable": "x", "iwd": "/"} | fields)).refusal


@pytest.mark.sites
def test_real_sbatch_runs_the_script_exactly(sites, scratch):
    reporter = "#!/usr/bin/python3\n" + REPORTER.partition("\n")[2]
    cases = {"my runs": "eff_95%j.out", "50%j": "run 1.out", "back\\slash": "%j\\.out", "plain": "none"}
    jobs = {folder: awkward_job(scratch / folder, stdout, reporter) for folder, stdout in cases.items()}
    for number, job in enumerate(jobs.values()):
        (scratch / f"{number}.sbatch").write_bytes(written(job).documents[0].content)
    sites.run("sh", "-c", "for script in *.sbatch; do sbatch --wait $script & done; wait", cwd=scratch)
    for folder, job in jobs.items():
        seen = assert_ran_exactly(job, scratch / folder)
        assert (seen["SLURM_JOB_NAME"], seen["SLURM_CPUS_PER_TASK"], seen["SLURM_MEM_PER_NODE"]) == (
            job.name,
            "2",
            "100",
        )


@pytest.mark.sites
def test_an_imported_script_keeps_its_real_job_id_and_srun(sites, scratch):
    text = "#!/bin/bash\n#SBATCH -a 5 -n 2 --mem-per-cpu=10 -o out\nsrun printenv SLURM_ARRAY_TASK_ID SLURM_JOB_ID\n"
    (scratch / "own.sbatch").write_text(text)
    (description,) = reader.read(text, ReadContext(file="own.sbatch", cwd=str(scratch), cluster=999999))
    script = written(job_from_ad(*description)).documents[0].text
    job_id = sites.run("sbatch", "--wait", "--parsable", input=script, cwd=scratch).stdout.strip()
    assert sorted((scratch / "out").read_text().split()) == sorted(["5", job_id] * 2)
