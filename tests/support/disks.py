"""A disk that a test can fill. Mounting needs root."""

import contextlib
import subprocess


@contextlib.contextmanager
def small_disk(folder):
    """Gives a function that fills it, and the file to remove afterwards."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=True)
    ballast = folder / "ballast"
    try:
        yield lambda: subprocess.run(["dd", "if=/dev/zero", f"of={ballast}", "bs=4k"], capture_output=True), ballast
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
