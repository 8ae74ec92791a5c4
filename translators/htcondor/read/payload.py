"""What a job runs, in which universe, and the files that travel with it."""

import posixpath

from translators.classad import own_attributes
from translators.classad.jobad import NULL_FILE, UNIVERSES, split_list
from translators.classad.universes import PVM
from translators.classad.words import join_words
from translators.errors import InputError
from translators.htcondor.read import values
from translators.htcondor.read.settings import Attributes, Settings, full_path
from translators.job import NODE, FateKind

_NUMBERS = UNIVERSES | {"docker": 5, "container": 5, "standard": 5, "mpi": 11, "globus": 9, "pvm": PVM}
_NAMES = {str(number): name for name, number in UNIVERSES.items()} | {"1": "standard", "8": "mpi"}
_OLD_TRANSFER = {"ONEXIT": ("YES", "ON_EXIT"), "ALWAYS": ("YES", "ON_EXIT_OR_EVICT"), "NEVER": ("NO", "")}
TRANSFER_WORDS = {
    "shouldtransferfiles": ("YES", "NO", "IF_NEEDED"),
    "whentotransferoutput": ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS", "NEVER"),
}
_LISTINGS = (
    *("transfer_input_files", "transfer_output_files", "transfer_output_remaps", "output_destination"),
    *("transfer_common_input", "public_input_files", "transfer_checkpoint_files"),
    *("checkpoint_exit_code", "my.transferinput", "my.transferoutput"),
)
_AS_PARALLEL = "the mpi universe is retired, so this runs as parallel, where the executable must start MPI itself"
_AS_STANDARD = "there are no remote system calls, and no checkpoints without `gridgate submit`"
_SHOULD = {"TRUE": "YES", "FALSE": "NO"}


def universe_name(settings: Settings, command: str = "universe") -> str:
    text = settings[command] or "vanilla"
    return values.choice(_NAMES.get(text, text), tuple(_NUMBERS))


def universe(settings: Settings) -> Attributes:
    name = universe_name(settings)
    if name == "mpi":
        settings.judge("universe", FateKind.APPROXIMATE, _AS_PARALLEL)
        settings.warn("universe", _AS_PARALLEL)
    attributes: Attributes = {"JobUniverse": _NUMBERS[name], "MinHosts": 1, "MaxHosts": 1}
    if name == "standard":
        settings.judge("universe", FateKind.APPROXIMATE, _AS_STANDARD)
        if not settings["want_checkpoint"] and not settings["my.wantcheckpoint"]:
            attributes["WantCheckpoint"] = True
    if resource := settings["grid_resource"] or _old_grid_resource(settings, name):
        attributes["GridResource"] = resource
    elif _NUMBERS[name] == UNIVERSES["grid"] and not settings["my.gridresource"]:
        raise settings.error("universe", "a grid job needs a grid_resource, such as `arc HOST` or `batch slurm`")
    if settings["remote_universe"]:
        attributes["Remote_JobUniverse"] = _NUMBERS[universe_name(settings, "remote_universe")]
    return attributes | _nodes(settings, name)


def _old_grid_resource(settings: Settings, universe: str) -> str:
    if universe not in ("grid", "globus"):
        return ""
    if host := settings["nordugrid_resource"]:
        return f"nordugrid {host}"
    if schedd := settings["remote_schedd"]:
        return f"condor {schedd} {settings['remote_pool']}".strip()
    host = settings["globusscheduler"] or settings["globus_scheduler"]
    return f"{settings['grid_type'] or 'gt2'} {host}" if host else settings["grid_type"]


def _nodes(settings: Settings, universe: str) -> Attributes:
    wanted = settings["want_parallel_scheduling"] or settings["my.wantparallelscheduling"]
    parallel = universe in ("parallel", "mpi") or (wanted and values.flag(wanted))
    if "node" not in settings.spellings:
        settings.macros.values["node"] = NODE if parallel else ""
    text = settings["machine_count"]
    if not text:
        if parallel and not settings["my.maxhosts"]:
            raise settings.error("universe", "a parallel job needs machine_count, its number of nodes")
        return {}
    if not parallel and universe != "grid":
        reason = "only parallel and grid jobs have several nodes; use request_cpus for cores on one"
        settings.judge("machine_count", FateKind.DROPPED, reason)
        return {}
    count = values.integer(text.partition("..")[0])  # the oldest files give a range, of which the least will do
    if count < 1:
        raise InputError("a job needs at least 1 node")
    return {"MinHosts": count, "MaxHosts": count} | ({"WantIOProxy": True} if parallel else {})


def arguments(settings: Settings) -> Attributes:
    if shell := settings["shell"]:
        settings.judge("arguments", FateKind.DROPPED, "shell gives the whole command line; put the arguments there")
        return {"Arguments": join_words(("-c", shell))}
    text = settings["arguments"]
    if not text:
        if universe_name(settings) == "java":
            raise settings.error("universe", "a java job needs arguments, the first of which is its main class")
        return {"Arguments": ""}
    if text[0] == '"':
        return {"Arguments": join_words(values.quoted_words(text))}
    if text[0] in "\u201c\u201d\u201e":
        settings.warn("arguments", 'the value starts with a curly quote, which groups nothing; use a plain "')
    return {"Args": values.plain_arguments(text)}


def java(settings: Settings) -> Attributes:
    text = settings["java_vm_args"]
    if not text:
        return {}
    words = values.quoted_words(text) if text[0] == '"' else values.plain_arguments(text).split(" ")
    return {"JavaVMArguments": join_words(words)}


def folder(settings: Settings) -> Attributes:
    return {"Iwd": settings.iwd()}


