"""`make bench`: installs the wheel on the test sites' login node, and runs `measure.py` there without root."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import places
from tests.support.sites import SCRIPT, Sites

NEEDS_THE_CE = ("arc", "one-arc")
ALL = ("local", "slurm", "one-slurm", "pool", "queue", "scale", "polite", "big-file", *NEEDS_THE_CE)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(ALL):
        sys.exit(f"no such benchmark: {', '.join(sorted(unknown))}; there are: {', '.join(ALL)}")
    sites = Sites()
    with sites.scratch() as folder:
        python = places.install_on_login_node(sites, folder).with_name("python")
        shutil.copy(Path(__file__).with_name("measure.py"), folder)
        token = shutil.copy(sites.env["CONDOR_TOKEN_FILE"], folder)
        shutil.chown(token, int(sites.run("id", "-u").stdout))
        variables = {
            name: sites.env[name] for name in ("X509_CERT_DIR", "X509_USER_PROXY", "CONDOR_POOL", "CONDOR_SCHEDD")
        }
        settings = [f"{name}={value}" for name, value in (variables | {"POOL_TOKEN": token}).items()]

        def measure(chosen: list[str]) -> int:
            command = [SCRIPT, "run", "-u", "griduser", "env", *settings, python, "measure.py", *chosen]
            return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL).returncode if chosen else 0

        with sites.stopped("arc"):  # even an idle CE takes a third of a core
            status = measure([name for name in names or ALL if name not in NEEDS_THE_CE])
        return status or measure([name for name in names or ALL if name in NEEDS_THE_CE])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
