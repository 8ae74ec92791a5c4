"""Each parser that we wrote, with a sound input. Each gives an answer or raises InputError, whatever the bytes."""

import functools
import itertools

from gateway.sites import config
from translators import formats, targets
from translators.classad.jobad import job_from_ad
from translators.htcondor.dag import graph, reader, rescue, settings
from translators.reading import ReadContext
from translators.runner.record import read_record
from translators.text import decode
from translators.translation import Order

SEEDS = {
    "submit": b"""universe = grid
grid_resource = arc ce.example.org
n = $INT(Process,%03d)
if defined n
executable = run.sh
endif
arguments = "a 'b c' $(n) $Fn(file) $CHOICE(Step,x,y) $$(Memory:1)"
environment = A=1;B=$ENV(HOME)
transfer_input_files = in/, http://example.org/x
transfer_output_remaps = "a = b; c = d/e"
request_memory = 1.5GB
request_cpus = 2
batch_runtime = 90
batch_extra_submit_args = --qos=low -N 2
requirements = Memory > 100 && (Arch == "X86_64")
arc_rsl = (count=2)(lifetime=60)
+Weight = { 1, "two" }
max_retries = 2
note @=end
two lines
@end
queue 2 file, other from [0:2] (
a.txt b
)
""",
    "xrsl": b"""+(&(rsl_substitution=("T" "/top"))(executable=$(T)/run # ".sh")(* note *)
(arguments="a ""b"" c" 'd')(inputfiles=("in" "")("u" "http://example.org/u"))(outputfiles=("o/" ""))
(environment=("A" "1"))(walltime="1 hour")(memory=200)(count=4)(countpernode=2)(join=yes)(stdout=out)
(runtimeenvironment>=APPS/X-1.2)(notify="be me@example.org"))(&(executable=/bin/true)(|(queue=a)(queue=b)))
""",
    "sbatch": b"""#!/bin/bash
#SBATCH -J "a name" --array=1-5:2%2 # note
#SBATCH --time=1-02:03 --mem-per-cpu 2G -n 4 -N 1-2 -c2
#SBATCH -o %x_%4a.out -e err --gres=gpu:a100:2 --export=ALL,A=1
#SBATCH --mail-type=END --mail-user=me@example.org -C avx2 -D /work
export B='x y'
exec ./run "$1"
""",
    "sge": b"""#!/bin/bash
#$ -N fit -cwd -j y -o logs/$JOB_NAME.$TASK_ID -S /bin/sh # note
#$ -pe smp 2-4 -l h_rt=1:30:00,h_vmem=1.5G -soft -l fast -q "a b" -hard
#$ -t 1-5:2 -tc 2 -v A=1,B -m be -M me@example.org -hold_jid 7
./run "$1"
#$ -P lab -p -10
""",
    "pbs": b"""#!/bin/bash
#PBS -Nfit -j oe -o head:logs/^array_index^ -hV # note
#PBS -l select=2:ncpus=4:mem=8gb:mpiprocs=2+1:ngpus=1,walltime=1:30:00
#PBS -J 1-5:2%2 -v "A='x,y',B" -W depend=afterok:7 -m abe -A lab -q main@head
cd "$PBS_O_WORKDIR" && ./run
""",
    "record": b"""starter=12
host=n1
exit=3
spent=0m1.50s 0m0.25s
missing=a b
live=stdout shared
began=1700000000.5
started=10.5
ended=12
memory=4096
disk=512
user=0.5
system=0.1
end
""",
    "dag": b"""JOB A a.sub DIR "d e" NOOP
JOB B {
executable = x
} DONE
SUBMIT-DESCRIPTION s @=end
arguments = $(v)
@end
SUBDAG EXTERNAL C c.dag
FINAL F s
SPLICE L part.dag DIR .
SPLICE R part.dag
CONNECT L R
WEAK PARENT A B CHILD C L
VARS ALL_NODES APPEND v="a\\"b" +W = "1"
SCRIPT DEFER 1 2 DEBUG f ALL POST A p.sh $RETURN
RETRY A 2 UNLESS-EXIT 3
ABORT-DAG-ON A 1 RETURN 0
TOLERANCE B 10% WAIT
CATEGORY A +c
MAXJOBS +c 2
SAVE_POINT_FILE C
ENV SET A=1;B=2
SET_JOB_ATTR X = 1 + 2
DOT d UPDATE INCLUDE h
NODE_STATUS_FILE s 3 ALWAYS-UPDATE
""",
    "config": b"""[[routes]]
when = "RequestGpus > 0"
sites = ["hpc"]
[pool]
cpus = 4
memory = "2GB"
start = "RequestCpus < 3"
[pool.attributes]
Colour = ["red", 1]
[concurrency_limits]
licence = 2
[broker]
max_wait = 60
[sites."hpc"]  # a note
resource = "batch slurm login"
max_job = 5
shared_paths = ['/home']
[sites.grid]
resource = "arc ce.example.org"
""",
}


def translate_all(name, data):
    """With `read_files` off, no file is read and no command is run."""
    context = ReadContext(file=name, cwd="/work", read_files=False, max_jobs=1000)
    jobs = [job_from_ad(*each) for each in itertools.islice(formats.read(decode(data, name), context), 2)]
    for target, token, job in itertools.product(targets.TARGETS, ("", "0" * 24), jobs[-1:]):
        (translation,) = targets.write(target, [Order(job, token=token)])
        assert [fate.command for fate in translation.fates] == [command.name for command in job.commands]
    return jobs


def read_dag(data):
    """Any other file that it names is a small splice. The text is tried as a rescue file and as settings too."""
    text, part = decode(data, "x.dag"), "JOB a x\nJOB b x\nPIN_IN a 1\nPIN_IN b 1\nPIN_OUT b 1\n"
    rescue.apply(reader.read(["part.dag"], lambda name: part), text, "rescue", is_strict=True)
    settings.read(text, "settings", {})
    dag = reader.read(["x.dag"], lambda name: text if name == "x.dag" else part)
    if dag.errors:
        raise graph.refusal(dag.errors)
    return graph.as_json(dag)


def read_config(data):
    parsed = config.parse(decode(data, "config.toml"), "config.toml")
    return [*map(parsed.site, parsed.site_names), *parsed.routes, parsed.max_wait]


PARSERS = {
    "submit": functools.partial(translate_all, "job.sub"),
    "xrsl": functools.partial(translate_all, "job.xrsl"),
    "sbatch": functools.partial(translate_all, "job.sbatch"),
    "sge": functools.partial(translate_all, "job.sge"),
    "pbs": functools.partial(translate_all, "job.pbs"),
    "record": read_record,
    "dag": read_dag,
    "config": read_config,
}
