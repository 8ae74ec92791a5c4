"""What the gateway knows about a Slurm cluster without loading its backend."""

from dataclasses import replace

from backends.base import Site
from backends.batch.kind import BATCH
from translators.ad import Ad, Value
from translators.batch.slurm.facts import SETTINGS


def _named_features(site: Site, machine: Ad) -> dict[str, Value]:
    """The site's `features` table says which machine attribute each Slurm feature stands for."""
    present = machine.value("Features")
    named = site.settings.get("features", {})
    return {name: feature in present for name, feature in named.items()} if isinstance(present, tuple) else {}


SLURM = replace(
    BATCH,
    spellings=("batch slurm", "slurm"),
    needs_address=False,
    target="slurm",
    settings={**SETTINGS, **BATCH.settings, "slurm_bin": str, "slurm_conf": str, "token_file": str, "ca_file": str},
    gives_shell=True,
    declared_attributes=_named_features,
)
SLURM_REST = replace(
    SLURM, spellings=("slurmrest",), needs_address=True, shares_files=lambda site: True, gives_shell=False
)
