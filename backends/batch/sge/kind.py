"""What the gateway knows about a Grid Engine cluster without loading its backend."""

from dataclasses import replace

from backends.batch.kind import BATCH
from translators.batch.sge.settings import SETTINGS

GRID_ENGINE = replace(
    BATCH,
    spellings=("batch sge", "sge"),
    needs_address=False,
    target="sge",
    settings={**SETTINGS, **BATCH.settings, **dict.fromkeys(("sge_bin", "sge_root", "sge_cell"), str)},
)
