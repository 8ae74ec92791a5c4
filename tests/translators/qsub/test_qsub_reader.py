"""`#$` and `#PBS` scripts as jobs."""

import pytest

from translators import formats, targets
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.job import MIB, FateKind
from translators.reading import ReadContext
from translators.translation import Order

PREFIXES = {"sge": "#$", "pbs": "#PBS"}


def jobs_in(text, **context):
    context = {"file": "run.sh", "cwd": "/w", "cluster": 7, "environ": {"HOME": "/h", "B": "2"}} | context
    return [job_from_ad(*each) for each in formats.read(text, ReadContext(read_files=False, **context))]


def jobs_of(system, *lines, body="echo hi\n", **context):
    return jobs_in("#!/bin/bash\n" + "".join(f"{PREFIXES[system]} {line}\n" for line in lines) + body, **context)


def written(job, target):
    return targets.write(target, [Order(job)])[0]


def dropped(job, target):
    fates = targets.write(target, [Order(job, token="0" * 24)])[0].fates
    return {fate.command: fate.reason for fate in fates if fate.kind is FateKind.DROPPED}


@pytest.mark.parametrize(
    ("system", "line", "nodes", "cpus", "mebibytes", "gpus", "seconds"),
    [
        ("sge", "-l h_rt=1:30:00,h_vmem=1.5G", 1, 1, 1536, 0, 5400),
        ("sge", "-pe smp 4 -l mem_free=500M -l h_rt=90 -l gpu=2", 1, 4, 2000, 2, 90),
        ("sge", "-pe threads 2-8 -l h_vmem=1g,h_rt=:5:", 1, 2, 1908, 0, 300),
        ("pbs", "-l select=2:ncpus=4:mem=8gb:ngpus=1 -l walltime=01:00:00", 2, 4, 8192, 1, 3600),
        ("pbs", "-lnodes=2:ppn=8,pmem=100mb,walltime=1:00:00:00", 2, 8, 800, 0, 86400),
        ("pbs", "-l ncpus=3,mem=1GB,walltime=10:00", 1, 3, 1024, 0, 600),
    ],
)
def test_requests_are_counted_for_each_node(system, line, nodes, cpus, mebibytes, gpus, seconds):
    (job,) = jobs_of(system, line)
    assert (job.nodes, job.cpus, job.memory, job.gpus, job.wall_time) == (nodes, cpus, mebibytes * MIB, gpus, seconds)


@pytest.mark.parametrize(
    ("system", "line", "folder", "stdout", "stderr"),
    [
        ("sge", "-N a", "/h", "/h/a.o7", "/h/a.e7"),
        ("sge", "-cwd -j y -o logs/", "/w", "/w/logs/run.sh.o7", "/w/logs/run.sh.o7"),
        ("sge", "-wd sub -o node:$JOB_NAME.$JOB_ID -e ~/err", "/w/sub", "/w/sub/run.sh.7", "/h/err"),
        ("pbs", "-N a", "/h", "/w/a.o7", "/w/a.e7"),
        ("pbs", "-j eo -e head:/logs/all", "/h", "/logs/all", "/logs/all"),
    ],
)
def test_it_starts_and_writes_where_its_system_would_have_it(system, line, folder, stdout, stderr):
    (job,) = jobs_of(system, line)
    assert (job.iwd, job.path(job.stdout), job.path(job.stderr)) == (folder, stdout, stderr)


@pytest.mark.parametrize(
    ("system", "line", "variable"),
    [
        ("sge", "-t 2-6:2 -tc 2", "SGE_TASK_ID"),
        ("pbs", "-J 2-6:2%2", "PBS_ARRAY_INDEX"),
        ("pbs", "-t 2,4,6%2", "PBS_ARRAYID"),
    ],
)
def test_each_index_of_an_array_is_a_job(system, line, variable):
    jobs = jobs_of(system, line, "-v A=1,B")
    assert [job.environment[variable] for job in jobs] == ["2", "4", "6"]
    assert [job.stdout[-4:] for job in jobs] == ["o7.2", "o7.4", "o7.6"]
    assert {(job.ad["JobMaterializeLimit"], job.environment["A"], job.environment["B"]) for job in jobs} == {
        (2, "1", "2")
    }


def test_only_grid_engine_reads_directives_after_the_first_command():
    (sge,) = jobs_of("sge", "-q a", body="date\n#$ -P lab\n")
    (pbs,) = jobs_of("pbs", "-q a", body="date\n#PBS -A lab\n")
    assert (sge.project, pbs.project) == ("lab", "")
    assert "move it above line 3" in dropped(pbs, "pbs")["-A"]


@pytest.mark.parametrize(
    ("system", "line"), [("sge", "-l scratch=10G"), ("pbs", "-l place=excl"), ("pbs", "-W umask=27")]
)
def test_an_option_with_no_submit_command_reaches_its_own_system_alone(system, line):
    (job,) = jobs_of(system, line)
    assert f"{PREFIXES[system]} {line}\n" in written(job, system).documents[0].text and not dropped(job, system)
    for other in {"sge", "pbs", "slurm", "xrsl", "local"} - {system}:
        assert list(dropped(job, other)) == [line.partition("=")[0]]


