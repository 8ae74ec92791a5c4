"""The body of a standalone script: `cd`, exports and one `exec`. It is written here, and read back here."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from translators.job import CLUSTER

SHEBANG = "#!/bin/sh"
LOGIN_SHEBANG = "#!/bin/bash -l"  # for a script with a prologue

_ENV = ("/usr/bin/env", "--")
_NICE = ("/usr/bin/nice", "-n", "0")  # env would take a program with `=` in its path for a variable
# One shell or another refuses or rewrites these, so env sets them once the shell is gone.
_SHELL_OWNED = re.compile(
    r"_|BASH\w*|COMP_\w+|DIRSTACK|EPOCH\w+|E?UID|FUNCNAME|GROUPS|HISTCMD|LINENO|OLDPWD|OPT(ARG|ERR|IND)|PIPESTATUS"
    r"|PPID|S?RANDOM|SECONDS|SHELLOPTS|SHLVL"
)
_RETURN = "\"$(printf '\\r')\""
_PIECE = rf"""'([^']*)'|"(')"|{re.escape(_RETURN)}"""
_WORD = rf"""(?:[\w@%+=:,./-]|'[^']*'|"'"|{re.escape(_RETURN)})++"""
_BODY = re.compile(
    rf"cd (?P<folder>{_WORD}) \|\| exit\n(?P<exports>(?:export {_WORD}\n)*)exec(?P<words>(?: {_WORD})+)"
    rf"(?: < (?P<stdin>{_WORD}))?(?: > (?P<stdout>{_WORD}))?(?: 2>(?: (?P<stderr>{_WORD})|(?P<merged>&1)))?\n*",
    re.ASCII,
)


class Launch(NamedTuple):
    folder: str
    variables: Mapping[str, str]
    words: tuple[str, ...]
    stdin: str = ""
    stdout: str = ""  # these two only where a directive can't hold the name
    stderr: str = ""


def quote(word: str, job_id: str) -> str:
    """`job_id` is the shell's word for the number that the batch system gave the job.

    sbatch refuses a script with CRLF. It obeys a `#PBS` that starts a line even inside quotes, as qsub does a `#$`.
    """
    if CLUSTER in word:
        return job_id.join(part and quote(part, job_id) for part in word.split(CLUSTER))
    return shlex.quote(word).replace("\r", f"'{_RETURN}'").replace("\n#", "\n''#")


def render(launch: Launch, job_id: str, prologue: str = "") -> str:
    exported, late = [], []
    for name, value in launch.variables.items():
        if name.isascii() and name.isidentifier() and not _SHELL_OWNED.fullmatch(name):
            exported.append(f"export {name}={quote(value, job_id)}\n")
        else:
            late.append(f"{name}={value}")
    prefix = (*_ENV, *late, *(_NICE if "=" in launch.words[0] else ())) if late else ()
    line = " ".join(quote(word, job_id) for word in (*prefix, *launch.words))
    for operator, path in (("<", launch.stdin), (">", launch.stdout), ("2>", launch.stderr)):
        if path:
            line += " 2>&1" if operator == "2>" and path == launch.stdout else f" {operator} {quote(path, job_id)}"
    first = prologue and f"trap '[ -n \"${{BASH_SOURCE[1]-}}\" ] || exit 1' ERR\n{prologue.strip()}\n"
    # Slurm runs a job in /tmp when its folder is missing.
    return f"cd {quote(launch.folder, job_id)} || exit\n{''.join(exported)}{first}exec {line}\n"


def parse(body: str) -> Launch | None:
    """None for any body that `render` would not write."""
    if not (match := _BODY.fullmatch(body)):
        return None
    assignments, words = _words(match["exports"])[1::2], _words(match["words"])
    if tuple(words[:2]) == _ENV:
        end = next((index for index in range(2, len(words)) if "=" not in words[index]), len(words))
        assignments += words[2:end]
        words = words[end:]
        if tuple(words[:3]) == _NICE and "=" in "".join(words[3:4]):
            words = words[3:]
    folder, stdin, stdout, stderr = (
        "".join(_words(match[part] or "")) for part in ("folder", "stdin", "stdout", "stderr")
    )
    if not words or not folder.startswith("/") or not all("=" in word for word in assignments):
        return None
    variables = dict(word.split("=", 1) for word in assignments)
    return Launch(folder, variables, tuple(words), stdin, stdout, stdout if match["merged"] else stderr)


def _words(text: str) -> list[str]:
    return [
        re.sub(_PIECE, lambda piece: "\r" if piece[0] == _RETURN else piece[1] or piece[2] or "", word)
        for word in re.findall(_WORD, text, re.ASCII)
    ]
