"""The real sites of tests/sites, as tests reach them."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "sites" / "sites"

_DAEMON_IDS = {
    "slurm": "cat /run/slurm/slurmctld.pid",
    "ssh": 'p=$(cat /run/sshd-gridgate.pid); for c in $(pgrep -P "$p"); do echo "$c"; pgrep -P "$c"; done; echo "$p"',
    "arc": 'pgrep -g "$(cat /run/arc/arex-ws.pid)"',
    "schedd": 'pgrep -P "$(cat /run/condor/master.pid)" -x condor_schedd',
}


class Sites:
    def __init__(self):
        alive = subprocess.run([SCRIPT, "run", "true"], capture_output=True, text=True)
        assert alive.returncode == 0, f"the test sites are not up; run `make test-sites`\n{alive.stderr}"
        exports = subprocess.run([SCRIPT, "env"], capture_output=True, text=True, check=True).stdout
        self.env = dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())

    def run(self, *command, user="griduser", cwd=None, input=None, check=True, timeout=120):
        """Run a real tool inside. `cwd` must be under the scratch folder."""
        done = subprocess.run(
            [SCRIPT, "run", "-u", user, *map(str, command)],
            cwd=cwd,
            input=input or "",
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
        )
        assert not (check and done.returncode), f"{command} failed:\n{done.stdout}{done.stderr}"
        return done

    @contextmanager
    def scratch(self):
        folder = Path(tempfile.mkdtemp(prefix="test-", dir=self.env["SITES_SCRATCH"]))
        folder.chmod(0o777)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def control(self, site, action):
        subprocess.run([SCRIPT, "ctl", site, action], check=True, stdin=subprocess.DEVNULL, timeout=180)

    @contextmanager
    def frozen(self, site):
        """Its ports stay open, and nothing answers. Mark the test `disruptive`."""
        daemons = self.run("sh", "-c", _DAEMON_IDS[site], user="root").stdout.split()
        self.run("kill", "-STOP", *daemons, user="root")
        try:
            yield
        finally:
            self.run("kill", "-CONT", *daemons, user="root", check=False)

    @contextmanager
    def stopped(self, site):
        """An outage. Mark the test `disruptive`."""
        recipe, stop = ("condor", "stop-schedd") if site == "schedd" else (site, "stop")
        self.control(recipe, stop)
        try:
            yield
        finally:
            self.control(recipe, "start")
