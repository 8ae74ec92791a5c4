"""Which jobs can share a pack, and the one site job that carries them. pack.sh runs them on the node."""

import functools
import posixpath
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from translators import runner
from translators.ad import Ad
from translators.classad import known, own_attributes, systems
from translators.classad.jobad import describe, execute_limit, is_script
from translators.classad.likeness import reachable
from translators.classad.universes import image_of, is_interactive
from translators.job import Command, FateKind, Job
from translators.runner import checkpoints, credentials, parallel, sharing, urls
from translators.translation import Document, Order, StagedFile, Translation

ARCHIVE = "members.tar"
STOP = "stop"
STOP_ATTRIBUTE = "GridgateStopped"
JOURNAL = "whole-journal"  # where the carrier's stdout lands
# What `why_alone` reads, of all that may differ between the jobs of one queue statement.
READS = (
    "Cmd",
    "In",
    "TransferInput",
    "TransferOutputRemaps",
    "OutputDestination",
    "StreamOut",
    "StreamErr",
    "MaxHosts",
)

# The commands that the runner or the gateway sees to for each member. The site is told of all others.
_OF_A_MEMBER = re.compile(
    "executable|shell|arguments|environment|getenv|input|output|error|initialdir|remote_initialdir|queue|priority|hold"
    "|batch_(name|id|runtime)|description|request_(memory|disk)|retry_.*|max_(retries|idle|materialize)|noop_.*"
    "|(periodic|on_exit|cron|deferral|allowed|transfer|stream|java|jar|log|submit_event|dagman|container|docker)(_.*)?"
    "|should_transfer_files|when_to_transfer_output|output_destination|preserve_relative_paths|success_exit_code"
    "|leave_in_queue|skip_filechecks|universe|grid_resource|max_transfer_.*|image_size|job_max_vacate_time"
    r"|\+(dag.*|jobsubmitmethod)"
)
_BY_PACK = {
    "queue": "its jobs go in packs, unless they are so few that each can have a job at the site",
    "batch_runtime": "its pack stops the job when it has run for so long",
    "request_memory": "its pack asks for enough, and stops the job if it uses more",
}
_ULIMITS = ("core_size", "stack_size")  # a pool sets the hard limits by these, and no member could raise them
_SIZES = ("requestcpus", "requestmemory", "requestdisk", "batchruntime")


class Shape(NamedTuple):
    """What a pack asks of its site."""

    lanes: int  # members that run at once
    seconds: int  # after which it starts no more
    memory: int | None
    disk: int | None
    wall_time: int | None


class Contents(NamedTuple):
    documents: list[Document]  # for ARCHIVE
    specs: list[Document]  # each member's, which are among those
    files: tuple[StagedFile, ...]  # the members' inputs, each once


def is_wanted(settings: Mapping[str, Any], ad: Ad) -> bool:
    return bool(settings.get("pack") or ad.value(own_attributes.PACKED))


def why_alone(job: Job, site_schemes: frozenset[str], is_pool: bool) -> str:
    """Why a job can't be packed; empty if it can. A pool starts containers itself."""
    fetched = (url for url in urls.sources_of(job) if urls.is_left_to_site(job, url, site_schemes))
    reasons = {
        "it has several nodes or tasks": parallel.has_several_tasks(job),
        "a batch script counts on an allocation of its own": is_script(job),
        "it makes checkpoints": checkpoints.rules_of(job),
        "it is interactive": is_interactive(job.ad),
        "the pool starts its container": is_pool and image_of(job.ad),
        "a pack can't start on Windows": is_pool and systems.requires_windows(job),
        "the pool passes it on": is_pool and job.ad.has_any(("remote_jobuniverse", "remote_gridresource")),
        "the site moves its URLs": site_schemes and (runner.sent_by_site(job, site_schemes) or any(fetched)),
        "its output is streamed": any(not sharing.is_live(job, stream) for stream in sharing.streamed(job)),
        "the site sends its mail": job.notification != "never",
        "the site limits its CPU time": job.cpu_time,
    }
    return job.ad.text(own_attributes.ALONE) or next((reason for reason, holds in reasons.items() if holds), "")


def likeness(job: Job, is_pool: bool) -> Hashable:
    """Equal for jobs that ask the same of a site, but for sizes within a factor of two."""
    sizes = tuple((amount or 0).bit_length() for amount in (job.memory, job.disk, time_limit(job)))
    fields = job.priority, job.cpus, job.gpus, job.queue, job.project, job.requirements, job.runtime_environments
    return *fields, job.extra_xrsl, job.extra_sbatch, sizes, repr(_told_to_site(job, is_pool)[1])


def as_member(job: Job, alone: Translation) -> Translation:
    """The fates that the job would have had alone, but for what its pack does in the site's place."""
    fates = list(alone.fates)
    for index, (command, fate) in enumerate(zip(job.commands, alone.fates, strict=False)):
        if fate.kind is not FateKind.DROPPED and (reason := next(filter(None, map(_BY_PACK.get, command.means)), "")):
            kind = fate.kind if "queue" in command.means else FateKind.EMULATED
            fates[index] = fate._replace(kind=kind, result="", reason=reason)
    return replace(alone, fates=tuple(fates))


def time_limit(job: Job) -> int | None:
    return min(filter(None, (job.wall_time, execute_limit(job.ad))), default=None)


