"""What the gateway knows about a PBS cluster without loading its backend."""

from dataclasses import replace

from backends.batch.kind import BATCH

PBS = replace(
    BATCH,
    spellings=("batch pbs", "pbs"),
    needs_address=False,
    target="pbs",
    settings={**BATCH.settings, **dict.fromkeys(("queue", "project", "extra_args", "pbs_bin", "pbs_conf_file"), str)},
)
