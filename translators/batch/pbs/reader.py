"""A `#PBS` script as jobs."""

import posixpath
from collections.abc import Iterator

from translators.batch.pbs.syntax import JOB_WIDE, SYNTAX, chunks, most
from translators.batch.qsub.reader import MEANS, QsubReader, Task
from translators.errors import InputError
from translators.job import Description, Job
from translators.reading import ReadContext

_IN_FIELDS = {"ncpus", "mem", "ngpus", "mpiprocs", "ppn", "gpus"}


def read(text: str, context: ReadContext) -> Iterator[Description]:
    return _Reader(text, context).read()


class _Reader(QsubReader):
    syntax = SYNTAX
    means = MEANS | {"A": "batch_project", "d": "initialdir"}
    client_only = ("C", "f", "z", "k")
    array_options = ("J", "t")
    throttle_option = "W max_run_subjobs"
    reads_whole_script = False
    appends = False
    own_variables = r"PBS_(?!CONF_FILE|EXEC|SERVER|DEFAULT)\w+|NCPUS|TMPDIR"
    only_there = r"\bPBS_NODEFILE\b|\bpbsdsh\b"

    def check(self, name: str, value: str | None) -> None:
        super().check(name, value)
        if name == "I":
            raise InputError("a script can't be interactive; remove it, or use `gridgate submit -interactive`")
        if name == "j" and value not in ("oe", "eo", "n"):
            raise InputError(f"`{value}` joins no streams; write oe, eo or n")
        if name == "l select":
            most(chunks(value), "mpiprocs", least=0)
            if any("walltime" in part.resources for part in chunks(value)):
                raise InputError("walltime is no part of a chunk; put a comma before it, not a colon")
        if name in JOB_WIDE and name != "l pmem" and "l select" in self.options:
            raise InputError("qsub refuses it together with -l select; put it there, as in select=1:ncpus=4:mem=8gb")

    def is_whole(self, name: str) -> bool:
        """Torque's spellings are said anew, since PBS refuses some of them. Chunks, unlike nodes, may share a host."""
        if name == "l select" and chunks(self.options[name])[0].number > 1:
            return False
        return super().is_whole(name) or (name in ("l select", *JOB_WIDE) and not self.says_more(name))

    def says_more(self, name: str) -> bool:
        parts = chunks(self.options[name]) if name in ("l select", "l nodes") else []
        return super().says_more(name) or len(parts) > 1 or any(part.resources.keys() - _IN_FIELDS for part in parts)

    def tasks_per_node(self) -> int:
        layout = self.options.get("l select") or self.options.get("l nodes") or "1"
        return most(chunks(layout), "mpiprocs", "ppn", least=0)

    def folder(self) -> str:
        return posixpath.normpath(posixpath.join(self.context.cwd, self.options.get("d") or self.home))

    def streams(self, task: Task) -> dict[str, str]:
        index = "" if task.array_index is None else str(task.array_index)
        known = {"^array_index^": index, "$PBS_JOBNAME": task.name, "$PBS_JOBID": _job_id(task), "$HOME": self.home}

        def path(option: str) -> str:
            named = self.options.get(option) or ""
            for word, text in known.items():
                named = named.replace(word, text).replace(f"${{{word[1:]}}}", text)
            return self.named_file(named, self.context.cwd, f"{task.name}.{option}{task.number}{index and '.'}{index}")

        joined = {"oe": "o", "eo": "e"}.get(self.options.get("j") or "")
        return {"Out": path(joined or "o"), "Err": path(joined or "e")}

    def variables(self, job: Job, task: Task) -> dict[str, str]:
        index = (
            {} if task.array_index is None else dict.fromkeys(("PBS_ARRAY_INDEX", "PBS_ARRAYID"), str(task.array_index))
        )
        array = {} if task.array_index is None else {"PBS_ARRAY_ID": f"{task.number}[].gridgate"}
        asked = chunks(self.options.get("l select") or "1")[0].resources.get("ompthreads")
        threads = {"OMP_NUM_THREADS": asked} if asked else {}
        return {"PBS_O_WORKDIR": self.context.cwd, "PBS_JOBNAME": task.name, **index, **array, **threads}

    def stand_ins(self, job: Job, task: Task) -> dict[str, str]:
        threads = str(max(1, job.cpus // (job.tasks_per_node or 1)))
        counts = dict.fromkeys(("NCPUS", "OMP_NUM_THREADS"), threads) | {"PBS_NUM_PPN": str(job.cpus)}
        return {"PBS_JOBID": _job_id(task), "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_O_HOME": self.home, **counts}


def _job_id(task: Task) -> str:
    return f"{task.number}.gridgate" if task.array_index is None else f"{task.number}[{task.array_index}].gridgate"
