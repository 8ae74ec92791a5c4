"""`gridgate completion`: shell scripts made from the verbs' own tables of flags and subcommands."""

import shlex

from gateway.cli.flags import Arguments, Subcommand, Verb
from gateway.cli.verbs import VERBS, load_verb


def _flags(verb: Verb) -> dict[str, str]:
    named = {name: flag.help for flag in verb.flags for name in (flag.name, flag.alias) if name}
    return named | {"--help": "the flags and an example"}


def _value_cases(template: str) -> str:
    """Return a `case` branch for each flag whose value is one of a fixed list."""
    return "".join(
        f"        '{name} {flag.name}') {template.format(' '.join(flag.choices))} ;;\n"
        for name in VERBS
        for flag in load_verb(name).flags
        if flag.choices
    )


def _bash(arguments: Arguments) -> int:
    cases = "".join(
        f"        {name}) flags='{' '.join(_flags(verb))}' words='{' '.join(verb.subcommands)}' ;;\n"
        for name, verb in zip(VERBS, map(load_verb, VERBS), strict=True)
    )
    values = _value_cases("values='{}'")
    print(f"""\
_gridgate() {{
    local typed=${{COMP_WORDS[COMP_CWORD]}} flags= words= values=
    case ${{COMP_WORDS[1]}} in
{cases}    esac
    case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}}" in
{values}    esac
    if ((COMP_CWORD == 1)); then
        words='{" ".join(VERBS)}'
    elif [[ $values ]]; then
        words=$values
    elif [[ $typed == -* ]]; then
        words=$flags
    elif ((COMP_CWORD > 2)); then
        words=
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}}
complete -o default -F _gridgate gridgate""")
    return 0


def _zsh(arguments: Arguments) -> int:
    def described(items: dict[str, str]) -> str:
        return shlex.join(f"{name}:{text}" for name, text in items.items())

    cases = "".join(
        f"        {name}) flags=({described(_flags(verb))}) subcommands=({' '.join(verb.subcommands)}) ;;\n"
        for name, verb in zip(VERBS, map(load_verb, VERBS), strict=True)
    )
    values = _value_cases("values=({})")
    print(f"""\
_gridgate() {{
    local -a verbs flags subcommands values
    verbs=({described({name: summary for name, (_, _, summary) in VERBS.items()})})
    case $words[2] in
{cases}    esac
    case "$words[2] $words[CURRENT-1]" in
{values}    esac
    if ((CURRENT == 2)); then
        _describe command verbs
    elif (($#values)); then
        compadd -a values
    elif [[ $PREFIX == -* ]]; then
        _describe flag flags
    elif ((CURRENT == 3 && $#subcommands)); then
        compadd -a subcommands
    else
        _files
    fi
}}
compdef _gridgate gridgate""")
    return 0


COMPLETION = Verb(
    "completion bash|zsh", 'eval "$(gridgate completion bash)"', {"bash": Subcommand(_bash), "zsh": Subcommand(_zsh)}
)
