"""The three parsers, and all writers behind them, on damaged files: an answer or an InputError, never a crash."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.tally import LONG
from translators import formats, targets
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.reading import ReadContext
from translators.text import decode
from translators.translation import Order

SEEDS = {
    "job.sub": b"""universe = grid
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
    "job.xrsl": b"""+(&(rsl_substitution=("T" "/top"))(executable=$(T)/run # ".sh")(* note *)
(arguments="a ""b"" c" 'd')(inputfiles=("in" "")("u" "http://example.org/u"))(outputfiles=("o/" ""))
(environment=("A" "1"))(walltime="1 hour")(memory=200)(count=4)(countpernode=2)(join=yes)(stdout=out)
(runtimeenvironment>=APPS/X-1.2)(notify="be me@example.org"))(&(executable=/bin/true)(|(queue=a)(queue=b)))
""",
    "job.sbatch": b"""#!/bin/bash
#SBATCH -J "a name" --array=1-5:2%2 # note
#SBATCH --time=1-02:03 --mem-per-cpu 2G -n 4 -N 1-2 -c2
#SBATCH -o %x_%4a.out -e err --gres=gpu:a100:2 --export=ALL,A=1
#SBATCH --mail-type=END --mail-user=me@example.org -C avx2 -D /work
export B='x y'
exec ./run "$1"
""",
}
SPICE = [
    *(bytes([byte]) for byte in b"()\"'$\\\n\r\0=:,;%#&+-*[]{}@/. 09\xff"),
    b"$(",
    b"9" * 30,
    b"1e999",
    "²“".encode(),
]

edits = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 12), st.sampled_from([b"", *SPICE])), min_size=1, max_size=3
)


def translate_all(name, data):
    context = ReadContext(file=name, cwd="/work", read_files=False, max_jobs=1000)
    jobs = [job_from_ad(*each) for each in itertools.islice(formats.read(decode(data, name), context), 2)]
    for target, token, job in itertools.product(targets.TARGETS, ("", "0" * 24), jobs[-1:]):
        (translation,) = targets.write(target, [Order(job, token=token)])
        assert [fate.command for fate in translation.fates] == [command.name for command in job.commands]
    return jobs


@pytest.mark.parametrize("name", SEEDS)
def test_the_seeds_are_sound(name):
    assert len(translate_all(name, SEEDS[name])) == 2


@pytest.mark.parametrize("name", SEEDS)
@settings(max_examples=5_000 if LONG else 300)
@pytest.mark.timeout(3600)
@given(edits=edits)
def test_a_damaged_file_is_read_or_refused(name, edits):
    data = SEEDS[name]
    for position, length, insertion in edits:
        start = position * len(data) // 1000
        data = data[:start] + insertion + data[start + length :]
    try:
        translate_all(name, data)
    except InputError as error:
        assert error.cause
