"""`make bench`: installs the wheel on the test sites' login node, and runs `measure.py` there without root."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import places
from tests.support.sites import SCRIPT, Sites

NEEDS_THE_CE = ("arc", "one-arc", "packs-arc")
NEEDS_NO_NETWORK = ("hyperqueue",)
OTHERS = (
    "local",
    "slurm",
    "one-slurm",
    "pool",
    "packs-slurm",
    "packs-pool",
    "packs-in-flight",
    "queue",
    "report",
    "bindings",
    "polite",
    "big-file",
    "shapes",
    "one-program",
    "policy",
    "dags",
    "large-dag",
    "scale",
)
ALL = (*NEEDS_NO_NETWORK, *OTHERS, *NEEDS_THE_CE)
ISOLATED = ("unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh")


def main(names: list[str]) -> int:
    if unknown := set(names) - set(ALL):
        sys.exit(f"no such benchmark: {', '.join(sorted(unknown))}; there are: {', '.join(ALL)}")
    sites = Sites()
    with sites.scratch() as folder:
        python = places.install_on_login_node(sites, folder, "hyperqueue>=0.27,<0.28").with_name("python")
        shutil.copytree(Path(__file__).parent, folder / "benchmarks")
        token = shutil.copy(sites.env["CONDOR_TOKEN_FILE"], folder)
        shutil.chown(token, int(sites.run("id", "-u").stdout))
        variables = {
            name: sites.env[name] for name in ("X509_CERT_DIR", "X509_USER_PROXY", "CONDOR_POOL", "CONDOR_SCHEDD")
        }
        settings = [f"{name}={value}" for name, value in (variables | {"POOL_TOKEN": token}).items()]

        def measure(group: tuple[str, ...], *prefix: str) -> int:
            chosen = [name for name in names or ALL if name in group]
            command = [*prefix, SCRIPT, "run", "-u", "griduser", "env", *settings, python, "-m", "benchmarks.measure"]
            return subprocess.run([*command, *chosen], cwd=folder, stdin=subprocess.DEVNULL).returncode if chosen else 0

        with sites.stopped("arc"):  # even an idle CE takes a third of a core
            status = measure(NEEDS_NO_NETWORK, *ISOLATED) or measure(OTHERS)
        return status or measure(NEEDS_THE_CE)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