@pytest.mark.parametrize(
    ("system", "line", "cure"),
    [
        ("sge", "-l h_vmem=4GB", "no B"),
        ("sge", "-l h_rt=10:00", "H:MM:SS"),
        ("sge", "-pe smp", "as in -pe smp 4"),
        ("sge", "-j yes please", "quote a value"),
        ("sge", "-N", "needs a value"),
        ("sge", "-N 'open", "never closed"),
        ("sge", "\u2013cwd", "plain hyphens"),
        ("sge", "-t 1-99999999", "limit"),
        ("pbs", "--time=5", "sbatch"),
        ("pbs", "-l mem=1.5gb", "whole number"),
        ("pbs", "-l select=1:ncpus=many", "not a count"),
        ("pbs", "-l select=1,ncpus=4", "put it there"),
        ("pbs", "-l walltime = 1:00", "none around ="),
        ("pbs", "-l select=1:ncpus=2:walltime=1:00:00", "a comma before it"),
        ("pbs", "-I", "interactive"),
    ],
)
def test_a_mistake_has_its_line_and_cure(system, line, cure):
    with pytest.raises(InputError, match=f"^run.sh:3: .*{cure}"):
        jobs_of(system, "-q a", line)


HEADERS = {
    "slurm": "#SBATCH -J fit -p main -A lab -c 4 --mem=2G -t 90 --gres=gpu:1",
    "sge": "#$ -N fit -q main -P lab -pe smp 4 -l h_vmem=512M,h_rt=1:30:00,gpu=1",
    "pbs": "#PBS -N fit -q main -A lab -l select=1:ncpus=4:mem=2gb:ngpus=1,walltime=90:00",
}


@pytest.mark.parametrize("target", [*HEADERS, "submit"])
@pytest.mark.parametrize("source", HEADERS)
def test_any_script_becomes_any_other(source, target):
    (job,) = jobs_in(f"#!/bin/bash\n{HEADERS[source]}\n./fit\n")
    translation = written(job, target)
    (back,) = jobs_in(translation.documents[0].text, file=translation.documents[0].name)
    asked = (back.name, back.queue, back.project, back.cpus, back.memory, back.wall_time, back.gpus)
    assert asked == ("fit", "main", "lab", 4, 2048 * MIB, 5400, 1)
    assert (back.iwd, back.stdout) == (job.iwd, job.stdout) and "run.sh" in " ".join((back.executable, *back.arguments))


@pytest.mark.parametrize(("line", "is_scattered"), [("-l select=2:ncpus=2", False), ("-l nodes=2:ppn=2", True)])
def test_several_nodes_are_asked_of_pbs_as_the_script_meant_and_are_a_loss_at_grid_engine(line, is_scattered):
    (job,) = jobs_of("pbs", line)
    text = written(job, "pbs").documents[0].text
    assert "#PBS -l select=2:ncpus=2" in text and ("place=scatter" in text) == is_scattered and not dropped(job, "pbs")
    assert "the job gets one node" in dropped(job, "sge")[line.partition("=")[0]]


@pytest.mark.parametrize(
    ("system", "lines", "command", "words"),
    [
        ("sge", ["-l h_vmem=8G", "-l mem_free=1G"], "-l h_vmem", "only Grid Engine"),
        ("sge", ["-l h_rt=10", "-clear"], "-l h_rt", "-clear in line 3"),
        ("sge", ["-pe smp 2-8"], "-pe", "a range of slots"),
        ("pbs", ["-l select=1:ncpus=4:model=a"], "-l select", "resources other than"),
    ],
)
def test_a_line_that_is_lost_in_part_or_whole_says_so(system, lines, command, words):
    (job,) = jobs_of(system, *lines)
    assert list(dropped(job, "slurm")) == [command] and words in dropped(job, "slurm")[command]


def test_what_a_script_counts_on_reaches_other_systems():
    (mpi,), (threaded,) = jobs_of("sge", "-pe openmpi 8"), jobs_of("pbs", "-l select=1:ncpus=4:ompthreads=1")
    assert "--ntasks-per-node=8" in written(mpi, "slurm").documents[0].text
    assert "NSLOTS=8" in written(mpi, "submit").documents[0].text
    assert threaded.environment["OMP_NUM_THREADS"] == "1"
    assert {job.environment["JOB_ID"] for job in jobs_of("sge", "-t 1-3")} == {"7"}


@pytest.mark.parametrize("prefix", ["#$", "#PBS"])
def test_a_script_with_no_first_line_keeps_its_text_or_is_refused(prefix):
    (job,) = jobs_in(f"{prefix} -N a\necho ran\n")
    for translation in (written(job, target) for target in targets.TARGETS):
        assert "#! line" in translation.refusal or any("echo ran" in each.text for each in translation.documents)
