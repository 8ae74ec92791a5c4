"""Running DAGs as a user does, and the cases of `dag_cases`."""

import re

from tests.support import dag_cases
from tests.support.waiting import eventually

_EVENT = re.compile(r"(?ms)^(\d{3}) \((\d+)\.\d+\.\d+\)(.*?)^\.\.\.$")


def write(user, files, folder=".", head="universe = vanilla"):
    for name, text in files.items():
        user.write(f"{folder}/{name}", text.replace("{head}", head).encode(), 0o755 if text.startswith("#!") else 0o644)


def lay_out(user, dag, more=None, folder="."):
    """Write x.dag, `more`, and the common files that they mention."""
    write(user, dag_cases.files(dag, more), folder)


def submit(user, *flags, cwd=".", file="x.dag"):
    """The cluster of the DAG's job."""
    return int(re.search(r"submitted to cluster (\d+)", user.run("submit-dag", file, *flags, cwd=cwd).stdout)[1])


class Play:
    """One case, in a folder of its name. It learns of the DAG's end from its log, as tools do."""

    def __init__(self, user, name, head="universe = vanilla", timeout=240):
        self.user, self.name, self.head, self.timeout = user, name, head, timeout
        self.case, self.folder = dag_cases.CASES[name], user.folder / name
        self.ended = set()

    def check(self):
        code = self._play()
        assert self.case["check"](self.folder, code), (self.name, code, dag_cases.text(self.folder, "x.dag.dagman.out"))

    def _play(self):
        write(self.user, self.case["files"], self.name, self.head)
        if not self._submit(self.case["args"]):
            return dag_cases.REFUSED
        code = None
        for verb, value, *rest in self.case.get("steps", []):
            if verb == "exit":
                code = self._wait()
                assert code == value
            elif verb == "write":
                write(self.user, value, self.name, self.head)
            elif verb in ("submit", "refused"):
                assert self._submit(value) == (verb == "submit")
                code = None if verb == "submit" else code
            elif verb == "until":
                eventually(lambda probe=value: probe(self.folder), self.timeout, 0.2)
            else:
                cluster = next((str(int(event[1])) for event in self._events()), "")
                printed = self.user.run(*(word.replace("{id}", cluster) for word in value), cwd=self.name).stdout
                (self.folder / rest[0]).write_text(printed)
        return self._wait() if code is None else code

    def _submit(self, flags):
        return not self.user.run("submit-dag", *flags, self.case["dag"], cwd=self.name, status=None).returncode

    def _events(self):
        log = dag_cases.text(self.folder, f"{self.case['dag']}.dagman.log")
        return [event for event in _EVENT.findall(log) if event[1] not in self.ended]

    def _wait(self):
        ((number, cluster, text),) = eventually(
            lambda: [event for event in self._events() if event[0] in ("005", "009")], self.timeout, 0.1
        )
        self.ended.add(cluster)
        return dag_cases.REMOVED if number == "009" else int(re.search(r"return value (\d+)", text)[1])
