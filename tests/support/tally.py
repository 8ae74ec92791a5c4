"""Jobs that count their own runs at the site, and the check that each ran exactly once."""

import os
from collections import Counter
from pathlib import Path

import pytest

from tests.support import places
from tests.support.waiting import eventually

SABOTEUR = Path(__file__).parents[1] / "reliability" / "saboteur"
LONG = bool(os.environ.get("GRIDGATE_LONG_TESTS"))
REAL = ("arc", "slurm", "ssh", "rest", "condor", *places.GRID_ENGINE)
ACTING = ("CREATE", "START", "COLLECT", "CLEAN")


def at_real(place, in_ci=True):
    """In its short form, a test that is not in CI is left to `make test-production`."""
    marks = [pytest.mark.sites, *[pytest.mark.long] * (not LONG and not in_ci)]
    return pytest.param(place, marks=marks + [pytest.mark.production] * place.startswith("sge"))


def everywhere(*in_ci):
    return ["local", *(at_real(place, place in in_ci) for place in REAL), *["own"] * bool(places.OWN_CLUSTER)]


EVERYWHERE = everywhere("ssh")
PACKED = [at_real(f"{place}-packed") for place in ("ssh", *("arc", "condor", "sge") * LONG)]


class Tally:
    def __init__(self, user, sites, place):
        self.user, self.sites, self.place = user, sites, place
        self.jobs = []
        self.runs_file = user.write("runs", mode=0o666)
        self.data = os.urandom(200_000)
        user.write("data", self.data)
        gate = f"for tick in $(seq 1500); do [ -e {user.folder}/closed ] || break; sleep 0.2; done"
        # A disk may be full.
        results = "until cp data copy.$1; do sleep 0.2; done\nuntil /bin/echo $1; do sleep 0.2; done"
        user.script("run.sh", f"echo $1 >>{self.runs_file}\n{gate}\nsleep $2\n{results}")

    @classmethod
    def at(cls, place, request):
        """For a fixture; the test needs the `sites` mark unless the place is `local`."""
        if place == "local":
            return cls(request.getfixturevalue("user"), None, place)
        if place == "own":
            return cls(places.add_own(request.getfixturevalue("user")), None, place)
        user, sites, site = *map(request.getfixturevalue, ("grid_user", "sites")), place.removesuffix("-packed")
        if site in places.PRODUCTION:
            places.add(user, sites, site)
        if site != place:
            places.change(user, site, pack=True, pack_cpus=2)
        return cls(user, sites, site)

    def sabotage(self, order):
        """Submit two jobs, and start an agent that meets this order of the saboteur's. Returns once it has."""
        user = self.user
        user.env["PYTHONPATH"] = str(SABOTEUR)
        user.run("agent", "stop")
        self.submit(2)
        file = user.write(user.home / "sabotage", order)
        user.run("agent", "start", status=None)
        eventually(lambda: not file.exists(), 240)

    def submit(self, count, seconds=0):
        job = "$(Cluster).$(Process)"
        cluster = self.user.submit(
            f"grid_resource = site {self.place}\nexecutable = run.sh\narguments = {job} {seconds}\n"
            f"transfer_input_files = data\noutput = out.{job}\nlog = log\nqueue {count}"
        )
        self.jobs += [f"{cluster}.{proc}" for proc in range(count)]
        return cluster

    @property
    def runs(self):
        return Counter(self.runs_file.read_text().split())

    def assert_each_ran_once(self, held=(), sends=1, disk_filled=False):
        """The jobs in `held` may have been held and released before they ran.

        On a full disk, a job that was seen to start may be evicted before its program has run, and a site seem down.
        """
        user = self.user
        eventually(lambda: not user.run("q", "-af", "ProcId", "-constraint", "JobStatus != 5").stdout, 900, pause=1)
        assert not (reasons := user.run("q", "-af:j", "HoldReason").stdout), reasons
        assert self.runs == dict.fromkeys(self.jobs, 1)
        for job in self.jobs:
            assert (user.read(f"out.{job}"), (user.folder / f"copy.{job}").read_bytes()) == (f"{job}\n", self.data)
        self.assert_all_is_tidy()
        sent = [] if self.place == "local" else [27] * sends
        logged = self.logged()
        logged |= {job: [code for code in logged[job] if code not in (12, 13)] for job in held}
        for codes in logged.values() if disk_filled else ():
            codes[:] = [code for code in codes if code not in (25, 26)]
            while codes[-4:] == [1, 4, 1, 5]:
                del codes[-4:-2]
        assert logged == {job: [0, *sent, 1, 5] for job in self.jobs}, user.read("log")

    def assert_all_is_tidy(self):
        self.user.await_idle(300)
        eventually(lambda: not places.leftovers(self.user, self.sites, self.place), pause=1)
        assert [path.name for path in self.user.folder.glob(".*")] == []

    def logged(self):
        """Each job's events, but for outages and updates of memory use."""
        events = {}
        for block in filter(None, self.user.read("log").split("\n...\n")):
            code, job = block.split()[:2]
            cluster, proc, _ = map(int, job.strip("()").split("."))
            if int(code) not in (6, 25, 26):
                events.setdefault(f"{cluster}.{proc}", []).append(int(code))
        return events
