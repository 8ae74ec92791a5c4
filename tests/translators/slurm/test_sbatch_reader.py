import subprocess

import pytest

from translators.batch.slurm import directives, reader, writer
from translators.batch.slurm.facts import SlurmFacts
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.job import MIB
from translators.reading import ReadContext
from translators.text import read_text
from translators.translation import Order


def jobs_of(*lines, body="echo hi\n", **context):
    text = "#!/bin/bash\n" + "".join(f"#SBATCH {line}\n" for line in lines) + body
    context = ReadContext(**{"file": "run.sbatch", "cwd": "/w", "cluster": 7} | context)
    return [job_from_ad(*description) for description in reader.read(text, context)]


def written(job):
    return writer.write([Order(job)], SlurmFacts())[0]


def test_the_script_is_the_executable_and_runs_in_its_folder():
    (job,) = jobs_of("-D sub -p main -A lab -t 1:30:00 -c 4 --mail-type=end --mail-user=a@example.org --nice")
    assert (job.executable, job.iwd, job.shared_filesystem) == ("/w/run.sbatch", "/w/sub", True)
    assert (job.queue, job.project, job.wall_time, job.cpus, job.priority) == ("main", "lab", 5400, 4, -100)
    assert (job.notification, job.notify_user) == ("complete", "a@example.org")
    assert job.stdout == job.stderr == "slurm-7.out"
    assert job.environment == {"SLURM_SUBMIT_DIR": "/w", "SLURM_JOB_NAME": "run.sbatch", "SLURM_CPUS_PER_TASK": "4"}
    assert "SLURM_JOB_ID=7" in job.ad.text("GridgateLocalEnvironment").split()
    assert job.extra_sbatch == ""


@pytest.mark.parametrize(
    ("line", "nodes", "cpus", "mebibytes", "gpus"),
    [
        ("--mem=2GB", 1, 1, 2048, 0),
        ("--mem=1500K --gres=gpu", 1, 1, 2, 1),
        ("-n 3 -c 2 --mem-per-cpu=1g", 1, 6, 6144, 0),
        ("-N 2 -n 5 --mem=1 --gpus=a100:4", 2, 3, 1, 2),
        ("-n 8 --ntasks-per-node=4 --gpus-per-task=1 --mem-per-gpu=10", 2, 4, 40, 4),
        ("-N 2-4 --mem=1T --gres=gpu:a100:2,ssd:9", 2, 1, 1024**2, 2),
    ],
)
def test_requests_are_counted_for_each_node(line, nodes, cpus, mebibytes, gpus):
    (job,) = jobs_of(line)
    assert (job.nodes, job.cpus, job.memory, job.gpus) == (nodes, cpus, mebibytes * MIB, gpus)


@pytest.mark.parametrize(
    "line",
    [
        "--ntasks=5",
        "--nodes=2 --ntasks=5 --cpus-per-task=2",
        "--nodes=2-4",
        "--nodes=2 --ntasks-per-node=4 --mem-per-cpu=1G",
        "--gres=gpu:a100:2,ssd:1 --mem=0 --time=UNLIMITED",
        "--gpus=2 --tmp=100M",
        "--qos=high --exclusive --constraint=a --hold",
    ],
)
def test_options_reach_slurm_as_they_were_written(line):
    translation = written(jobs_of(line)[0])
    sent = {word for text in translation.documents[0].text.splitlines() for word in directives.split(text[1:])}
    assert set(line.split()) <= sent
    assert "--nodes" in line or not any(word.startswith("--nodes") for word in sent)
    assert not [fate for fate in translation.fates if fate.kind == "dropped"]


@pytest.mark.parametrize(
    ("array", "indexes"), [("0-2", [0, 1, 2]), ("1-9:4%2", [1, 5, 9]), ("7,1-2,2,", [1, 2, 7]), ("[3]", [3])]
)
def test_each_array_index_is_a_job(array, indexes):
    jobs = jobs_of(f"--array={array}")
    assert [job.environment["SLURM_ARRAY_TASK_ID"] for job in jobs] == list(map(str, indexes))
    assert [job.proc for job in jobs] == list(range(len(indexes)))
    assert [job.stdout for job in jobs] == [f"slurm-7_{index}.out" for index in indexes]
    assert jobs[0].ad.integer("JobMaterializeLimit") == (2 if "%" in array else 0)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("%x_%A_%a.out", "fit_7_12.out"), ("%4a-%u", "0012-me"), ("95%%j", "95%j"), (r"a\\\\b%j", r"a\b%j"), ("none", "")],
)
def test_file_name_patterns(pattern, name):
    assert jobs_of(f"-J fit -a 12 -o {pattern}", environ={"USER": "me"})[0].stdout == name


