"""What the config says that a site's nodes have. Matching and translation both judge a job's needs by it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from translators.ad import Ad, Expr, Value
from translators.classad import classads
from translators.classad.likeness import reachable
from translators.errors import InputError
from translators.job import Command, Description, FateKind

GPU_COMMANDS = {
    "gpus_minimum_capability": ("GPUsMinCapability", "TARGET.GPUs_Capability >="),
    "gpus_maximum_capability": ("GPUsMaxCapability", "TARGET.GPUs_Capability <="),
    "gpus_minimum_memory": ("GPUsMinMemory", "TARGET.GPUs_GlobalMemoryMb >="),
    "gpus_minimum_runtime": ("GPUsMinRuntime", "TARGET.GPUs_MaxSupportedVersion >="),
    "require_gpus": ("RequireGPUs", ""),
}

_GPU_PROPERTY = re.compile(
    r'"(?:[^"\\]|\\.)*"|(?<![\w.])(?:TARGET\.)?(Capability|GlobalMemoryMb|DeviceName|DriverVersion|MaxSupportedVersion'
    r"|NvidiaDriver|ECCEnabled|ComputeUnits|CoresPerCU|ClockMhz)\b",
    re.IGNORECASE,
)
_WORDS = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w.])(?:(MY|TARGET)\.)?([A-Za-z_]\w*+)(?!\s*\()', re.IGNORECASE)
_NO_NAMES = ("true", "false", "undefined", "error", "is", "isnt", "currenttime")
_SET_BY_A_RUN = ("lastremotehost", "memoryusage", "diskusage", "numjobstarts")
_SAME = (("HasSingularity", "HAS_SINGULARITY"),)
_FEATURES_EXAMPLE = "{ a100 = { GPUs_Capability = 8.0 }, avx2 = { HasAVX2 = true } }"


class Verdict(NamedTuple):
    """Of one clause. With no field set, the nodes are declared not to meet it."""

    everywhere: bool = False
    features: tuple[str, ...] = ()  # the nodes with any of these meet it
    untold: tuple[str, ...] = ()  # the attributes that it reads and that nothing declares

    @property
    def cure(self) -> str:
        if self.untold:
            return f"if the nodes meet it, declare {' and '.join(self.untold)} in the site's `attributes`"
        return "no node meets it, by what the config declares of the site"


@dataclass(frozen=True)
class Declared:
    attributes: Ad = field(default_factory=Ad)  # of every node
    features: Mapping[str, Ad] = field(default_factory=dict)  # of the nodes that the site marks with that name

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        features: dict[str, Ad] = {}
        for key, value in settings.get("features", {}).items():
            feature, attributes = (key, value) if isinstance(value, dict) else (value, _of_short_form(key))
            values = (each for value in attributes.values() for each in (value if type(value) is list else [value]))
            if not (feature and isinstance(feature, str) and all(isinstance(x, str | int | float) for x in values)):
                raise InputError(f"the site setting `features` must name Slurm features, as in {_FEATURES_EXAMPLE}")
            listed = {name: tuple(value) if type(value) is list else value for name, value in attributes.items()}
            features[feature] = features.get(feature, Ad()) | _with_other_names(listed)
        return cls(_with_other_names(settings.get("attributes", {})), features)

    def of_node(self, features: Iterable[Value]) -> Ad:
        """A flag that only other nodes have is false."""
        flags = {name: False for ad in self.features.values() for name, value in ad.pairs() if value is True}
        node = Ad(flags) | self.attributes
        for feature in features:
            node.merge(self.features.get(str(feature), {}))
        return node

    def judge(self, clause: str, job: Ad) -> Verdict:
        """A name that is not declared may have any value, so a clause that reads one is met by nothing."""
        names = machine_names(clause, job)

        def meets(node: Ad) -> bool:
            is_told = all(name in node for name in names)
            return is_told and classads.is_true(classads.evaluate(Expr(clause), job, node))

        features = tuple(name for name, own in self.features.items() if meets(self.attributes | own))
        if names and meets(self.attributes) and len(features) == len(self.features):
            return Verdict(everywhere=True)
        features = tuple(name for name in features if any(each in self.features[name] for each in names))
        told = (self.attributes, *self.features.values())
        return Verdict(False, features, tuple(name for name in names if not any(name in ad for ad in told)))


def machine_names(clause: str, job: Ad) -> list[str]:
    """The attributes of a machine that a clause reads, also through the job's own."""
    own = reachable(job, classads.references(Expr(clause))).values()
    text = " ".join((clause, *(value.text for value in own if isinstance(value, Expr))))
    found = {
        name.lower(): name
        for scope, name in _WORDS.findall(text)
        if name
        and (scope.lower() == "target" or not (scope or name in job or name.lower() in _NO_NAMES + _SET_BY_A_RUN))
    }
    return list(found.values())


