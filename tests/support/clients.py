"""Programs that use HTCondor, each in a Python environment of its own, with gridgate's shims around them."""

import fcntl
import hashlib
import subprocess
import sys
from pathlib import Path

from tests.support.places import PIP

TOOLS = Path(__file__).parents[1] / "clients" / "tools"


def python_of(tool):
    """It is installed once, inside our own environment's folder."""
    requirements = TOOLS / tool / "requirements.txt"
    folder = Path(sys.prefix, "clients", hashlib.sha256(requirements.read_bytes()).hexdigest()[:8])
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "installed", "a") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not (folder / "installed").stat().st_size:
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
            subprocess.run([*PIP, "--python", folder / "bin/python", "install", "-r", requirements], check=True)
            mark.write("yes")
    return folder / "bin" / "python"


def with_shims(user, *command):
    """The command, in a shell that was set up as the manual says."""
    return ["sh", "-c", 'eval "$("$0" shims "$HOME/my bin" --env)" && exec "$@"', user.program, *map(str, command)]


def run_client(user, python, *words, timeout=280, **variables):
    """Gives what it prints."""
    env = user.env | {"PATH": f"{Path(python).parent}:{user.env['PATH']}"} | variables
    done = subprocess.run(
        user.as_user(with_shims(user, python, *words), env),
        cwd=user.folder,
        env=env,
        input="",
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, f"{done.stdout[-3000:]}{done.stderr[-6000:]}{user.log}"
    return done.stdout