def test_patterns_that_only_a_run_can_fill_in_are_kept():
    text = written(jobs_of("-J fit -o %N.%3j.%x.%A.100%% -e %x")[0]).documents[0].text
    assert {"#SBATCH --output=%N.%3j.fit.%j.100%%", "#SBATCH --error=fit"} <= set(text.splitlines())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {"A": "a", "B": "b"}),
        ("--export=NONE", {}),
        ("--export=ALL,A=1", {"A": "1", "B": "b"}),
        ("--export=B,C=3", {"B": "b", "C": "3"}),
    ],
)
def test_export_passes_on_neither_credentials_nor_another_allocation(line, expected):
    (job,) = jobs_of(line, environ={"A": "a", "B": "b", "BEARER_TOKEN": "t", "SLURM_JOB_ID": "1"})
    assert job.environment == expected | {"SLURM_SUBMIT_DIR": "/w", "SLURM_JOB_NAME": "run.sbatch"}
    assert job.inherited == {name for name, value in expected.items() if value.isalpha()}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("date\n#SBATCH -t 5\n", "after the first command"),
        (" #SBATCH -t 5\ndate\n", "first column"),
        ("#SBTACH -t 5\ndate\n", "first column"),
        ("#sbatch --time=5\ndate\n", "first column"),
        ("#SBATCH -t 5\n#SBATCH -t 0\n", "line 3 sets --time again"),
    ],
)
def test_a_directive_with_no_effect_is_reported(body, reason):
    (job,) = jobs_of(body=body)
    assert job.wall_time is None
    (lost,) = [command for command in job.commands if command.fate == "dropped"]
    assert lost.name == "time"
    assert reason in lost.reason


def test_a_directive_that_is_turned_off_on_purpose_is_no_loss():
    (job,) = jobs_of(body="##SBATCH -t 5\n# SBATCH -t 5\n")
    assert [command.name for command in job.commands] == ["#!"]


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("--mem=1.5G", "1536M"),
        ("--time=90s", "MINUTES"),
        ("--time = 5", "none around ="),
        ("--partiton=x", "did you mean --partition"),
        ("--cpus_per_task=2", "did you mean --cpus-per-task"),
        ("--open-mode=append; or not", "comment with #"),
        ("--mem=1 --mem-per-cpu=1", "keep one"),
        ("--mail-type=sometimes", "BEGIN"),
        ("-c 0", "from 1 up"),
        ("-a 5-1", "lower index first"),
        ("-a 1-5%", "1-100%10"),
        ("-a 0-999999999", "limit of 1,000,000"),
        ("-J " + "x" * 30_000, "limit of 20,000"),
        ("-v " * 2000, "limit of 1,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_line_and_cure(line, cure):
    with pytest.raises(InputError, match=cure) as error:
        jobs_of("-p main", line)
    assert (error.value.file, error.value.line) == ("run.sbatch", 3)


@pytest.mark.parametrize(("line", "text"), [("-o $HOME/x", "expand"), ("-o %a", "not an array"), ("--zzz=1", "site")])
def test_likely_mistakes_are_warned_of(line, text):
    warnings = []
    jobs_of(line, warn=warnings.append)
    assert [warning for warning in map(str, warnings) if warning.startswith("run.sbatch:2: ") and text in warning]


def test_a_script_needs_its_first_line():
    with pytest.raises(InputError, match="#!/bin/bash"):
        next(reader.read("#SBATCH -t 1\n", ReadContext(file="x", cwd="/")))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\n")]
)
def test_a_script_runs_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "s.sbatch"
    path.write_text("#!/bin/sh -e\n#SBATCH\u00a0-a 4\necho task $SLURM_ARRAY_TASK_ID\n", encoding, newline=newline)
    (description,) = reader.read(read_text(path), ReadContext(file=path.name, cwd=str(tmp_path)))
    script = written(job_from_ad(*description)).documents[0].content
    assert subprocess.run(["/bin/sh"], input=script, capture_output=True, check=True).stdout == b"task 4\n"


@pytest.mark.parametrize("option", ["mail-user", "account", "job-name", "output", "array", "gres", "constraint"])
def test_an_empty_value_that_sbatch_accepts_asks_for_nothing(option):
    assert jobs_of(f"--{option}=") == jobs_of()


def test_the_submitter_s_variables_outrank_directives_unless_they_are_faulty():
    warnings = []
    environ = {"SBATCH_PARTITION": "big", "SBATCH_MEM_PER_CPU": "2G", "SBATCH_TIMELIMIT": "soon"}
    (job,) = jobs_of("-p small --mem=1G -t 5", environ=environ, warn=warnings.append)
    assert (job.queue, job.memory, job.wall_time) == ("big", 2048 * MIB, 300)
    assert "SBATCH_TIMELIMIT is ignored" in str(warnings)


def test_variables_that_are_kept_back_are_named():
    warnings = []
    (job,) = jobs_of("--export=ALL,A_KEY", environ={"SORT_KEY": "x", "A_KEY": "y"}, warn=warnings.append)
    assert "A_KEY" in job.environment and "SORT_KEY" not in job.environment and "SORT_KEY" in str(warnings)
