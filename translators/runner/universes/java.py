"""The java universe: `java VM-ARGUMENTS -classpath ... MAIN ARGUMENTS`."""

import posixpath
from dataclasses import replace

from translators.classad.jobad import UNIVERSES, input_named, split_list
from translators.classad.universes import image_of
from translators.classad.words import split_words
from translators.job import Input, Job, url_scheme
from translators.runner.universes.launch import Place, running


def is_wanted(job: Job) -> bool:
    return job.universe == "java" or job.ad.value("Remote_JobUniverse") == UNIVERSES["java"]


def rewrite(job: Job, place: Place) -> Job:
    jars = split_list(job.ad.text("JarFiles"))
    inputs = [*job.inputs]
    for source in (*([job.executable] if job.transfer_executable else []), *jars):
        if all(job.path(source) != job.path(item.source) for item in inputs):
            inputs.append(input_named(source, job.preserve_relative_paths))

    package, _, main = "".join(job.arguments[:1]).replace(".", "/").rpartition("/")
    found = [job.path(item.source) for item in inputs if posixpath.basename(item.name) == f"{main}.class"]
    # With no class file of that name, the executable was a jar.
    chosen = [item for jar in jars for item in inputs if job.path(item.source) == job.path(jar)]
    chosen += [item for item in inputs if not found and item.name.endswith(".jar")]
    beside_main = posixpath.normpath(posixpath.dirname(found[0])) if found and not url_scheme(found[0]) else ""
    if place.in_place:
        root = beside_main.removesuffix(f"/{package}") if package else beside_main
        classpath = [root or ".", *(job.path(item.source) for item in chosen)]
    else:
        classpath = [".", *(item.name for item in chosen)]
        placed = [_in_package(job, item, beside_main, package) for item in inputs] if beside_main else inputs
        job = replace(job, inputs=tuple(placed))

    options = split_words(job.ad.text("JavaVMArguments"))
    program = (not image_of(job.ad) and place.locate("java")) or "java"
    return running(job, program, "-classpath", ":".join(dict.fromkeys(classpath)), *options, *job.arguments)


def _in_package(job: Job, item: Input, beside_main: str, package: str) -> Input:
    """The JVM finds a class by its folder, so class files keep their places relative to the main one."""
    if not item.name.endswith(".class") or url_scheme(item.source):
        return item
    name = posixpath.normpath(posixpath.join(package, posixpath.relpath(job.path(item.source), beside_main)))
    return item if name.startswith(("../", "/")) else item._replace(name=name)
