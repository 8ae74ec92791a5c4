"""Mend a job that is held for a wrong file name, release it, and follow its events."""

from pathlib import Path

from gateway import Gateway, Status

Path("data.txt").write_text("one\ntwo\n")
gate = Gateway()
submitted = gate.submit(
    text="""
    executable = /bin/cp
    arguments = data.txt copy.txt
    transfer_input_files = data.txt
    transfer_output_files = cpoy.txt
    queue
    """
)

for job in gate.wait(submitted.cluster, timeout=600):
    if job.status is Status.HELD:
        print(f"{job.id} is held: {job.hold_reason}")
        gate.edit(job.id, attributes={"TransferOutput": "copy.txt"})
        gate.release(job.id)

print("events:", *(event.kind for event in gate.events(submitted.cluster, follow=True, timeout=600)))
print("copied:", *Path("copy.txt").read_text().split())