def stream(command: str, attribute: str, settings: Settings) -> Attributes:
    return {attribute: settings[command] or NULL_FILE}


def files(settings: Settings) -> Attributes:
    """The executable, the image and the inputs, which are one matter since the first two may join the third."""
    name = universe_name(settings)
    inputs = [*_listed(settings, "transfer_input_files")]
    inputs += [*_listed(settings, "transfer_common_input"), *_listed(settings, "public_input_files")]
    attributes = _transfer_mode(settings)
    transfers = attributes["ShouldTransferFiles"] != "NO"
    if inputs and not transfers:
        raise settings.error("transfer_input_files", "files can't be transferred with should_transfer_files = NO")
    image = _image(settings, name, inputs if transfers else None)
    optional = image or name == "vm" or settings["my.interactivejob"]
    attributes |= image | _executable(settings, optional=bool(optional), in_image=bool(image))
    needs_tool = image or name == "java" or settings["virtual_display"] or settings["my.singularityimage"]
    needs_tool = needs_tool or name == "standard" or settings["want_checkpoint"] or settings["my.wantcheckpoint"]
    if needs_tool and (path := settings.context.environ.get("PATH")):
        attributes[own_attributes.TOOL_PATH] = path
    if name == "java" and transfers:
        if (main := str(attributes["Cmd"])) not in (*inputs, "java"):
            inputs.append(main)
        inputs += _listed(settings, "jar_files")
        attributes |= {"Cmd": "java", "TransferExecutable": False}
    if inputs:
        attributes["TransferInput"] = ",".join(inputs)
    return attributes


def outputs(settings: Settings) -> Attributes:
    if not settings["transfer_output_files"]:
        return {}
    if _transfer_mode(settings)["ShouldTransferFiles"] == "NO":
        raise settings.error("transfer_output_files", "files can't be transferred with should_transfer_files = NO")
    return {"TransferOutput": ",".join(_listed(settings, "transfer_output_files"))}


def _listed(settings: Settings, command: str) -> tuple[str, ...]:
    text = settings[command]
    return split_list(values.unquoted(text).replace("\n", ",")) if text else ()


def _transfer_mode(settings: Settings) -> Attributes:
    should = when = ""
    if old := settings["transfer_files"] or settings["transferfiles"]:
        should, when = _OLD_TRANSFER[values.choice(old.replace("_", ""), tuple(_OLD_TRANSFER))]
    if text := settings["should_transfer_files"]:
        should, when = values.choice(_SHOULD.get(text.upper(), text), TRANSFER_WORDS["shouldtransferfiles"]), ""
    if text := settings["when_to_transfer_output"]:
        when = values.choice(text, TRANSFER_WORDS["whentotransferoutput"])
    if should == "NO" and when in ("", "NEVER"):
        return {"ShouldTransferFiles": "NO"}
    if should == "NO" or when == "NEVER" or (should, when) == ("IF_NEEDED", "ON_EXIT_OR_EVICT"):
        raise InputError(f"{when} contradicts should_transfer_files = {should or 'IF_NEEDED'}; remove one of them")
    default = "YES" if when == "ON_EXIT_OR_EVICT" else "IF_NEEDED"
    mode: Attributes = {"ShouldTransferFiles": should or default, "WhenToTransferOutput": when or "ON_EXIT"}
    if should == "IF_NEEDED" or not (should or when or any(settings[command] for command in _LISTINGS)):
        mode[own_attributes.MAY_RUN_IN_PLACE] = True
    return mode


def _executable(settings: Settings, optional: bool, in_image: bool) -> Attributes:
    if settings["shell"]:
        settings.judge("executable", FateKind.DROPPED, "shell takes its place; remove one of them")
        return {"Cmd": "/bin/sh", "TransferExecutable": False}
    program = settings["executable"]
    if not program:
        if not optional and not settings["my.cmd"]:
            raise settings.error("executable", "the job has no executable; add `executable = PROGRAM`")
        return {"Cmd": "", "TransferExecutable": False}
    transfer = settings["transfer_executable"]
    stays = not values.flag(transfer) if transfer else in_image and program.startswith("/")
    if stays:
        return {"Cmd": program, "TransferExecutable": False}
    return {"Cmd": full_path(settings.context.cwd, program)}


def _image(settings: Settings, universe: str, inputs: list[str] | None) -> Attributes:
    """An image that is a file joins `inputs`, and the ad then names it as the sandbox does."""
    docker, image = values.unquoted(settings["docker_image"]), values.unquoted(settings["container_image"])
    if image and (docker or universe == "docker"):
        raise InputError("container_image can't be used with docker_image or the docker universe; keep one")
    if docker:
        wanted = ("WantDocker",) if universe == "docker" else ("WantContainer", "WantDockerImage")
        return {"DockerImage": docker, **dict.fromkeys(wanted, True)}
    if not image:
        if universe in ("docker", "container") and not (settings["my.dockerimage"] or settings["my.containerimage"]):
            raise settings.error("universe", f"a {universe} job needs {universe}_image")
        return {}
    kind = "DockerImage" if image.startswith("docker:") else "SIF" if image.endswith(".sif") else "SandboxImage"
    attributes: Attributes = {"ContainerImage": image, "WantContainer": True, f"Want{kind}": True}
    stays = image.startswith(("docker://", "oras://", "/cvmfs"))
    if inputs is not None and not stays and values.flag(settings["transfer_container"] or "true"):
        inputs.append(image)
        attributes |= {"ContainerImage": posixpath.basename(image.rstrip("/")), "ContainerImageFullPath": image}
    return attributes
