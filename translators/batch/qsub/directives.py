"""The directives of a qsub script, with its author's mistakes named."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from translators.batch import script_text
from translators.batch.qsub.syntax import Options, Parser, Syntax
from translators.batch.script_text import MAX_DIRECTIVES
from translators.errors import InputError
from translators.reading import ReadContext


class Directive(NamedTuple):
    name: str
    value: str | None
    line: int
    ignored: str = ""  # why it has no effect


def directives_in(lines: list[str], end: int, syntax: Syntax, context: ReadContext) -> list[Directive]:
    """qsub reads the lines before the number `end`."""
    found: list[Directive] = []
    parser = Parser(syntax)
    for count, (number, text, ignored) in enumerate(_marked(lines, end, syntax)):
        try:
            if count + 1 > MAX_DIRECTIVES or len(found) > MAX_DIRECTIVES:
                raise InputError(f"the script has more than the limit of {MAX_DIRECTIVES:,} options")
            options = _ignored(text, syntax) if ignored else list(parser.parse(script_text.directive_text(text)))
        except InputError as error:
            raise InputError(error.cause, context.file, number) from None
        for name, value in options:
            if not ignored and not syntax.is_known(name):
                context.warn_at(number, f"-{name} is not an option of qsub, unless the site's {syntax.system} adds it")
            found.append(Directive(name, value, number, ignored))
    if cleared := max((place for place, each in enumerate(found) if each.name == "clear"), default=0):
        why = f"-clear in line {found[cleared].line} undoes it; move it below that"
        found[:cleared] = [each._replace(ignored=each.ignored or why) for each in found[:cleared]]
    last = {each.name: each for each in found if not each.ignored and each.name not in syntax.adding_up}
    return [
        each
        if each.ignored or each.value == (winner := last.get(each.name, each)).value
        else each._replace(ignored=f"line {winner.line} sets -{each.name} again; remove one of the two")
        for each in found
    ]


def options_of(directives: list[Directive]) -> Options:
    options: Options = {}
    for name, value, _, ignored in directives:
        if not ignored:
            options[name] = value if options.get(name, value) == value else f"{options[name]},{value}"
    return options


def _marked(lines: list[str], end: int, syntax: Syntax) -> Iterator[tuple[int, str, str]]:
    """The number and text of each line that is meant as a directive, and why qsub would pass over it."""
    marked = re.compile(rf"([ \t]*){re.escape(syntax.prefix)}(\s.*|-.*|)", re.DOTALL)
    for number, line in enumerate(lines, 1):
        if not (match := marked.fullmatch(line)):
            continue
        if number >= end:
            yield number, match[2], f"qsub ignores directives after the first command; move it above line {end}"
        elif match[1] and not syntax.may_be_indented:
            yield number, match[2], "qsub ignores this line; a directive starts in the first column"
        else:
            yield number, match[2], ""


def _ignored(text: str, syntax: Syntax) -> list[tuple[str, str | None]]:
    try:
        return list(Parser(syntax).parse(script_text.directive_text(text)))
    except InputError:
        return []
