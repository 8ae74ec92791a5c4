"""`gridgate completion`: shell scripts made from the verbs' own flags."""

import re
import shlex

from gateway.cli import VERBS, load_verb
from gateway.cli.flags import Arguments, Verb
from translators.errors import InputError


def _completion(arguments: Arguments) -> int:
    match arguments.words:
        case ["bash"]:
            print(_bash())
        case ["zsh"]:
            print(_zsh())
        case _:
            raise InputError("`gridgate completion` takes bash or zsh")
    return 0


def _flags(verb: Verb) -> dict[str, str]:
    named = {name: flag.help for flag in verb.flags for name in (flag.name, flag.alias) if name}
    return named | {"--help": "the flags and an example"}


def _subcommands(verb: Verb) -> list[str]:
    """A usage line has what the user fills in as capitals, so its other words are typed as they stand."""
    without_flags = re.sub(r"(?<![\w-])--?[\w-]+(?: [a-z][\w|]*)?", "", verb.usage)
    return list(dict.fromkeys(re.findall(r"(?<![\w-])[a-z][a-z-]+\b", without_flags)[1:]))


def _bash() -> str:
    cases = "".join(
        f"        {name}) flags='{' '.join(_flags(verb))}' words='{' '.join(_subcommands(verb))}' ;;\n"
        for name, verb in zip(VERBS, map(load_verb, VERBS), strict=True)
    )
    return f"""\
_gridgate() {{
    local typed=${{COMP_WORDS[COMP_CWORD]}} flags= words=
    case ${{COMP_WORDS[1]}} in
{cases}    esac
    if ((COMP_CWORD == 1)); then
        words='{" ".join(VERBS)}'
    elif [[ $typed == -* ]]; then
        words=$flags
    elif ((COMP_CWORD > 2)); then
        words=
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}}
complete -o default -F _gridgate gridgate"""


def _zsh() -> str:
    def described(items: dict[str, str]) -> str:
        return shlex.join(f"{name}:{text}" for name, text in items.items())

    cases = "".join(
        f"        {name}) flags=({described(_flags(verb))}) subcommands=({' '.join(_subcommands(verb))}) ;;\n"
        for name, verb in zip(VERBS, map(load_verb, VERBS), strict=True)
    )
    return f"""\
_gridgate() {{
    local -a verbs flags subcommands
    verbs=({described({name: summary for name, (_, _, summary) in VERBS.items()})})
    case $words[2] in
{cases}    esac
    if ((CURRENT == 2)); then
        _describe command verbs
    elif [[ $PREFIX == -* ]]; then
        _describe flag flags
    elif ((CURRENT == 3 && $#subcommands)); then
        compadd -a subcommands
    else
        _files
    fi
}}
compdef _gridgate gridgate"""


COMPLETION = Verb("completion bash|zsh", 'eval "$(gridgate completion bash)"', _completion)
