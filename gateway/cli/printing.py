"""Ads as HTCondor's tools print them: -af, -format, -long, -json and -xml."""

import html
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from gateway.api.ids import check_constraint
from gateway.cli.flags import Arguments, Flag, Use
from gateway.formatting import defined_attributes, job_id, long_form
from translators.ad import Ad, Expr, Value
from translators.classad import classads
from translators.errors import InputError

FLAGS = [
    Flag("-autoformat", "these attributes or expressions; options after a colon: jlhVr,tng", "ATTR...", 5, "-af"),
    Flag("-long", "whole ads"),
    Flag("-json", "whole ads, as JSON"),
    Flag("-jsonl", "whole ads, as one line of JSON each", shortest=5),
    Flag("-attributes", "limit -long, -json and -xml to these", "A,B", 2),
    Flag("-format", "one attribute or expression, through a printf format", "FORMAT ATTR"),
    Flag("-constraint", "only those for which this expression is true", "EXPR"),
    Flag("-limit", "at most this many", "N", 2),
]

XML = Flag("-xml", "whole ads, as XML")
FORMS = ("-autoformat", "-format", "-long", "-json", "-jsonl", "-xml")

_NAME = re.compile(r"[A-Za-z_]\w*")
_CONVERSION = re.compile(r"%%|%([-+ #0]*\d{0,4}(?:\.\d{1,4})?)l*([diouxXeEfgGsvV])")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def constraint_of(arguments: Arguments, *more: str) -> str:
    conditions = [*(use.values[0] for use in arguments.all("-constraint")), *filter(None, more)]
    for condition in conditions:
        check_constraint(condition)
    return " && ".join(f"({condition})" for condition in conditions) if len(conditions) > 1 else "".join(conditions)


def limit_of(arguments: Arguments, *names: str) -> int | None:
    """Return the smallest number given with any of these flags."""
    limits = [int(number) for name in names if (number := arguments.number(name)) is not None]
    return min(limits, default=None)


def print_ads(ads: Iterable[Ad], arguments: Arguments, *, is_history: bool = False) -> bool:
    """Print the ads in the form that a flag asks for. Return False, printing nothing, if no flag asks for one."""
    wanted = [name for use in arguments.all("-attributes") for name in re.split(r"[,\s]+", use.values[0])]
    forms = {f"-{use.options}" if use.options else use.name for use in arguments.all(*FORMS)}
    if columns := arguments.all("-autoformat", "-format"):
        lines = _columns(ads, columns)
    elif "-jsonl" in forms:
        lines = (json.dumps(_json_object(ad, wanted)) + "\n" for ad in ads)
    elif "-json" in forms:
        lines = _json(ads, wanted, "[\n]\n" if is_history else "[]\n")
    elif "-xml" in forms:
        lines = _xml(ads, wanted, "\n" * is_history)
    elif "-new" in forms:
        lines = _new(ads, wanted)
    elif forms:
        lines = (long_form(ad, wanted) + "\n" for ad in ads)
    else:
        return False
    sys.stdout.writelines(lines)
    return True


def warn(*warnings: str) -> None:
    for warning in warnings:
        print(f"WARNING: {one_line(warning)}", file=sys.stderr)


def one_line(text: str) -> str:
    """Replace control characters, so that a job's text can't move the cursor or break a table."""
    return _CONTROL.sub(" ", text)


def _json_object(ad: Ad, wanted: list[str]) -> dict[str, object]:
    return {name: classads.as_json(_as_list(value)) for name, value in defined_attributes(ad, wanted)}


def _as_list(value: Value) -> Value:
    """A list of plain values that was read as an expression."""
    is_plain = isinstance(value, Expr) and value.text.startswith("{") and value.text.endswith("}")
    return classads.evaluate(value, {}) if is_plain and classads.references(value) <= {"true", "false"} else value


def _json(ads: Iterable[Ad], wanted: list[str], if_empty: str) -> Iterator[str]:
    """Yield the ads as a JSON list. An empty one is `[]`, where condor_q prints nothing, so that it always parses."""
    opening = "[\n"
    for ad in ads:
        text = json.dumps(_json_object(ad, wanted), indent=2)
        # HTCondor's parsers tell an expression from a string by the escaped slashes.
        yield opening + re.sub(r'(?m)(?<=": )"/Expr\((.*)\)/"(,?)$', r'"\\/Expr(\1)\\/"\2', text)
        opening = "\n,\n"
    yield if_empty if opening == "[\n" else "\n]\n"


def _xml(ads: Iterable[Ad], wanted: list[str], gap: str) -> Iterator[str]:
    yield '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
    for ad in ads:
        rows = (
            f'    <a n="{name}">{_xml_value(_as_list(value))}</a>\n' for name, value in defined_attributes(ad, wanted)
        )
        yield f"{gap}<c>\n{''.join(rows)}</c>\n"
    yield f"{gap}</classads>\n{gap}"


