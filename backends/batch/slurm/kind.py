"""What the gateway knows about a Slurm cluster without loading its backend."""

from dataclasses import replace

from backends.batch.kind import BATCH
from translators.batch.slurm.facts import SETTINGS

SLURM = replace(
    BATCH,
    spellings=("batch slurm", "slurm"),
    needs_address=False,
    target="slurm",
    settings={**SETTINGS, **BATCH.settings, "slurm_bin": str, "slurm_conf": str, "token_file": str, "ca_file": str},
    gives_shell=True,
)
SLURM_REST = replace(
    SLURM, spellings=("slurmrest",), needs_address=True, shares_files=lambda site: True, gives_shell=False
)
