"""`use template : NAME(ARGUMENTS)`, which stands for lines that the config holds."""

import re

from translators.errors import InputError
from translators.reading import ReadContext

_USE = re.compile(r"(\w+)\s*(?:\(((?:[^()]++|\([^()]*+\))*+)\))?[\s,]*")
_ARGUMENT = re.compile(r"\$\(([0-9])([?#+]?)(?::([^()]*))?\)")
_COMMA = re.compile(r",(?![^()]*+\))")


def texts(category: str, uses: str, context: ReadContext) -> list[tuple[str, str]]:
    """The name and the lines of each template that a `use` statement names."""
    if category.lower() != "template":
        raise InputError(f"a submit file can `use` only a template, not `{category[:60]}`; write `use template : NAME`")
    found: list[tuple[str, str]] = []
    position = 0
    while not found or position < len(uses):
        if not (use := _USE.match(uses, position)):
            raise InputError("write `use template : NAME` or `use template : NAME(ARGUMENT, ...)`")
        found.append((use[1], _filled(_template(use[1], context), use[2] or "")))
        position = use.end()
    return found


def _template(name: str, context: ReadContext) -> str:
    """HTCondor's own setting counts too, where the environment has it."""
    variables = {variable.lower(): text for variable, text in context.environ.items()}
    text = context.templates.get(name.lower()) or variables.get(f"_condor_submit_template_{name.lower()}")
    if text is None and not context.read_files:
        raise InputError(f"no config is read here, so there is no template `{name}`; put its lines in the text itself")
    if text is None:
        raise InputError(
            f"there is no template `{name}`; copy its lines from `condor_config_val SUBMIT_TEMPLATE_{name}` at your "
            "access point to the [templates] table of gridgate's config"
        )
    return text


def _filled(template: str, written: str) -> str:
    arguments = [argument.strip() for argument in _COMMA.split(written)] if written.strip() else []

    def value(reference: re.Match[str]) -> str:
        number, form, default = int(reference[1]), reference[2], reference[3] or ""
        rest = arguments[max(0, number - 1) :]
        if form == "#":
            return str(len(rest))
        text = ",".join(rest if form == "+" or not number else rest[:1])
        return str(int(bool(text))) if form == "?" else text or default

    return _ARGUMENT.sub(value, template)
