"""What became of the commands that a rewrite carried out."""

from translators.classad.universes import rewrites, runtimes
from translators.job import FateKind
from translators.translation import Order

_JAVA = ("universe", "remote_universe", "+remote_jobuniverse", "jar_files", "java_vm_args")
_IMAGE = (
    *("universe", "container_image", "docker_image", "transfer_container"),
    *("+containerimage", "+dockerimage", "+singularityimage"),
)
_FOR_DOCKER = {
    "docker_network_type": "Apptainer knows only `none` and `host`",
    "docker_pull_policy": "Apptainer uses its own cache",
}
_SET_UP = ("container_target_dir", "docker_override_entrypoint", *_FOR_DOCKER)


def claim(command: str, order: Order) -> tuple[FateKind, str] | None:
    applied = rewrites(order.job)
    if "session" in applied and command in ("+interactivejob", *_JAVA, *_IMAGE, *_SET_UP):
        return FateKind.EMULATED, "the job's files are sent, and a shell takes the place of its program"
    if "java" in applied and command in _JAVA:
        kind = FateKind.EMULATED if order.managed else FateKind.APPROXIMATE
        return kind, "the job starts the java on the node's PATH, with its classes and jars on the class path"
    if "container" in applied and command in (*_IMAGE, *_SET_UP):
        return _container(command, order)
    if "display" in applied and command == "virtual_display":
        if order.managed:
            return FateKind.EMULATED, "the job runs under an Xvfb of its own"
        return FateKind.APPROXIMATE, "xvfb-run starts the job, and reports a signal as an exit code"
    return None


def _container(command: str, order: Order) -> tuple[FateKind, str]:
    if not order.managed:
        if command in _SET_UP:
            return FateKind.DROPPED, "only the gateway does this; send the job with `gridgate submit`"
        return FateKind.APPROXIMATE, "apptainer starts the image, with the site's own mounts and variables"
    if command in _FOR_DOCKER:
        return FateKind.APPROXIMATE, f"Docker and Podman are given it; {_FOR_DOCKER[command]}"
    return FateKind.EMULATED, f"the first that works of {', '.join(runtimes(order.job))} starts the image"
