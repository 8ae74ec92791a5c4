"""`#SBATCH` lines: split and parsed as sbatch does it, and written so that any value stays one word."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from translators.batch.script_text import typing_slip
from translators.errors import InputError

Options: TypeAlias = dict[str, str | None]  # by long name without dashes; None for a bare flag

# Slurm 24.11, and the older --workdir. `=` takes a value, `?` may have one attached, and `X,` is the short form.
_TABLE = """
A,account= acctg-freq= a,array= batch= b,begin= bb= bbf= cluster-constraint= D,chdir= M,clusters= comment= container=
container-id= context= contiguous C,constraint= S,core-spec= cores-per-socket= cpu-freq= cpus-per-gpu= c,cpus-per-task=
deadline= delay-boot= d,dependency= m,distribution= e,error= x,exclude= exclusive? export= export-file= extra=
B,extra-node-info= get-user-env? gid= gpu-bind= gpu-freq= G,gpus= gpus-per-node= gpus-per-socket= gpus-per-task= gres=
gres-flags= h,help hint= H,hold ignore-pbs i,input= J,job-name= kill-on-invalid-dep= L,licenses= mail-type= mail-user=
mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice? k,no-kill? no-requeue F,nodefile=
w,nodelist= N,nodes= n,ntasks= ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= ntasks-per-tres=
oom-kill-step? open-mode= o,output= O,overcommit s,oversubscribe parsable p,partition= power= prefer= priority= profile=
propagate? q,qos= Q,quiet reboot requeue reservation= resv-ports? segment= signal= sockets-per-node= spread-job stepmgr
switches= test-only thread-spec= threads-per-core= t,time= time-min= tmp= tres-bind= tres-per-task= uid= use-min-nodes
usage v,verbose V,version W,wait wait-all-nodes= wckey= wrap= cluster= tasks-per-node= workdir=
"""
_ENTRIES = re.findall(r"(?:(\w),)?([\w-]+)([=?]?)", _TABLE)
_TAKES = {name: takes for _, name, takes in _ENTRIES}
_SHORT = {letter: name for letter, name, _ in _ENTRIES if letter}
_ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node", "workdir": "chdir"}

_PIECE = re.compile(r"""\\(.?)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s\\"'#]+)|(.)""", re.DOTALL | re.ASCII)
_PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_UNWRITABLE = re.compile(r"[\n\r\0]")


def split(text: str) -> list[str]:
    """Words as in a shell with no expansion, but a backslash escapes inside `'...'` too and `#` cuts a word."""
    words: list[list[str]] = [[]]
    for piece in _PIECE.finditer(text):
        escaped, double, single, plain, other = piece.groups()
        if other == "#":
            break
        if other in ('"', "'"):
            raise InputError(f"a {other} quote is never closed; close it, or write \\{other} for a literal one")
        if other:
            words.append([])
        else:
            words[-1].append(escaped or plain or re.sub(r"(?s)\\(.)", r"\1", double or single or ""))
    return ["".join(word) for word in words if word]


def parse(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Long names and values, in order. An unknown long option passes, since a site's plug-ins may add it."""
    waiting = list(reversed(words))
    while waiting:
        word = waiting.pop()
        if word.startswith("--") and len(word) > 2:
            written, equals, rest = word[2:].partition("=")
            name, value = _long_name(written), rest if equals else None
        elif word.startswith("-") and word[1:2] in _SHORT:
            name, value = _SHORT[word[1]], word[2:] or None
            if value and not _TAKES[name]:
                waiting.append(f"-{value}")
                value = None
        else:
            raise InputError(_stray(word))
        if value is None and _TAKES.get(name) == "=":
            if not waiting:
                raise InputError(f"{word} needs a value; write --{name}=VALUE")
            value = waiting.pop()
        elif value is not None and _TAKES.get(name) == "":
            raise InputError(f"--{name} takes no value; remove `={value}`")
        yield _ALIASES.get(name, name), value


def is_known(name: str) -> bool:
    return name in _TAKES


def needs_value(name: str) -> bool:
    return _TAKES.get(name) == "="


def likely_name(name: str) -> str:
    """The known option that `name` may be a slip for; empty if there is none."""
    return next(iter(difflib.get_close_matches(name[:100].lower().replace("_", "-"), _TAKES, 1, 0.8)), "")


def fits_a_line(value: str | None) -> bool:
    return not _UNWRITABLE.search(value or "")


def spell(name: str, value: str | None) -> str:
    """One option as one word of a directive."""
    if value is None:
        return f"--{name}"
    return f"--{name}=" + (value if _PLAIN.fullmatch(value) else '"' + re.sub(r'[\\"]', r"\\\g<0>", value) + '"')


def join(options: Mapping[str, str | None]) -> str:
    return " ".join(spell(name, value) for name, value in options.items())


def render(options: Mapping[str, str | None]) -> str:
    """One line for each option, each ending in a line break."""
    for name, value in options.items():
        if not fits_a_line(value):
            raise InputError(f"the value of --{name} has a line break, which an #SBATCH line can't hold; remove it")
    return "".join(f"#SBATCH {spell(name, value)}\n" for name, value in options.items())


def _long_name(written: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", written, re.ASCII):
        raise InputError(_stray(f"--{written}"))
    candidates = [written] if written in _TAKES else [name for name in _TAKES if name.startswith(written)]
    if len({_ALIASES.get(name, name) for name in candidates}) > 1:
        raise InputError(f"--{written} is ambiguous; write one of --{', --'.join(candidates)}")
    return candidates[0] if candidates else written


def _stray(word: str) -> str:
    shown = word if len(word) < 60 else word[:60] + "..."
    if word in ("hetjob", "packjob", ":"):
        return "heterogeneous jobs are not supported; write one script for each component"
    if slip := typing_slip(word, shown):
        return slip
    if word.startswith("-"):
        return f"`{shown}` is not an option of sbatch; check its spelling"
    return f"`{shown}` is not an option; quote a value that has spaces, put none around =, and start a comment with #"
