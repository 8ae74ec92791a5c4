"""What the gateway knows about a Grid Engine cluster without loading its backend."""

from dataclasses import replace

from backends.batch.kind import BATCH

GRID_ENGINE = replace(
    BATCH,
    spellings=("batch sge", "sge"),
    needs_address=False,
    target="sge",
    settings={
        **BATCH.settings,
        **dict.fromkeys(("queue", "project", "extra_args", "sge_bin", "sge_root", "sge_cell"), str),
        **dict.fromkeys(("parallel_environment", "memory_resource", "gpu_resource"), str),
        "memory_per_slot": bool,
    },
)