def _xml_value(value: Value) -> str:
    match value:
        case None:
            return "<un/>"
        case bool():
            return f'<b v="{"t" if value else "f"}"/>'
        case int():
            return f"<i>{value}</i>"
        case float():
            return f"<r>{value:.15E}</r>" if value else "<r>0.0</r>"
        case tuple():
            return f"<l>{''.join(map(_xml_value, value))}</l>"
    tag, text = ("s", value) if isinstance(value, str) else ("e", value.text)
    return f"<{tag}>{html.escape(_NOT_IN_XML.sub('?', text), quote=False)}</{tag}>"


def _new(ads: Iterable[Ad], wanted: list[str]) -> Iterator[str]:
    opening = "{\n"
    for ad in ads:
        pairs = (f"{name} = {classads.unparse(value)}" for name, value in defined_attributes(ad, wanted))
        yield f"{opening}[ {'; '.join(pairs)} ]\n"
        opening = ",\n"
    yield "" if opening == "{\n" else "}\n"


def _columns(ads: Iterable[Ad], uses: list[Use]) -> Iterator[str]:
    options = "".join(use.options for use in uses)
    if unknown := set(options) - set("jlhVr,tng"):
        raise InputError(f"-af has no option `{unknown.pop()}`; it takes j, l, h, V, r, comma, t, n and g")
    headings = [name for use in uses if use.name == "-autoformat" for name in use.values]
    if not headings:
        formatters = [_formatter(*use.values) for use in uses]
        return ("".join([formatter(ad) for formatter in formatters]) for ad in ads)
    is_table = "h" in options and len(uses) == sum(use.name == "-autoformat" for use in uses)
    label = "ID = " * ("l" in options)
    cells: list[Callable[[Ad], str]] = [padded_id if is_table else lambda ad: label + job_id(ad)] * ("j" in options)
    for use in uses:
        cells += [_formatter(*use.values)] if use.name == "-format" else [_cell(name, options) for name in use.values]
    indent = "\t" if "t" in options else "" if "g" in options and "n" in options else " "
    separator = "," * ("," in options) + "\n" * ("n" in options) + indent
    rows: Iterable[list[str]] = ([cell(ad) for cell in cells] for ad in ads)
    if is_table:
        rows = aligned([[" ID"] * ("j" in options) + headings, *rows])
    before = "\n" if "g" in options else ""
    return (f"{before}{separator.join(row)}\n" for row in rows)


def aligned(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[*(cell.ljust(width) for cell, width in zip(row[:-1], widths, strict=False)), row[-1]] for row in rows]


def padded_id(ad: Ad) -> str:
    return f"{ad.integer('ClusterId'):>4}.{ad.integer('ProcId'):<3}"


def _caching_evaluator() -> Callable[[Value, Ad], Value]:
    """Return a function that evaluates an expression once for each distinct set of the values that it reads."""
    known: dict[str, Value] = {}

    def evaluate(expression: Value, ad: Ad) -> Value:
        names = classads.references(expression)
        values = [ad.value(name) for name in names]
        if "random" in names or any(isinstance(value, Expr | tuple) for value in values):
            return classads.evaluate(expression, ad)
        key = f"{expression} {values!r}"
        if key not in known:
            known[key] = classads.evaluate(expression, ad)
        return known[key]

    return evaluate


def _reader(text: str, *, raw: bool = False) -> Callable[[Ad], Value]:
    evaluate = _caching_evaluator()
    if not _NAME.fullmatch(text) or text.lower() in ("currenttime", "true", "false"):
        expression = classads.parse(text)
        return lambda ad: expression if raw else evaluate(expression, ad)

    def read(ad: Ad) -> Value:
        value = ad.value(text)
        return evaluate(value, ad) if type(value) is Expr and not raw else value

    return read


def _cell(text: str, options: str) -> Callable[[Ad], str]:
    read = _reader(text, raw="r" in options)
    show = classads.unparse_old if "V" in options or "r" in options else _plain
    label = f"{text} = " if "l" in options else ""
    return lambda ad: label + show(read(ad))


def _plain(value: Value) -> str:
    return str(value) if type(value) in (str, int) else classads.unparse_old(value)


def _formatter(template: str, text: str) -> Callable[[Ad], str]:
    template = template.replace("\\n", "\n").replace("\\t", "\t")
    read = _reader(text)

    def convert(conversion: re.Match[str], value: Value) -> str:
        width, letter = conversion.groups()
        if not letter:
            return "%"
        if letter in "svV":
            return f"%{width}s" % (classads.unparse_old(value) if letter == "V" else _plain(value))
        if not isinstance(value, int | float) or abs(value) == float("inf") or value != value:
            return ""
        return f"%{width}{letter}" % (int(value) if letter in "diouxX" else value)

    def formatted(ad: Ad) -> str:
        value = read(ad)
        if value is None and "%v" not in template.lower():
            value = ad.value(text)  # an expression that needs a machine, such as Requirements, is shown as written
            if value is None:
                return ""
        return _CONVERSION.sub(lambda conversion: convert(conversion, value), template)

    return formatted
