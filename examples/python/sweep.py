"""Run one job for each row of data, show progress, and gather the results."""

from pathlib import Path

from gateway import Gateway

gate = Gateway()
rows = [{"width": width, "height": height} for width in (2, 3) for height in (10, 20)]
submitted = gate.submit(
    commands={
        "executable": "/usr/bin/expr",
        "arguments": "$(width) * $(height)",
        "output": "area.$(width)x$(height)",
        "batch_name": "areas",
    },
    items=rows,
)

jobs = gate.wait(submitted.cluster, timeout=600, progress=lambda now: print(f"{now.done} of {submitted.size} done"))
for row, job in zip(rows, jobs, strict=True):
    area = Path(f"area.{row['width']}x{row['height']}").read_text().strip() if job.succeeded else "failed"
    print(f"{job.id}: {row['width']} x {row['height']} = {area}")
