"""Slurm through sbatch, squeue and their kin, in a shell here or on a login node."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from backends.base import CheckStep, PermanentError, SiteError, TransientError, UnsureError
from backends.batch.slurm.capacity import NodeKind
from backends.batch.slurm.scheduler import Status, Task, expand_elements, submit_error, tag_in
from backends.transport.shell import CutShortError, Reply, Shell
from translators.batch.slurm.managed import shell_path
from translators.translation import Translation

# Variables would outrank directives and filter lists in silence.
_UNSET = r"""
unset $(env | sed -nE 's/^((SBATCH|SQUEUE|SCANCEL|SINFO|SACCT)_[A-Z_]+|SLURM_CLUSTERS)=.*/\1/p') SLURM_TIME_FORMAT
"""
_LOGIN_PATH = r"""$(bash -lc 'printf "\n%s\n" "$PATH"' </dev/null 2>/dev/null | tail -n 1)"""
_NOT_FOUND = 127
_WHERE = "Set the site's `slurm_bin` to the folder that holds sbatch."
_ROW = re.compile(r"^ *(\d+)(?:_(\d+|\[.*?\]))?\|([^|\n]+)\|([^|\n]*)\|(.*?) *$", re.MULTILINE)
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )([\w.-]+))?\s*$", re.MULTILINE)
_REFUSAL = re.compile(r"sbatch: (error|fatal|unrecognized|invalid|option)", re.IGNORECASE)
_NODES = re.compile(
    r"^([^|\n*]+)(\*?)\|(\w+)\|(.*)\|(\d+)\|(\d+)\+?\|(\d+)\+?\|(.*)\|(.*)\|\d+/(\d+)/\d+/\d+\|(.*)", re.MULTILINE
)
_ARCH = re.compile(r"^NodeName=(\S+) Arch=(\S+)", re.MULTILINE)
_MAX_NODES_ASKED = 200


class Commands:
    def __init__(self, shell: Shell, folder: str, programs: str) -> None:
        self._shell = shell
        self._folder = folder
        self._prelude = _UNSET + path_to("sbatch", programs)
        self._has_accounting = True

    def submit(self, translation: Translation, elements: str) -> tuple[str, str]:
        try:
            reply = self._sbatch(translation, f" --array={elements}" if elements else "")
        except CutShortError as error:
            raise UnsureError(f"a submission to Slurm ended without an answer: {error}") from None
        if submitted := _SUBMITTED.findall(reply.out):
            number, cluster = submitted[-1]
            return number, cluster
        if reply.status == _NOT_FOUND:
            raise self._failure("sbatch", reply)
        raise submit_error(reply.complaint, refused=reply.status in (1, 255) and bool(_REFUSAL.search(reply.err)))

    def rehearse(self, translation: Translation) -> str:
        """Why sbatch would refuse the script; empty if it would take it. Nothing is queued."""
        reply = self._sbatch(translation, " --test-only")
        if not reply.status:
            return ""
        error = submit_error(reply.complaint, refused=True)
        if not isinstance(error, PermanentError):
            raise error
        return reply.complaint

    def queue(self, cluster: str, number: str = "") -> dict[Task, Status]:
        return _rows(self._ask(f"squeue{_on(cluster)} --me -a -h -r -t all -o '%i|%T|%r|%j'"), cluster)

    def history(self, tasks: Sequence[Task]) -> dict[Task, Status]:
        found: dict[Task, Status] = {}
        for cluster in {task.cluster for task in tasks} if self._has_accounting else ():
            numbers = ",".join(sorted({task.number for task in tasks if task.cluster == cluster}))
            command = f"sacct{_on(cluster)} -n -P -X -D -j {numbers} -o JobID,State,ExitCode,JobName"
            reply = self._shell.run(self._prelude + command)
            self._has_accounting = reply.status != _NOT_FOUND and "storage is disabled" not in reply.err
            found |= {task: Status(status.state) for task, status in _rows(reply.out, cluster).items()}
        return found

    def cancel(self, tasks: Sequence[Task]) -> None:
        for cluster in {task.cluster for task in tasks}:
            ids = " ".join(task.slurm_id for task in tasks if task.cluster == cluster)
            reply = self._shell.run(f"{self._prelude}scancel{_on(cluster)} {ids}")
            if reply.status and not re.search("Invalid job id|already completing or completed", reply.err):
                raise self._failure("scancel", reply)

    def max_array_size(self) -> int | None:
        limits = re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)(\d+)", self._ask("scontrol show config"))
        return min(map(int, limits), default=None)

    def user_id(self) -> int | None:
        match = re.search(r"^users *= *(\d+)$", self._ask("squeue --me -v -h -n none"), re.MULTILINE)
        return int(match[1]) if match else None

    def node_kinds(self) -> list[NodeKind]:
        rows = _NODES.findall(self._ask("sinfo -h -e -o '%P|%a|%l|%D|%c|%m|%f|%G|%C|%N'"))
        architectures = self._architectures(hosts for *_, hosts in rows)
        return [
            NodeKind(
                partition,
                bool(default),
                state == "up",
                _seconds(limit),
                int(cpus),
                int(memory),
                () if features == "(null)" else tuple(features.split(",")),
                gres,
                architectures[hosts],
                nodes=int(nodes),
                free_cpus=int(idle),
            )
            for partition, default, state, limit, nodes, cpus, memory, features, gres, idle, hosts in rows
        ]

    def check(self) -> Iterator[CheckStep]:
        yield from self._shell.check()
        reply = self._shell.run(self._prelude + "command -v sbatch || exit 127")
        if reply.status:
            yield CheckStep("sbatch", False, "sbatch is not on the PATH", _WHERE)
            return
        yield CheckStep("sbatch", True, reply.out.strip())

    def close(self) -> None:
        self._shell.close()

    def _sbatch(self, translation: Translation, options: str) -> Reply:
        # As a word of the command, a script arrives whole or not at all.
        script = shlex.quote(translation.documents[0].content.decode(errors="surrogateescape"))
        sbatch = f"cd {shell_path(self._folder)} && sbatch --parsable --ignore-pbs{options}"
        return self._shell.run(f"{self._prelude}printf %s {script} | ({sbatch})")

    def _architectures(self, host_lists: Iterable[str]) -> dict[str, str]:
        """sinfo can't tell, so each list's first and last node are asked. Empty if they differ or neither says."""
        samples = {hosts: _first_and_last(hosts) for hosts in host_lists}
        names = list(dict.fromkeys(name for pair in samples.values() for name in pair if name))[:_MAX_NODES_ASKED]
        command = f"scontrol -o show node {shlex.quote(','.join(names))}"
        said = dict(_ARCH.findall(self._shell.run(self._prelude + command).out)) if names else {}
        found = {hosts: {said[name] for name in pair if name in said} for hosts, pair in samples.items()}
        return {hosts: kinds.pop() if len(kinds) == 1 else "" for hosts, kinds in found.items()}

    def _ask(self, command: str) -> str:
        reply = self._shell.run(self._prelude + command)
        if reply.status:
            raise self._failure(command.partition(" ")[0], reply)
        return reply.out

    def _failure(self, program: str, reply: Reply) -> SiteError:
        if reply.status == _NOT_FOUND:
            return TransientError(f"{program} is not on the PATH. {_WHERE}")
        return TransientError(f"{program} failed: {reply.complaint}")


def path_to(program: str, folder: str) -> str:
    """Shell lines that put one of Slurm's programs on the PATH. A bare SSH command often lacks a login's PATH."""
    first = f"PATH={shell_path(folder)}:$PATH\n" if folder else ""
    return f"{first}command -v {program} >/dev/null || PATH=$PATH:{_LOGIN_PATH}\n"


def _on(cluster: str) -> str:
    return f" -M {shlex.quote(cluster)}" if cluster else ""


def _rows(listing: str, cluster: str) -> dict[Task, Status]:
    return {
        Task(number, element, tag, cluster): Status(state, reason)
        for number, elements, state, reason, name in _ROW.findall(listing)
        if (tag := tag_in(name))
        for element in (expand_elements(elements) if elements else [""])
    }


def _first_and_last(hosts: str) -> tuple[str, str]:
    """`a01` and `b9` for `a[01-04,07],b[8-9]`."""
    firsts = re.sub(r"\[(\d+).*?\]", r"\1", hosts.strip())
    lasts = re.sub(r"\[.*?(\d+)\]", r"\1", hosts.strip())
    return firsts.split(",")[0], lasts.split(",")[-1]


def _seconds(limit: str) -> int | None:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", limit)
    if not match:
        return None
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
