"""`python -m tests.fuzz PARSER [libFuzzer's flags]` fuzzes one parser with atheris. Findings land in build/fuzz."""

import contextlib
import itertools
import os
import sys
import time
from pathlib import Path

import atheris

CPU_SECONDS = 300  # libFuzzer's own limit is by the clock, so a busy machine would cut it short
LIMITS = ["-rss_limit_mb=2048", "-timeout=20", "-max_len=4096"]


def main(name, *flags):
    with atheris.instrument_imports(include=["gateway", "backends", "translators"]):
        from tests.fuzz.parsers import PARSERS, SEEDS
        from translators.errors import InputError

        PARSERS[name](SEEDS[name])  # readers and writers are imported on first use
    tried, until = itertools.count(1), time.process_time() + CPU_SECONDS

    def parse(data):
        with contextlib.suppress(InputError):
            PARSERS[name](data)
        count = next(tried)
        if time.process_time() > until:
            print(f"{name}: {count:,} inputs, no fault", flush=True)
            os._exit(0)

    corpus = Path("build/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    (corpus / "seed").write_bytes(SEEDS[name])
    atheris.Setup([name, *LIMITS, f"-artifact_prefix={corpus}-", "-verbosity=0", *flags, str(corpus)], parse)
    atheris.Fuzz()


main(*sys.argv[1:])
