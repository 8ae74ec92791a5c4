"""`gridgate shims`: HTCondor's command names, for scripts that call them."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from gateway.cli.flags import Arguments, Verb
from translators.errors import InputError

_VERBS = (
    "submit submit-dag dagman q history status rm hold release qedit prio vacate-job wait tail ssh-to-job config-val"
    " compile"
)
COMMANDS = {f"condor_{verb.replace('-', '_')}": verb for verb in _VERBS.split()} | {
    "condor_version": "config-val CondorVersion CondorPlatform"
}
_HEADER = "#!/bin/sh\n# Written by `gridgate shims`, which may write it again.\n"


def _shims(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one folder, as in `gridgate shims ~/condor-bin`")
    folder = Path(arguments.words[0]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if foreign := [name for name in COMMANDS if not _is_free(folder / name)]:
        raise InputError(f"{folder} has its own {', '.join(foreign)}, so nothing is written; name another folder")
    for name, verb in COMMANDS.items():
        # -P: a json.py in the script's folder must not take the place of the library's.
        _write(folder / name, f'{_HEADER}exec {shlex.quote(sys.executable)} -P -m gateway.cli {verb} "$@"\n')
    print(f"{len(COMMANDS)} commands written to {folder}.")
    if shutil.which("condor_q") != str(folder / "condor_q"):
        print(f'To use them: export PATH={shlex.quote(str(folder))}:"$PATH"')
    return 0


def _is_free(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER.encode()


def _write(path: Path, text: str) -> None:
    """Write a shim and rename it into place, since a script may be running the old one."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777), "wb") as file:
            file.write(os.fsencode(text))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


SHIMS = Verb("shims FOLDER", "gridgate shims ~/condor-bin", _shims)