def carrier(member: Job, shape: Shape, count: int, folder: str, is_pool: bool) -> Job:
    """The job that the site sees."""
    commands, told = _told_to_site(member, is_pool)
    ad = Ad(pair for pair in member.ad.pairs() if pair[0].lower() in told) | {own_attributes.CARRIES: count}
    start = f"tar -xf {ARCHIVE} && rm {ARCHIVE} && exec /bin/sh pack.sh {shape.lanes} {member.cpus} {shape.seconds}"
    same = ("grid_resource", "priority", "gpus", "requirements", "queue", "project", "runtime_environments")
    job = replace(
        bare_carrier(folder),
        **{name: getattr(member, name) for name in (*same, "extra_xrsl", "extra_sbatch")},
        arguments=("-c", start),
        cpus=shape.lanes * member.cpus,
        memory=shape.memory,
        disk=shape.disk,
        wall_time=shape.wall_time,
        ad=ad,
        commands=commands,
    )
    return replace(job, ad=describe(job).ad)


def bare_carrier(folder: str) -> Job:
    """As much of it as a backend needs once it is sent."""
    return Job(
        cluster=0,
        name="pack",
        universe="grid",
        executable="/bin/sh",
        transfer_executable=False,
        iwd=folder,
        stdout=JOURNAL,
        stderr="stderr",
        outputs=("finished",),
        ad=Ad({own_attributes.CARRIES: 0}),
    )


def is_carrier(job: Job) -> bool:
    return own_attributes.CARRIES in job.ad


def sandbox_of(token: str) -> str:
    return f"jobs/{token}"


def private_path(job: Job, name: str) -> str:
    """Where the pack has one of a member's credentials. Members that name the same files share it."""
    return f"{_private_folder(job)}/{name}"


def contents(orders: Sequence[Order]) -> Contents:
    folders, files = _inputs(orders)
    specs, lines = [], []
    for order, own in zip(orders, folders, strict=True):
        job = order.job
        directory = sharing.directory_of(job) if job.shared_filesystem else ""
        spec = runner.documents(order, pack=False, directory=directory, keeps_modes=True)[-1]
        specs.append(spec._replace(name=f"{sandbox_of(order.token)}/{spec.name}"))
        limits = f"{job.memory or 0} {time_limit(job) or 0} {runner.grace_of(job)}"
        lines.append(" ".join([order.token, limits, *(f"{folder}/." for folder in own)]) + "\n")
    scripts = [runner.script(name)._replace(name=posixpath.basename(name)) for name in (runner.SCRIPT, "pack.sh")]
    return Contents([*scripts, Document("members", "".join(lines)), *specs], specs, files)


def _inputs(orders: Sequence[Order]) -> tuple[list[list[str]], tuple[StagedFile, ...]]:
    """The folders that each member copies, and all files. Inputs that the same members use share a folder."""
    lists: dict[tuple[StagedFile, ...], list[int]] = {}
    for position, order in enumerate(orders):
        lists.setdefault(order.manifest.files, []).append(position)
    users: dict[tuple[StagedFile, str], list[int]] = {}
    for number, (listed, positions) in enumerate(lists.items()):
        job = orders[positions[0]].job
        private = credentials.files_of(job)
        for file in listed:
            users.setdefault((file, _private_folder(job) if file.name in private else ""), []).append(number)
    members, numbered = list(lists.values()), dict[tuple[int, ...], str]()
    folders: list[dict[str, None]] = [{} for _ in members]
    placed: dict[str, StagedFile] = {}
    for (file, folder), numbers in users.items():
        if not folder and len(numbers) == len(members[numbers[0]]) == 1:
            folder = sandbox_of(orders[members[numbers[0]][0]].token)
        else:
            folder = folder or numbered.setdefault(tuple(numbers), f"inputs/{len(numbered)}")
            for number in numbers:
                folders[number][folder] = None
        _place(placed, file._replace(name=f"{folder}/{file.name}"))
    by_member = {position: list(own) for own, positions in zip(folders, members, strict=True) for position in positions}
    return [by_member[position] for position in range(len(orders))], tuple(placed.values())


def _place(placed: dict[str, StagedFile], file: StagedFile) -> None:
    if (parent := posixpath.dirname(file.name)) and parent not in placed:
        _place(placed, StagedFile(parent, "/", mode=0o700, is_folder=True))
    placed[file.name] = file


def _private_folder(job: Job) -> str:
    return f"private/{Document('', repr(credentials.files_of(job))).sha256[:16]}"


def _told_to_site(job: Job, is_pool: bool) -> tuple[tuple[Command, ...], dict[str, Any]]:
    commands, names = _site_commands(job.commands, is_pool)
    return commands, {name: value for name, value in reachable(job.ad, names).items() if name not in _SIZES}


@functools.lru_cache(256)
def _site_commands(commands: tuple[Command, ...], is_pool: bool) -> tuple[tuple[Command, ...], tuple[str, ...]]:
    """Only a pool is told of a job's own attributes and ulimits."""

    def meanings(command: Command) -> Iterable[str]:
        told = (each for each in command.means if not _OF_A_MEMBER.fullmatch(each))
        return (each for each in told if is_pool or not (each[0] == "+" or each in _ULIMITS))

    chosen = tuple(command for command in commands if any(meanings(command)))
    entries = {meaning: known.lookup(meaning) for command in chosen for meaning in meanings(command)}
    names = {entry.attribute if entry else meaning.lstrip("+") for meaning, entry in entries.items()}
    return chosen, tuple(sorted(names - {""}))
