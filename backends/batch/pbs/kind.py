"""What the gateway knows about a PBS cluster without loading its backend."""

from dataclasses import replace

from backends.batch.kind import BATCH
from translators.batch.qsub.facts import SETTINGS

PBS = replace(
    BATCH,
    spellings=("batch pbs", "pbs"),
    needs_address=False,
    target="pbs",
    settings={**SETTINGS, **BATCH.settings, "pbs_bin": str, "pbs_conf_file": str},
)
