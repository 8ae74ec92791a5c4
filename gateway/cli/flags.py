"""Command lines as HTCondor's tools read them: one dash, abbreviations and `-flag:options`. Ours have two dashes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from translators.errors import InputError


class Flag(NamedTuple):
    name: str  # with its dashes
    help: str
    values: str = ""  # names of the words that it takes; `X...` takes all up to the next flag
    shortest: int = 1  # letters; of two flags that fit, the one listed first wins
    alias: str = ""
    choices: Sequence[str] = ()  # all that its value may be, if that is a fixed list


class Use(NamedTuple):
    name: str
    values: list[str]
    options: str  # what followed a colon


@dataclass
class Arguments:
    words: list[str] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)

    def __contains__(self, name: str) -> bool:
        return bool(self.all(name))

    def all(self, *names: str) -> list[Use]:
        return [use for use in self.uses if use.name in names]

    def value(self, name: str, default: str = "") -> str:
        uses = self.all(name)
        return uses[-1].values[0] if uses else default

    def number(self, name: str) -> float | None:
        if name not in self:
            return None
        try:
            if 0 <= (number := float(self.value(name))) < 2**53:
                return number
        except ValueError:
            pass
        raise InputError(f"{name} takes a number that is not negative, not `{self.value(name)}`")


class Subcommand(NamedTuple):
    run: Callable[[Arguments], int]  # it is given the words that follow the subcommand's name
    least: int = 0  # words
    most: int | None = 0
    is_default: bool = False  # it runs when none is named


@dataclass(frozen=True)
class Verb:
    usage: str  # after `gridgate`
    example: str
    action: Callable[[Arguments], int] | Mapping[str, Subcommand]
    flags: Sequence[Flag] = ()
    words_before_command: int | None = None  # after this many words, the rest is another program's command line
    unlisted: Sequence[Flag] = ()  # taken, and left out of the help
    ignores_case: bool = False  # of its flags, which are then named in lower case

    @property
    def subcommands(self) -> Mapping[str, Subcommand]:
        return {} if callable(self.action) else self.action

    def command(self, arguments: Arguments) -> Callable[[], int]:
        """Return the function to run. Raises InputError if the words fit none of the subcommands."""
        if callable(action := self.action):
            return lambda: action(arguments)
        name, *words = arguments.words or [name for name, each in action.items() if each.is_default] or [""]
        chosen = action.get(name)
        if not chosen or len(words) < chosen.least or (chosen.most is not None and len(words) > chosen.most):
            raise InputError(f"write `gridgate {self.usage}`")
        return lambda: chosen.run(Arguments(words, arguments.uses))

    def parse(self, argv: Sequence[str]) -> Arguments:
        arguments, rest = Arguments(), list(reversed(argv))
        while rest:
            if rest[-1] == "--" or len(arguments.words) == self.words_before_command:
                arguments.words += reversed(rest[:-1] if rest[-1] == "--" else rest)
                break
            word = rest.pop()
            if _is_flag(word):
                arguments.uses.append(self._use(word, rest))
            else:
                arguments.words.append(word)
        return arguments

    def help(self, summary: str) -> str:
        rows = [
            (", ".join(filter(None, (flag.alias, flag.name))) + f" {flag.values}", flag.help) for flag in self.flags
        ]
        width = max((len(spelling) for spelling, _ in rows), default=0)
        table = "".join(f"  {spelling:<{width}}  {text}\n" for spelling, text in rows)
        return f"Usage: gridgate {self.usage}\n\n{summary}.\n\n{table and table + chr(10)}Example: {self.example}"

    def _use(self, word: str, rest: list[str]) -> Use:
        spelling, joined, attached = word.partition("=") if word.startswith("--") else (word, "", "")
        spelling, _, options = spelling.partition(":")
        flag = self._find(spelling)
        if joined:
            if not flag.values:
                raise InputError(f"{flag.name} takes no value")
            rest.append(attached)
        wanted, values = len(flag.values.split()), []
        if flag.values.endswith("..."):
            while rest and not _is_flag(rest[-1]):
                values.append(rest.pop())
        else:
            values = [rest.pop() for _ in range(min(wanted, len(rest)))]
        if len(values) < wanted:
            raise InputError(f"{flag.name} must be followed by {flag.values}")
        if flag.choices and values[0] not in flag.choices:
            raise InputError(f"{flag.name} takes one of {', '.join(flag.choices)}, not `{values[0]}`")
        return Use(flag.name, values, options)

    def _find(self, spelling: str) -> Flag:
        spelling = spelling.lower() if self.ignores_case else spelling
        flags, letters = [*self.flags, *self.unlisted, _HELP, _VERSION], spelling.lstrip("-")
        for flag in flags:
            if letters in (flag.name.lstrip("-"), flag.alias.lstrip("-")) and letters:
                return flag
        for flag in flags:
            if flag.name.startswith(f"-{letters}") and len(letters) >= flag.shortest:
                return flag
        import difflib

        likely = difflib.get_close_matches(spelling, [flag.name for flag in flags], n=1)
        hint = f"did you mean {likely[0]}?" if likely else "--help lists them"
        hint += "; a script's own flags go after `--`" * ("ARGUMENT" in self.usage)
        raise InputError(f"{spelling} is not a flag of `gridgate {self.usage.split()[0]}`; {hint}")


_HELP = Flag("-help", "", alias="-h")
_VERSION = Flag("-version", "", shortest=4)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and len(word) > 1 and not word[1].isdigit()
