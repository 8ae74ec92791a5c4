"""A `#$` script as jobs."""

import posixpath
import re
from collections.abc import Iterator

from translators.batch.qsub.reader import MEANS, QsubReader, Task
from translators.batch.sge.syntax import SYNTAX
from translators.errors import InputError
from translators.job import Description, Job
from translators.reading import ReadContext

_NO_TASK = "undefined"
_IN_PATHS = re.compile(r"\$(HOME|USER|JOB_ID|JOB_NAME|HOSTNAME|TASK_ID)|^~(?=/|$)")


def read(text: str, context: ReadContext) -> Iterator[Description]:
    return _Reader(text, context).read()


class _Reader(QsubReader):
    syntax = SYNTAX
    means = MEANS | {"P": "batch_project", "cwd": "initialdir", "wd": "initialdir", "i": "input"}
    client_only = ("terse", "w", "C", "b", "shell", "clear")
    array_options = ("t",)
    throttle_option = "tc"
    reads_whole_script = True
    appends = True
    own_variables = (
        r"SGE_(?!ROOT|CELL)\w+|JOB_(ID|NAME|SCRIPT)|NSLOTS|NHOSTS|NQUEUES|PE|PE_HOSTFILE|QUEUE|RESTARTED|TMP(DIR)?"
    )
    only_there = r"\bPE_HOSTFILE\b|\bqrsh\b"

    def check(self, name: str, value: str | None) -> None:
        super().check(name, value)
        if name in ("j", "r") and (value or "").lower() not in ("y", "yes", "n", "no"):
            raise InputError(f"`{value}` is neither y nor n")

    def says_more(self, name: str) -> bool:
        return super().says_more(name) or (name == "pe" and not re.fullmatch(r"\S+ [0-9]+", self.options[name] or ""))

    def tasks_per_node(self) -> int:
        """Only its name tells that a parallel environment is for MPI."""
        is_mpi = re.match(r"\S*(mpi|orte)", self.options.get("pe") or "", re.IGNORECASE)
        return self.syntax.requests(self.options)["cpus"].amount if is_mpi else 1

    def folder(self) -> str:
        named = self.options.get("wd")
        if named is None:
            return self.context.cwd if "cwd" in self.options else self.home
        return posixpath.normpath(
            posixpath.join(self.context.cwd, re.sub(r"^(\$HOME|~)(?=/|$)", lambda _: self.home, named))
        )

    def streams(self, task: Task) -> dict[str, str]:
        context = self.context
        known = {"HOME": self.home, "USER": context.environ.get("USER", "user"), "HOSTNAME": context.host}
        known |= {"JOB_ID": task.number, "JOB_NAME": task.name, "TASK_ID": _index(task)}

        def path(option: str) -> str:
            named = _IN_PATHS.sub(lambda word: known[word[1] or "HOME"], self.options.get(option) or "")
            usual = f"{task.name}.{option}{task.number}" + ("" if task.array_index is None else f".{task.array_index}")
            return self.named_file(named, self.folder(), usual)

        is_joined = (self.options.get("j") or "").lower().startswith("y")
        stdin = {"In": path("i")} if "i" in self.options else {}
        return {"Out": path("o"), "Err": path("o" if is_joined else "e"), **stdin}

    def variables(self, job: Job, task: Task) -> dict[str, str]:
        array = self.array
        bounds = map(str, (array.indexes[0], array.indexes[-1], array.step)) if array else [_NO_TASK] * 3
        variables = dict(zip(("SGE_TASK_FIRST", "SGE_TASK_LAST", "SGE_TASK_STEPSIZE"), bounds, strict=True))
        variables |= {"JOB_ID": task.number} if array else {}  # its tasks may reach the site in several jobs
        return variables | {"SGE_TASK_ID": _index(task), "JOB_NAME": task.name, "SGE_O_WORKDIR": self.context.cwd}

    def stand_ins(self, job: Job, task: Task) -> dict[str, str]:
        return {"JOB_ID": task.number, "NSLOTS": str(job.cpus), "NHOSTS": "1", "SGE_O_HOME": self.home}


def _index(task: Task) -> str:
    return _NO_TASK if task.array_index is None else str(task.array_index)
