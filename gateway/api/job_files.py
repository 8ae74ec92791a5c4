"""Makes a JobFile of the arguments that a program passes to `submit`, `translate` and their like."""

import os
import re
from collections.abc import Iterable, Mapping

from gateway.api import validation
from gateway.operations.job_file import JobFile
from translators.errors import InputError
from translators.text import read_text, with_line_feeds

MOST_PASTED = 256 * 1024  # characters


def given(
    file: object,
    text: object,
    commands: object,
    items: object = None,
    macros: object = None,
    append: object = (),
    cwd: object = None,
    environ: object = None,
    arguments: object = (),
    pack: bool = False,
) -> JobFile:
    validation.check_flags(pack=pack)
    if sum(source is not None for source in (file, text, commands)) != 1:
        raise InputError("give exactly one of file, text and commands")
    folder, variables = surroundings(cwd, environ)
    if file is not None:
        name = validation.path("file", file)
        content = read_text(name if cwd is None else os.path.join(folder, name))
    elif text is not None:
        name, content = "<text>", _as_read(text)
    else:
        name, content = "<commands>", "".join(f"{line}\n" for line in [*_definitions("commands", commands), "queue"])
    return JobFile(
        name,
        content,
        cwd=folder,
        environ=variables,
        definitions=() if macros is None else _definitions("macros", macros),
        append=_texts("append", append),
        arguments=_texts("arguments", arguments),
        pack=pack,
        items=None if items is None else _rows(items),
    )


def surroundings(cwd: object, environ: object) -> tuple[str, Mapping[str, str]]:
    """The submitter's folder and variables, which by default are this process's."""
    return os.getcwd() if cwd is None else _folder(cwd), os.environ.copy() if environ is None else _variables(environ)


def pasted(name: str, text: str, max_jobs: int) -> JobFile:
    if len(text) > MOST_PASTED:
        raise InputError(
            f"the text has {len(text):,} characters, and at most {MOST_PASTED:,} are read here; "
            "save it, and use `gridgate translate` or `gridgate audit` on the file"
        )
    return JobFile.pasted(validation.text("name", name), _as_read(text), max_jobs)


def _as_read(text: object) -> str:
    """The text as `read_text` would give it, had it been saved."""
    return with_line_feeds(validation.text("text", text).removeprefix("\ufeff"))


def _folder(cwd: object) -> str:
    folder = os.path.realpath(validation.path("cwd", cwd))  # as getcwd would give it
    if not os.path.isdir(folder):
        raise InputError(f"cwd must be a folder that exists, and {folder} is not")
    return folder


def _variables(environ: object) -> dict[str, str]:
    if not isinstance(environ, Mapping):
        raise validation.wrong("environ", "a mapping", environ)
    variables = {validation.text("a name in environ", name): value for name, value in environ.items()}
    for name, value in variables.items():
        if not name or "=" in name:
            raise InputError(f"`{name}` in environ is not a variable's name")
        validation.text(f"`{name}` in environ", value)
    return variables


def _definitions(what: str, mapping: object) -> list[str]:
    lines = []
    for name, value in _macros(what, mapping).items():
        if not re.fullmatch(r"\+?[\w.]+", name) or name.lower() == "queue":
            raise InputError(f"`{name}` is not a command's name; for more than one job, give items")
        if len(f"={value}".splitlines()) > 1 or value.rstrip().endswith("\\"):
            raise InputError(f"the value of `{name}` has a line break or ends in a backslash, which a command can't")
        lines.append(f"{name} = {value}")
    return lines


def _texts(what: str, texts: object) -> list[str]:
    if isinstance(texts, str | Mapping) or not isinstance(texts, Iterable):
        raise validation.wrong(what, "a list of lines" if what == "append" else "a list of words", texts)
    return [validation.text(f"{'a line' if what == 'append' else 'a word'} of {what}", text) for text in texts]


def _rows(items: object) -> list[dict[str, str]]:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise validation.wrong("items", "an iterable of mappings, one for each job", items)
    return [_macros("an item", row) for row in items]


def _macros(what: str, mapping: object) -> dict[str, str]:
    if not isinstance(mapping, Mapping):
        raise validation.wrong(what, "a mapping", mapping)
    macros = {}
    for name, value in mapping.items():
        if value is None or isinstance(value, bytes | list | tuple | set | Mapping):
            raise validation.wrong(f"`{name}`", "text, a number or a path, as a submit file would have it", value)
        macros[validation.text(f"a name in {what}", name)] = validation.text(f"`{name}`", str(value))
    return macros
