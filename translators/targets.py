"""The languages that jobs are written in. A writer is loaded when it is first used."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from translators import universes
from translators.errors import InputError
from translators.job import Job
from translators.translation import Order, Translation

TARGETS = ("xrsl", "adl", "slurm", "condor", "submit")
LOCAL = "local"  # the built-in pool, which has fates but no standalone text

_BY_KIND = {"arc": "xrsl", "nordugrid": "xrsl", "slurm": "slurm", "slurmrest": "slurm", "condor": "condor"}


def write(target: str, orders: Sequence[Order], settings: Mapping[str, Any] = {}) -> list[Translation]:
    """One Translation for each order. `settings` is a site's table from the config file."""
    if target not in (*TARGETS, LOCAL):
        raise InputError(f"`{target}` is not a target; use one of {', '.join(TARGETS)}")
    orders = [universes.plain_order(order, target) for order in orders]
    runs = groupby(orders, lambda order: (_language(target, order.job), order.managed))
    return [written for (language, managed), run in runs for written in _write(language, managed, list(run), settings)]


def own_target(job: Job) -> str:
    """Empty for a local job, and for a `grid_resource` that names no language by itself."""
    return target_for(job.grid_resource)


def target_for(resource: str) -> str:
    kind, system = [*resource.lower().split(), "", ""][:2]
    return "slurm" if (kind, system) == ("batch", "slurm") else _BY_KIND.get(kind, "")


def target_at(resource: str) -> str:
    """As `target_for`, for a site's resource, which may be the built-in pool."""
    return LOCAL if resource == LOCAL else target_for(resource)


def _language(target: str, job: Job) -> str:
    if target != "xrsl":
        return target
    from translators.adl import needs_adl

    return "adl" if needs_adl(job) else target


def _write(language: str, managed: bool, orders: Sequence[Order], settings: Mapping[str, Any]) -> list[Translation]:
    match language:
        case "xrsl" | "adl":
            from translators import adl
            from translators.xrsl import writer as xrsl
            from translators.xrsl.facts import ArcFacts

            return (adl.write if language == "adl" else xrsl.write)(orders, ArcFacts.from_settings(settings))
        case "slurm":
            from translators.slurm.facts import SlurmFacts

            if managed:
                from translators.slurm import managed as through_runner

                return through_runner.write(orders, SlurmFacts.from_settings(settings))
            from translators.slurm import writer as standalone

            return standalone.write(orders, SlurmFacts.from_settings(settings))
        case "condor":
            from translators import condor

            return condor.write(orders, condor.PoolFacts())
        case "submit":
            from translators import submit_writer

            return submit_writer.write(orders)
    from translators import local

    return local.write(orders)
