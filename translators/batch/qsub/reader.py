"""A qsub script as jobs. They run in their own folder, with the script as their executable."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal, NamedTuple

from translators.ad import Ad, Value
from translators.batch import imported, launch, script_text
from translators.batch.arrays import Array, read_array
from translators.batch.qsub.asking import COMMANDS
from translators.batch.qsub.directives import Directive, directives_in, options_of
from translators.batch.qsub.syntax import Options, Syntax, count, is_sayable
from translators.classad import own_attributes
from translators.classad.jobad import NULL_FILE, ON_HOLD, describe
from translators.classad.words import join_environment
from translators.errors import InputError
from translators.job import Command, Description, FateKind, Job
from translators.reading import ANY_VALUE, ANY_VARIABLE, ReadContext

MEANS = {
    "N": "batch_name",
    "q": "batch_queue",
    "M": "notify_user",
    "m": "notification",
    "p": "priority",
    "o": "output",
    "e": "error",
    "j": "error",
    "h": "hold",
    "V": "getenv",
    "S": "executable",
}

_USUAL_SHELL = "/bin/bash"
_AS_NOTIFICATION = ("n", "a", "e", "abe")  # the mail events for which `notification` has a value


class Task(NamedTuple):
    """One job of the script."""

    name: str
    number: str  # of the job or its array
    array_index: int | None


class QsubReader(ABC):
    syntax: ClassVar[Syntax]
    means: ClassVar[Mapping[str, str]]  # option to submit command
    client_only: ClassVar[tuple[str, ...]]  # the options that have no effect on the job
    array_options: ClassVar[tuple[str, ...]]
    throttle_option: ClassVar[str]
    reads_whole_script: ClassVar[bool]  # directives count after the first command too
    appends: ClassVar[bool]  # to stream files that exist
    own_variables: ClassVar[str]  # a pattern for those that tell of a job
    only_there: ClassVar[str]  # a pattern for what a script finds under this system alone

    def __init__(self, text: str, context: ReadContext) -> None:
        self.context = context
        self._text = text
        lines, self._body = script_text.lines_of(text, context.file)
        end = len(lines) + 1 if self.reads_whole_script else self._body.line
        self._directives = directives_in(lines, end, self.syntax, context)
        self.options = options_of(self._directives)
        self.array: Array | None = None
        for directive in self._directives:
            try:
                if not directive.ignored:
                    self.check(directive.name, directive.value)
            except InputError as error:
                raise InputError(f"-{directive.name}: {error.cause}", context.file, directive.line) from None
        self._requests = self.syntax.requests(self.options)
        self.home = context.environ.get("HOME") or context.cwd

    @abstractmethod
    def folder(self) -> str:
        """Where the script starts."""

    @abstractmethod
    def streams(self, task: Task) -> dict[str, str]:
        """The paths of `Out` and `Err`, and of `In` if there is one."""

    @abstractmethod
    def variables(self, job: Job, task: Task) -> dict[str, str]:
        """Set everywhere. Under the system itself, they correct what it would say of the gateway's job."""

    @abstractmethod
    def stand_ins(self, job: Job, task: Task) -> dict[str, str]:
        """Set only where the system does not run the job."""

    def is_whole(self, name: str) -> bool:
        """Whether the Job's fields say all that an option of a request does."""
        return name in self.syntax.times

    def tasks_per_node(self) -> int:
        return 1

    def check(self, name: str, value: str | None) -> None:
        """Raises InputError for a value that qsub would refuse."""
        self.syntax.requests({name: value})
        if name in self.array_options:
            self.array = read_array(value or "", self.context.max_jobs)
        elif name == self.throttle_option:
            count(value, 0)
        elif name == "m" and not re.fullmatch("[abesnjf,]+", value or ""):
            raise InputError(f"`{value}` names no mail events; write b, e and a for begin, end and abort, or n")
        elif name == "p" and not re.fullmatch("[-+]?[0-9]{1,4}", value or ""):
            raise InputError(f"`{value}` is not a priority; write a whole number, such as -10")
        elif name == "S" and not re.search("(^|[:,])/", value or ""):
            raise InputError(f"`{value}` is not the path of a shell; write one such as /bin/bash")

    def named_file(self, path: str, base: str, usual_name: str) -> str:
        """A folder, or no path at all, stands for a file of the usual name in it."""
        path = re.sub(r"^[\w.-]*:", "", path)  # the host
        whole = posixpath.join(base, path)
        is_folder = whole.endswith("/") or (self.context.read_files and posixpath.isdir(whole))
        return posixpath.normpath(posixpath.join(whole, usual_name) if is_folder else whole)

    def read(self) -> Iterator[Description]:
        context, shell = self.context, self._shell()
        extra = {name: value for name, value in self.options.items() if self._is_extra(name)}
        may_be_plain = shell == "/bin/sh" and not self.array and all(map(self._is_request, extra))
        plain = launch.parse(self._body.text) if may_be_plain else None
        job = self._job({} if plain else extra)
        if plain:
            job = imported.as_program(job, plain, self._body, context.file)
        else:
            job = imported.as_script(job, self._text, self._first_line(shell), context)
            job.ad.merge({own_attributes.APPENDS: True} if self.appends else {})
        ad, commands = describe(job)
        if self.array and (throttle := int(self.options.get(self.throttle_option) or self.array.throttle)):
            ad["JobMaterializeLimit"] = throttle
        indexes: list[int | None] = [*self.array.indexes] if self.array else [None]
        for proc, index in enumerate(indexes):
            task = Task(job.name or posixpath.basename(context.file), context.cluster_text, index)
            files = {"In": NULL_FILE} | self.streams(task)
            own: dict[str, Value] = {name: _from(job.iwd, path) for name, path in files.items()}
            if plain:
                redirected = {"In": plain.stdin, "Out": plain.stdout, "Err": plain.stderr}
                own |= {name: path for name, path in redirected.items() if path}
            else:
                own["Environment"] = f"{ad['Environment']} {join_environment(self.variables(job, task))}".lstrip()
                own[own_attributes.LOCAL_ENVIRONMENT] = join_environment(self.stand_ins(job, task))
            yield Description(ad | own | {"ProcId": proc}, commands)

    def _job(self, extra: Options) -> Job:
        said = {self.means[name]: value or "" for name, value in self.options.items() if name in self.means}
        amounts = {field: request.amount for field, request in self._requests.items()}
        inherited, declared = self._exported()
        attributes: dict[str, Value] = {
            own_attributes.SCRIPT_SYSTEM: self.syntax.target,
            own_attributes.NO_REQUEUE: True,
        }
        return Job(
            cluster=self.context.cluster,
            name=said.get("batch_name", ""),
            executable="",
            environment=inherited | declared,
            inherited=frozenset(inherited.keys() - declared.keys()),
            iwd=self.folder(),
            shared_filesystem=True,
            cpus=amounts.get("cpus") or 1,
            memory=amounts.get("memory") or None,
            gpus=amounts.get("gpus", 0),
            nodes=amounts.get("nodes") or 1,
            tasks_per_node=tasks if (tasks := self.tasks_per_node()) > 1 else None,
            wall_time=amounts.get("wall_time") or None,
            cpu_time=amounts.get("cpu_time") or None,
            queue=said.get("batch_queue", ""),
            project=said.get("batch_project", ""),
            priority=int(said.get("priority") or 0),
            notification=_notification(said.get("notification", "n")),
            notify_user=said.get("notify_user", ""),
            extra_sbatch=self.syntax.join(extra),
            ad=Ad(attributes | (ON_HOLD if "h" in self.options else {})),
            commands=tuple(line for directive in self._directives for line in self._commands(directive)),
        )

    def _commands(self, directive: Directive) -> list[Command]:
        """An option that only this system can honour means `-NAME`. One that is partly so is listed twice."""
        name, value, line, ignored = directive
        is_flag = name in self.syntax.flags
        command = Command(f"-{name}", value or "yes" * is_flag, self.context.file, line)
        if ignored:
            return [command._replace(fate=FateKind.DROPPED, reason=ignored)]
        if name in self.client_only:
            return [command._replace(fate=FateKind.EXACT, reason="it has no effect on the job")]
        if name == "r" and (value or "").lower().startswith("n"):
            return [command._replace(fate=FateKind.EXACT, reason="the job is not run again")]
        if name in self.array_options:
            tasks = command._replace(fate=FateKind.EMULATED, reason="each index is a job, with its variables set")
            return [tasks._replace(means=("max_materialize",)) if "%" in command.value else tasks]
        if name == self.throttle_option:
            return [command._replace(means=("max_materialize",))]
        if name.startswith("v "):
            return [command._replace(means=("getenv" if value is None else "environment",))]
        if not is_sayable(f"{name}{value}") and name not in self.means:
            reason = "a quote, a backslash or # in its value can't be passed on; remove it"
            return [command._replace(fate=FateKind.DROPPED, reason=reason)]
        requests = tuple(COMMANDS[field] for field, request in self._requests.items() if name == request.options[0])
        means = requests or ((self.means[name],) if name in self.means else ())
        only_there = [command._replace(means=(f"-{name}",))] * (not means or self.says_more(name))
        return [command._replace(means=means)] * bool(means) + only_there

    def says_more(self, name: str) -> bool:
        """Whether an option asks for something that no other target can give, besides what the Job's fields say."""
        return name == "m" and _events(self.options[name] or "") not in _AS_NOTIFICATION

    def _is_request(self, name: str) -> bool:
        return any(name == request.options[0] for request in self._requests.values()) and not self.says_more(name)

    def _is_extra(self, name: str) -> bool:
        """Whether it goes in `batch_extra_submit_args`, and so reaches its own system as written."""
        (first, *_) = commands = self._commands(Directive(name, self.options[name], 0))
        if first.fate or self.is_whole(name):
            return False
        return self._is_request(name) or any(command.means == (f"-{name}",) for command in commands)

    def _shell(self) -> str:
        """A `#!` line that names the shell of -S counts, with its options."""
        named = re.search(r"/[^,@]*", self.options.get("S") or "")
        first = imported.interpreter_in(self._text)
        if named and posixpath.basename(named[0]) not in map(posixpath.basename, first.split()):
            return named[0]
        return first or _USUAL_SHELL

    def _first_line(self, shell: str) -> Command:
        command = Command("#!", shell, self.context.file, 1)
        if found := re.search(rf"^[^#\n]*?({self.only_there})", self._body.text, re.MULTILINE):
            reason = f"the script uses {found[1]}, which only {self.syntax.system} has"
            return command._replace(fate=FateKind.EXACT, reason=reason)
        return command

    def _exported(self) -> tuple[dict[str, str], dict[str, str]]:
        """The variables that -V and -v take from the submitter, and those that -v sets."""
        context, environ = self.context, self.context.environ
        listed = {name[2:]: value for name, value in self.options.items() if name.startswith("v ")}
        named = [name for name, value in listed.items() if value is None]
        if not context.read_variables and (named or "V" in self.options):
            context.warn_at(None, f"{context.lacking('the values')}; stand-ins take their place")
            environ = dict.fromkeys((*named, *[ANY_VARIABLE] * ("V" in self.options)), ANY_VALUE)
        for name in (name for name in named if name not in environ):
            context.warn_at(
                None, f"-v: {context.lacking(name)}, so the job does not get it; set it, or write {name}=VALUE"
            )
        others = {
            name: value
            for name, value in environ.items()
            if "V" in self.options and name not in listed and not re.fullmatch(self.own_variables, name)
        }
        inherited = imported.without_credentials(others, f"{self.syntax.prefix} -v {{}}".format, context)
        inherited |= {name: environ[name] for name in named if name in environ}
        return inherited, {name: value for name, value in listed.items() if value is not None}


def _events(letters: str) -> str:
    return "".join(sorted(set(letters) - {","}))


def _notification(events: str) -> Literal["never", "always", "complete", "error"]:
    return "never" if "n" in events else "always" if "b" in events else "complete" if "e" in events else "error"


def _from(folder: str, path: str) -> str:
    return path.removeprefix(folder.rstrip("/") + "/") if folder != "/" else path
