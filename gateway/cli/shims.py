"""`gridgate shims`: HTCondor's command names and Python modules, for the scripts and tools that use them."""

import glob
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gateway
from gateway.cli import printing
from gateway.cli.flags import Arguments, Flag, Verb
from translators.errors import InputError


def _named(verbs: str) -> dict[str, str]:
    return {f"condor_{verb.replace('-', '_')}": verb for verb in verbs.split()}


# A folder that has its own file of one of these names is refused. Any other such file is left alone.
_ESSENTIAL = {
    **_named("q history status rm hold release qedit prio vacate-job wait tail ssh-to-job config-val compile"),
    "condor_submit": "submit --as-shim",
    "condor_version": "config-val CondorVersion CondorPlatform",
}
COMMANDS = {
    **_ESSENTIAL,
    **_named("submit-dag dagman suspend continue transfer-data watch-q userlog run reschedule checkpoint"),
    "htcondor": "htcondor",
}

# HTCondor's other commands. Each gets a shim that refuses, so that no script reaches a real pool by accident.
_LACKING = {
    "userprio qusers now": "a gateway has one user, and `gridgate prio` orders that user's jobs",
    "store_cred vault_storer": "it reads a proxy or token from its file; see `gridgate credentials`",
    "on off master restart reconfig who": "see `gridgate agent`",
    "ping remote_cluster": "see `gridgate sites`",
    "vacate drain": "see `gridgate vacate-job`",
    "dag_checker": "see `gridgate submit-dag -no_submit`",
    "qsub": "see `gridgate submit`",
    "adstash advertise annex check_userlogs evicted_files fetchlog findhost gather_info job_router_info "
    "pool_job_report power preen router_history router_q router_rm set_shutdown sos stats test_match token_create "
    "token_fetch token_list token_request token_request_approve token_request_auto_approve token_request_list "
    "top transform_ads update_machine_ad updates_stats upgrade_check": "",
}
_OF_JOBS = ("condor_chirp", "condor_ssh")  # a job that inherits the PATH must still find the pool's own
_MARK = "# Written by `gridgate shims`, which may write it again.\n"
_HEADER = f"#!/bin/sh\n{_MARK}"
_MODULE = """\
import importlib.util
import os
import sys

package = sys.modules.get("gridgate_bindings")
if package is None:
    if not os.path.isfile({client!a}):
        raise ImportError("the gridgate that wrote " + __file__ + " is gone; run `gridgate shims` again")
    spec = importlib.util.spec_from_file_location("gridgate_bindings", {client!a})
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    package = sys.modules.setdefault("gridgate_bindings", loaded)
package.install(__name__, {python!a}, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
"""


def _shims(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one folder, as in `gridgate shims ~/condor-bin`")
    folder = Path(arguments.words[0]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if foreign := [name for name in _ESSENTIAL if not _is_free(folder / name)]:
        raise InputError(f"{folder} has its own {', '.join(foreign)}, so nothing is written; name another folder")
    for name, text in _files(folder).items():
        if _is_free(folder / name):
            _write(folder / name, text)
        else:
            printing.warn(f"{folder / name} is not written, since something else has its place")
    first, modules = shlex.quote(str(folder)), shlex.quote(str(folder / "python"))
    setup = f'export PATH={first}:"$PATH" PYTHONPATH={modules}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    if "--env" in arguments:
        print(setup)
        return 0
    print(f"{len(COMMANDS)} commands written to {folder}.")
    has_modules = str(folder / "python") in os.environ.get("PYTHONPATH", "").split(":")
    if shutil.which("condor_q") != str(folder / "condor_q") or not has_modules:
        print(f"To use them: {setup}")
    return 0


def _files(folder: Path) -> dict[str, str]:
    python, real = _python(), _real_commands(folder)
    files = {
        name: f'{_HEADER}exec {shlex.join(python)} -m gateway.cli {verb} "$@"\n' for name, verb in COMMANDS.items()
    }
    advice = {f"condor_{name}": text for names, text in _LACKING.items() for name in names.split()}
    for name in {*real, *advice}.difference(files, _OF_JOBS):
        text = ": ".join(filter(None, [f"gridgate has no {name}", advice.get(name)]))
        text += f". HTCondor's own is {real[name]}" if name in real else ""
        files[name] = f"{_HEADER}printf 'ERROR: %s\\n' {shlex.quote(text)} >&2\nexit 1\n"
    client = str(Path(gateway.__file__).with_name("bindings") / "client" / "__init__.py")
    module = _MARK + _MODULE.format(client=client, python=python)
    return files | dict.fromkeys(("python/htcondor.py", "python/htcondor2.py"), module)


def _python() -> list[str]:
    """With -P, a json.py in a script's folder can't take the library's place. With -E, nor can a tool's PYTHONPATH."""
    probe = "import importlib.util as u, gateway; u.find_spec('classad2').name; print(end=gateway.__file__)"
    if any(name.startswith("PYTHON") for name in os.environ):
        alone = subprocess.run([sys.executable, "-P", "-E", "-c", probe], capture_output=True)
        if os.fsdecode(alone.stdout) != gateway.__file__:
            return [sys.executable, "-P"]  # gridgate itself is found through those variables
    return [sys.executable, "-P", "-E"]


def _real_commands(folder: Path) -> dict[str, str]:
    others = [each for each in os.get_exec_path() if os.path.isabs(each) and Path(each) != folder]
    paths = [Path(path) for each in reversed(others) for path in glob.glob(f"{glob.escape(each)}/condor_*")]
    return {path.name: str(path) for path in paths if os.access(path, os.R_OK | os.X_OK) and not _is_free(path)}


def _is_free(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path) and (path.parent.is_dir() or not os.path.lexists(path.parent))
    with path.open("rb") as file:
        return file.read(len(_HEADER)).startswith((_HEADER.encode(), _MARK.encode()))


def _write(path: Path, text: str) -> None:
    """Write a shim and rename it into place, since a script may be running the old one."""
    if path.exists() and path.read_bytes() == os.fsencode(text):
        return
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777), "wb") as file:
            file.write(os.fsencode(text))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


SHIMS = Verb(
    "shims FOLDER [--env]",
    "gridgate shims ~/condor-bin",
    _shims,
    [Flag("--env", "print only the shell line that sets PATH and PYTHONPATH, for `eval`")],
)