def gpu_clauses(job: Ad) -> Iterator[tuple[str, str]]:
    """Each command on the kind of GPU, with the same as a clause of `requirements`."""
    for command, (attribute, start) in GPU_COMMANDS.items() if job.value("RequestGPUs") else ():
        if (value := job.value(attribute)) is None:
            continue
        text = classads.unparse(value)
        if start:
            yield command, f"{start} {f'({text})' if isinstance(value, Expr) else text}"
        else:
            text = _GPU_PROPERTY.sub(lambda word: f"TARGET.GPUs_{word[1]}" if word[1] else word[0], text)
            yield from ((command, clause) for clause in classads.clauses(text))


def without_met(job: Description, declared: Declared, site: str, *, requirements: bool = True) -> Description:
    """A site need not be told what all its nodes are declared to meet."""
    ad, commands = job
    if not declared.attributes:
        return job
    needs = list(gpu_clauses(ad))
    if requirements and type(own := ad.value("Requirements")) is Expr:
        needs += [("requirements", clause) for clause in classads.clauses(own.text) if clause != "true"]
    left = [need for need in needs if not declared.judge(need[1], ad).everywhere]
    if len(left) == len(needs):
        return job
    met = {command for command, _ in needs} - {command for command, _ in left}
    ad = ad | {GPU_COMMANDS[command][0]: None for command in met - {"requirements"}}
    if requirements:
        ad["Requirements"] = all_of([clause for command, clause in left if command == "requirements"])
    return Description(ad, emulated(commands, met, f"the `attributes` of {site} in the config meet it"))


def all_of(clauses: list[str]) -> Value:
    """Requirements made of these clauses. None if there are none."""
    return Expr(" && ".join(f"({clause})" for clause in clauses)) if clauses else None


def emulated(commands: tuple[Command, ...], meanings: set[str], reason: str) -> tuple[Command, ...]:
    def marked(command: Command) -> Command:
        reasons = "; ".join(filter(None, (command.reason, reason)))
        return command._replace(fate=FateKind.EMULATED, reason=reasons, means=())

    return tuple(marked(command) if meanings & set(command.means) else command for command in commands)


def usual_name(attribute: str) -> str:
    """The one of its names under which to declare it."""
    same = next((names[0] for names in _SAME if attribute.lower() in map(str.lower, names)), attribute)
    return re.sub(r"(?i)^CUDA(?=[A-Za-z]+$)", "GPUs_", same)


def _of_short_form(key: str) -> dict[str, Value]:
    """`HasAVX2 = "avx2"` and `"Arch=aarch64" = "arm"` put the attribute first."""
    name, equals, value = key.partition("=")
    return {name: (int(value) if value.isdecimal() else value) if equals else True}


def _with_other_names(attributes: Mapping[str, Value]) -> Ad:
    """Pools have had several names for one fact, and job files use them all."""
    ad, others = Ad(attributes), Ad()
    for name, value in ad.pairs():
        if gpu := re.fullmatch(r"(?:GPUs_|CUDA)([A-Za-z]+)", name, re.IGNORECASE):
            others |= {f"GPUs_{gpu[1]}": value, f"CUDA{gpu[1]}": value}
    for names in _SAME:
        others |= {other: ad[name] for name in names if name in ad for other in names}
    if system := re.fullmatch(r"([A-Za-z]+)(\d{1,3})", ad.text("OpSysAndVer")):
        others |= {"OpSysName": system[1], "OpSysShortName": system[1], "OpSysMajorVer": int(system[2])}
    return others | ad
