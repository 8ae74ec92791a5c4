"""Java, containers, a virtual display and interactive sessions, each as a rewrite of the job into a vanilla one.

The rewrite comes before staging and writing, so writers and backends see only vanilla jobs.
"""

import errno
import posixpath
from collections.abc import Callable
from dataclasses import replace

from translators.ad import Ad
from translators.classad import own_attributes
from translators.classad.jobad import BATCH_SYSTEMS
from translators.classad.universes import LOCAL_UNIVERSES, image_of, is_interactive, rewrites
from translators.job import FateKind, Job
from translators.reasons import Cause, Reason
from translators.runner.universes import containers, java
from translators.runner.universes.launch import Place, wrapped
from translators.translation import Order

_ONLY_OURS = "HTCondor starts no display; call xvfb-run in the job's script, or send the job with `gridgate submit`"
_NOT_PLAIN = ("java", "docker", "container")


def plain(job: Job, target: str, *, managed: bool = True, locate: Callable[[str], str] = str) -> Job:
    """The job that does the same at this target. Rewriting twice changes nothing.

    `locate` gives the path of a tool, such as java, where that is known beforehand; empty for one that is absent.
    """
    if not needs_rewrite(job, target):
        return job
    wanted = _wanted(job, target)
    if target == "condor" and not managed:
        return _without_display(job)
    in_place = job.shared_filesystem or (target in BATCH_SYSTEMS and not managed)
    place = Place(managed, in_place or (target == "local" and job.universe in LOCAL_UNIVERSES), locate)
    for name in wanted:
        job = _STEPS[name](job, place)
    ad = job.ad | {own_attributes.REWRITES: wanted}
    if "java" in wanted:
        ad.pop("Remote_JobUniverse", None)
    return replace(job, universe="vanilla" if job.universe in _NOT_PLAIN else job.universe, ad=ad)


def needs_rewrite(job: Job, target: str) -> bool:
    return target != "submit" and own_attributes.REWRITES not in job.ad and bool(_wanted(job, target))


def plain_order(order: Order, target: str) -> Order:
    """For an order whose manifest was made before the rewrite, which may move class files into folders."""
    job = plain(order.job, target, managed=order.managed)
    if job is order.job:
        return order
    moved = {old.name: new.name for old, new in zip(order.job.inputs, job.inputs, strict=False)}
    files = tuple(file._replace(name=moved.get(file.name, file.name)) for file in order.manifest.files)
    return Order(job, order.manifest._replace(files=files), order.token)


def why_not_started(job: Job, number: int) -> Reason | None:
    """For a rewritten job whose record gives this errno: the cause and the cure. None where the usual ones hold."""
    applied = rewrites(job)
    if "display" in applied and number == errno.ENODEV:
        text = "virtual_display needs Xvfb, which the node lacks or can't start; install it, or choose another site"
        return Reason(Cause.NODE_SETUP, text)
    if "container" in applied and number == errno.ENOPKG:
        return Reason(Cause.NODE_SETUP, containers.no_runtime(job, "the node"))
    if "container" in applied and number == errno.ENOMEDIUM:
        text = f"the node can't start the image {image_of(job.ad)}; check its name, and the job's stderr"
        return Reason(Cause.BAD_IMAGE, text)
    if "java" in applied and number == errno.ENOENT:
        text = "the node has no JVM: java is not on the job's PATH; set PATH in `environment`, or choose another site"
        return Reason(Cause.NODE_SETUP, text)
    if applied and number in (errno.ENOENT, errno.EACCES):
        text = f"can't execute {posixpath.basename(job.ad.text('Cmd'))} on the node; check `executable`"
        return Reason(Cause.OTHER, text)
    return None


def _wanted(job: Job, target: str) -> tuple[str, ...]:
    """From the innermost to the outermost. A remote pool starts images itself."""
    if is_interactive(job.ad):
        asked = {"session": True}
    else:
        asked = {"java": java.is_wanted(job), "container": target != "condor" and bool(image_of(job.ad))}
    asked["display"] = job.ad.value(own_attributes.VIRTUAL_DISPLAY) is True
    return tuple(name for name in asked if asked[name])


def _with_display(job: Job, place: Place) -> Job:
    if not place.managed:
        return wrapped(job, place, "xvfb-run", "-a")
    return wrapped(job, place, *place.script("display"), place.locate("Xvfb") or "Xvfb")


def _without_display(job: Job) -> Job:
    commands = tuple(
        command._replace(fate=FateKind.DROPPED, reason=_ONLY_OURS) if "virtual_display" in command.means else command
        for command in job.commands
    )
    ad = Ad(job.ad)
    return replace(job, ad=ad, commands=commands) if ad.pop(own_attributes.VIRTUAL_DISPLAY, None) else job


def _as_session(job: Job, place: Place) -> Job:
    """The executable is sent but not started, and the files of a real run's streams are left alone."""
    return replace(wrapped(job, place, *place.script("session")), stdout="", stderr="")


_STEPS = {"java": java.rewrite, "container": containers.rewrite, "display": _with_display, "session": _as_session}
