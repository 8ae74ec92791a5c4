"""A packed sweep whose jobs note their own runs, and can be kept running."""

from collections import Counter

from tests.support.jobs import send, settled
from tests.support.waiting import eventually


class Sweep:
    """The jobs that `stay` matches, as a shell pattern for their ProcId, run until `let_go`."""

    def __init__(self, user, site, count, stay="none", script="", commands=""):
        self.user, self.count = user, count
        self._runs, self._gate = user.write("runs", mode=0o666), user.write("gate")
        wait = f"for tick in $(seq 1500); do [ -e {self._gate} ] || break; sleep 0.2; done"
        body = f"echo $1 >>{self._runs}\ncase $1 in {stay}) {wait} ;; esac\n{script}\necho done $1"
        self.cluster = send(user, site, body, f"should_transfer_files = YES\n{commands}", count, "--pack")

    @property
    def runs(self):
        return Counter(map(int, self._runs.read_text().split()))

    def job(self, proc):
        return f"{self.cluster}.{proc}"

    def await_start(self, *procs):
        eventually(lambda: set(procs) <= set(self.runs), 200, pause=0.2)

    def let_go(self):
        self._gate.unlink()

    def finish(self, but=(), timeout=200):
        """The ads, once all but these jobs have succeeded."""
        ads = settled(self.user, self.cluster, timeout)
        for proc in set(range(self.count)) - set(but):
            assert (ads[proc]["JobStatus"], ads[proc].get("ExitCode")) == (4, 0), ads[proc].get("HoldReason")
            assert self.user.read(f"out.{self.job(proc)}") == f"done {proc}\n"
        return ads
