"""The languages that jobs are written in. A writer is loaded when it is first used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from translators.classad.jobad import BATCH_SYSTEMS
from translators.errors import InputError
from translators.job import CLUSTER, Job
from translators.runner import universes
from translators.translation import Order, Translation

LABELS = {"xrsl": "xRSL", "adl": "ADL", **BATCH_SYSTEMS, "condor": "Remote pool", "submit": "Submit file"}
TARGETS = tuple(LABELS)
# Those that a job is audited for when it names none. More would not fit a terminal, and could fail a `--strict`.
SIDE_BY_SIDE = ("xrsl", "adl", "slurm", "condor", "submit")
LOCAL = "local"  # the built-in pool, which has fates but no standalone text


def write(target: str, orders: Sequence[Order], settings: Mapping[str, Any] = {}) -> list[Translation]:
    """One Translation for each order. `settings` is a site's table from the config file."""
    if target not in (*TARGETS, LOCAL):
        raise InputError(f"`{target}` is not a target; use one of {', '.join(TARGETS)}")
    orders = [universes.plain_order(order._replace(job=_before_rewrite(target, order.job)), target) for order in orders]
    runs = groupby(orders, lambda order: (_language(target, order.job), order.managed))
    return [written for (language, managed), run in runs for written in _write(language, managed, list(run), settings)]


def with_cluster_macro(written: Translation, warn: Callable[[str], None]) -> Translation:
    """A job that was read with `keeps_cluster`, with its language's word for the job's id, or else with 1."""
    word = "$(Cluster)" if written.target in ("submit", "condor") else "1"
    if word == "1" and any(CLUSTER in document.text for document in written.documents):
        warn(f"{LABELS[written.target]} has no word for the job's id in some places, so there it is 1 in every run")
    documents = tuple(each._replace(text=each.text.replace(CLUSTER, word)) for each in written.documents)
    fates = tuple(
        fate._replace(result=fate.result.replace(CLUSTER, word), reason=fate.reason.replace(CLUSTER, word))
        for fate in written.fates
    )
    return replace(written, documents=documents, fates=fates)


def joined(translations: Sequence[Translation]) -> str | None:
    """Several standalone jobs as one file, or None if their language has no such file. Raises InputError."""
    languages = {translation.target for translation in translations}
    texts = [translation.documents[0].text for translation in translations]
    if languages == {"xrsl"}:
        return "+" + "".join(f"({text.strip()})\n" for text in texts)
    if languages != {"submit"}:
        return None
    # Unsetting a command won't do: in HTCondor, every job of a file inherits from the first.
    commands = ({line.partition(" ")[0].lower() for line in text.split("\n")} for text in texts)
    if carried := next((before - after for before, after in pairwise(commands) if before - after), None):
        raise InputError(f"in one submit file, a job would inherit `{min(carried)}` from the job before it")
    return "\n".join(texts)


def with_extras(target: str, job: Job) -> Job:
    """The job as its backend gets it. For an ARC CE, `arc_rsl` is merged into its fields and it shares no files."""
    return _with_arc_rsl(job) if site_target(target) == "xrsl" else job


def as_vanilla(target: str, job: Job, locate: Callable[[str], str] = str) -> Job:
    """The vanilla job that the gateway sends in place of a java, container or interactive one."""
    return universes.plain(_before_rewrite(target, job), target, locate=locate)


def site_target(target: str) -> str:
    """The target of the sites that take this language. An ARC CE takes ADL as well as xRSL."""
    return "xrsl" if target == "adl" else target


def _before_rewrite(target: str, job: Job) -> Job:
    """`arc_rsl` may set the program or its files, which a universe's rewrite must see."""
    return _with_arc_rsl(job) if site_target(target) == "xrsl" and universes.needs_rewrite(job, target) else job


def _with_arc_rsl(job: Job) -> Job:
    from translators.arc.merge import with_arc_rsl

    return with_arc_rsl(job)


def _language(target: str, job: Job) -> str:
    if target != "xrsl":
        return target
    from translators.arc.adl import needs_adl

    return "adl" if needs_adl(job) else target


def _write(language: str, managed: bool, orders: Sequence[Order], settings: Mapping[str, Any]) -> list[Translation]:
    match language:
        case "xrsl" | "adl":
            from translators.arc import adl
            from translators.arc import writer as xrsl
            from translators.arc.facts import ArcFacts

            return (adl.write if language == "adl" else xrsl.write)(orders, ArcFacts.from_settings(settings))
        case "slurm":
            from translators.batch.slurm.facts import SlurmFacts

            if managed:
                from translators.batch.slurm import managed as through_runner

                return through_runner.write(orders, SlurmFacts.from_settings(settings))
            from translators.batch.slurm import writer as standalone

            return standalone.write(orders, SlurmFacts.from_settings(settings))
        case "sge":
            from translators.batch.sge.writer import SgeWriter

            return SgeWriter(settings).translate(orders)
        case "pbs":
            from translators.batch.pbs.writer import PbsWriter

            return PbsWriter(settings).translate(orders)
        case "condor":
            from translators.htcondor import pool
            from translators.htcondor.facts import PoolFacts

            return pool.write(orders, PoolFacts())
        case "submit":
            from translators.htcondor import writer

            return writer.write(orders)
    from translators import local

    return local.write(orders)
