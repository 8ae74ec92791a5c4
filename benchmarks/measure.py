"""The benchmarks by name. `compare.py` runs this on the login node, as the user who also runs HTCondor's tools."""

import sys

from benchmarks import bindings, dags, growth, packs, races
from benchmarks.bench import POOL
from benchmarks.races import race

BENCHMARKS = {
    "hyperqueue": races.hyperqueue,
    "local": lambda: race("1,000 local jobs, 16 slots", "", 1000, 15, races.floor_xargs),
    "slurm": lambda: race("200 jobs to Slurm", "batch slurm", 200, 2, races.floor_array),
    "arc": lambda: race("100 jobs to ARC", "arc localhost:8443", 100, 1.2, races.floor_rest),
    "pool": lambda: race("200 jobs to a remote pool", POOL, 200, 1.5, None),
    "one-slurm": lambda: race("One job to Slurm", "batch slurm", 1, 2.5, races.floor_array),
    "one-arc": lambda: race("One job to ARC", "arc localhost:8443", 1, 2, races.floor_rest),
    "packs-slurm": lambda: packs.race("2,000 jobs to Slurm", "batch slurm", 2000, 2, races.floor_array),
    "packs-pool": lambda: packs.race("2,000 jobs to a remote pool", POOL, 2000, 4),
    "packs-arc": lambda: packs.race("1,000 jobs to ARC", "arc localhost:8443", 1000, 10),
    "packs-in-flight": growth.packed,
    "queue": races.queue,
    "bindings": bindings.beside_the_schedd,
    "polite": races.polite,
    "big-file": races.big_file,
    "shapes": growth.shapes,
    "one-program": growth.one_program,
    "report": growth.report,
    "policy": growth.policy_delay,
    "dags": dags.beside_dagman,
    "large-dag": dags.large,
    "scale": growth.long_queue,
}

if __name__ == "__main__":
    for chosen in sys.argv[1:]:
        BENCHMARKS[chosen]()
