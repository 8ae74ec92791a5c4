"""Parses and evaluates ClassAd expressions with classad2. Text is checked first, since a long one can crash it."""

import functools
import itertools
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Literal, NamedTuple

from translators.ad import Ad, Expr, Value
from translators.errors import InputError

MAX_EXPRESSION_LENGTH = 100_000
MAX_OPERATORS = 1_000  # classad2 recurses once for each; a small thread stack holds about 2,000
MAX_NESTING = 100
MAX_WORK = 1_000_000  # the size of an expression once every attribute that it names is written out in it
MAX_GROWTH = 100_000_000  # the size that functions which multiply text could reach
MAX_MATCH_STEPS = 50_000  # of a regular expression, from one place in the text; about 2 ms

ERROR = Expr("error")

# A quote that is never closed runs to the end, so that no scan starts over inside it.
_QUOTED = r""""(?:[^"\\]++|\\.?)*+(?:"|\Z)|'(?:[^'\\]++|\\.?)*+(?:'|\Z)"""
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(rf"{_QUOTED}|[\w.]+|&&|\|\||=[?!]=|[<>=!]=|\?:|\S", re.DOTALL)
_OPERATOR = re.compile(r"&&|\|\||=[?!]=|[<>=!]=|[-+*/%<>&|^?!~.\[]|is(?:nt)?\b", re.IGNORECASE)
_OLD_STRING = re.compile(r'"((?:[^"\\]++|\\"(?!\s*+\Z)|\\)*+)("|\Z)')
_ARITHMETIC = re.compile(r"(?:[0-9]{1,18}+(?![0-9])|[-+*/%(). ]){1,60}+")
_MULTIPLIER = re.compile(r"\b(?:join|regexps|replace|replaceall|evalineachcontext|countmatches)\s*+\(")
_MATCHER = re.compile(r"(?:stringlist_?)?regexp(?:s|member)?|replace(?:all)?", re.IGNORECASE)
# Prefixes for a regular expression. The library gives an error for a match that passes its limit.
_LIMITED, _ALWAYS_MATCHES = f"(*LIMIT_MATCH={MAX_MATCH_STEPS})", "(*ACCEPT)"
_COMPUTED_EVAL = re.compile(r'\beval\s*+\((?!\s*+"[\w.]*+"\s*+\))')
_WHOLE_AD = re.compile(r"\b(?:my|target|self|parent|root|toplevel)\b(?!\s*+\.)")
_LARGE_INTEGER = re.compile(r"(?<![\w.])[0-9]{19,}+(?![\w.])")
# The library prints lists and records over several lines, and 7.5 as 7.500000000000000E+00.
_LAYOUT = re.compile(rf"{_QUOTED}|(?P<opener>[,(]?) *+\n\s*+|(?<![\w.])(?P<real>[0-9]\.[0-9]{{15}}E[-+][0-9]+)")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_CURLY_QUOTES = re.compile("[\u2018\u2019\u201c\u201d\u201e]")
_OLD_OPERATORS = {" is ": " =?= ", " isnt ": " =!= "}
_KEYWORDS: dict[str, Value] = {"true": True, "false": False, "undefined": None}


@functools.cache
def _library() -> ModuleType:
    """Import classad2 without reading this machine's HTCondor configuration, unless CONDOR_CONFIG names one."""
    was_set = "CONDOR_CONFIG" in os.environ
    os.environ.setdefault("CONDOR_CONFIG", "ONLY_ENV")
    try:
        # Importing htcondor2 gives classad2 a pool's rules for CurrentTime, MY and TARGET.
        import classad2
        import htcondor2  # noqa: F401
    finally:
        if not was_set:  # left set, it would reach the host program's children, and jobs through getenv
            os.environ.pop("CONDOR_CONFIG", None)
    return classad2  # type: ignore[no-any-return]


def bindings() -> Any:
    """The module htcondor2."""
    _library()
    return sys.modules["htcondor2"]


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Value:
    """Read an expression as submit files and command lines write it, where a backslash is no escape but in `\\"`."""
    text = text.strip()
    if (string := _OLD_STRING.fullmatch(text)) and string[2]:
        return string[1].replace('\\"', '"')
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise InputError(f"the expression is longer than the limit of {MAX_EXPRESSION_LENGTH:,} characters")
    if len(text) < 10 and text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]{1,18}\.[0-9]+", text):
        return float(text)
    new = _OLD_STRING.sub(_new_string, text)
    try:
        return Expr(_LAYOUT.sub(_compact, str(_tree(new))).strip())
    except (ValueError, SystemError):
        raise InputError("the expression has an escape that gives no valid character") from None


def _new_string(old: re.Match[str]) -> str:
    quoted = quote(old[1].replace('\\"', '"'))
    return quoted if old[2] else quoted[:-1]


def _compact(found: re.Match[str]) -> str:
    if found["real"]:
        number = repr(float(found["real"]))
        return found[0] if "e" in number or number == "inf" else number
    return found[0] if found["opener"] is None else found["opener"] or " "


def is_expression(text: str) -> bool:
    try:
        parse(text)
    except InputError:
        return False
    return True


def alternative(value: Value) -> str:
    """An expression as an operand of `||`, in parentheses only if it needs them."""
    text = unparse(value)
    return f"({text})" if any(token[0] == "?" for token in _outermost(text)) else text


def quote(text: str) -> str:
    return '"' + re.sub(r'[\\"\n\r\t]', lambda special: _ESCAPES[special[0]], text) + '"'


def unparse(value: Value) -> str:
    """New ClassAd syntax."""
    match value:
        case None:
            return "undefined"
        case bool():
            return "true" if value else "false"
        case str():
            return quote(value)
        case tuple():
            return "{ " + ",".join(map(unparse, value)) + " }"
        case float() if not math.isfinite(value):
            return f'real("{value}")'
    return str(value)


def as_json(value: Value) -> object:
    """As in HTCondor's JSON, which has a string for an expression, and so for a number that is not finite."""
    if isinstance(value, tuple):
        return list(map(as_json, value))
    if isinstance(value, Expr) or (isinstance(value, float) and not math.isfinite(value)):
        return f"/Expr({unparse(value)})/"
    return value


def unparse_old(value: Value) -> str:
    """Old syntax, as `-long` and submit files have it. It has no way to write a line break, so `\\n` stands in."""

    def old(token: re.Match[str]) -> str:
        if token[0][0] != '"':
            return _OLD_OPERATORS.get(token[0], token[0])
        return token[0].replace("\\\\", "\\").replace("\\'", "'")

    if isinstance(value, str):
        return '"' + value.replace('"', '\\"').replace("\n", "\\n") + '"'
    return re.sub(f"{_QUOTED}| is(?:nt)? ", old, unparse(value))


def evaluate(expression: Value, ad: Mapping[str, Value], target: Mapping[str, Value] | None = None) -> Value:
    """The value of an expression in `ad`: None if undefined, ERROR if in error or past a limit."""
    return _evaluate(expression, ad, target, _LIMITED) if isinstance(expression, Expr) else expression


def is_cut_off(expression: Value, ad: Mapping[str, Value]) -> bool:
    """For an expression that gave ERROR: whether that is because a regular expression passed MAX_MATCH_STEPS."""
    return isinstance(expression, Expr) and _evaluate(expression, ad, None, _ALWAYS_MATCHES) != ERROR


def _evaluate(expression: Expr, ad: Mapping[str, Value], target: Mapping[str, Value] | None, prefix: str) -> Value:
    ad, target = (each if isinstance(each, Ad) else Ad(each) for each in (ad, target or {}))
    names = _reachable(expression, ad, target)
    if _too_costly(expression, ad, target):
        return ERROR
    try:
        tree = _prefixed_tree(expression.text, prefix)
        return _plain(tree.eval(_native(ad, names, prefix), _native(target, names, prefix)))
    except (_library().ClassAdException, RuntimeError, ValueError, SystemError, InputError):
        return ERROR


def constant(text: str) -> Value:
    """The value of an expression that stands alone; None if the text is no expression."""
    if not _ARITHMETIC.fullmatch(text):
        return evaluate(parse(text), {}) if is_expression(text) else None
    # Sums such as `$(Process) + 1` differ for each job, and are too small to need the checks.
    try:
        return _plain(_library().ExprTree(text).eval())
    except _library().ClassAdException:
        return None


def is_true(value: Value) -> bool:
    return isinstance(value, int | float) and value != 0


def matcher(expression: Value) -> Callable[[Ad], bool]:
    """A test for many ads, which evaluates once for each distinct set of the values that it reads."""
    names = sorted(references(expression))
    known: dict[str, bool] = {}

    def matches(ad: Ad) -> bool:
        values = [ad.value(name) for name in names]
        if any(isinstance(value, Expr | tuple) for value in values):
            return is_true(evaluate(expression, ad))
        key = repr(values)
        if key not in known:
            known[key] = is_true(evaluate(expression, ad))
        return known[key]

    return matches


def references(expression: Value) -> frozenset[str]:
    """Every word that could name an attribute, in lower case and without `MY.` or `TARGET.`."""
    if isinstance(expression, tuple):
        return frozenset().union(*map(references, expression))
    return _words(expression.text) if isinstance(expression, Expr) else frozenset()


def clauses(text: str) -> list[str]:
    """Split a parsed expression into the conditions that `&&` joins, through any parentheses."""
    return [clause for clause in operands(text, "&&") if clause]


def operands(text: str, operator: Literal["&&", "||"]) -> list[str]:
    """What that operator joins, through any parentheses. Text that it does not hold together comes back whole."""
    found, waiting = [], [text]
    while waiting:
        outside = _outermost(text := waiting.pop().strip())
        symbols = [token[0] for token in outside]
        if symbols == ["(", ")"]:
            waiting.append(text[1:-1])
        elif operator not in symbols or "?" in symbols or (operator == "&&" and "||" in symbols):
            found.append(text)
        else:
            edges = [0, *(edge for token in outside if token[0] == operator for edge in token.span()), len(text)]
            waiting += reversed([text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])
    return found


def _outermost(text: str) -> list[re.Match[str]]:
    """The tokens that no bracket encloses."""
    outside, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth -= token[0] in (")", "]", "}")
        if depth == 0:
            outside.append(token)
        depth += token[0] in ("(", "[", "{")
    return outside


@functools.lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    # `eval("Name")` reads an attribute through a string.
    bare = text if "eval" in text.lower() or "'" in text else _without_strings(text)
    return frozenset(re.findall(r"[a-z_]\w*", bare.lower())) - {"my", "target"}


def _reachable(expression: Expr, *ads: Mapping[str, Value]) -> set[str]:
    """Converting only what an expression can read is much quicker than converting whole ads."""
    found: set[str] = set()
    waiting = set(references(expression))
    while waiting:
        found.add(name := waiting.pop())
        for ad in ads:
            if name in ad:
                waiting |= references(ad[name]) - found
    return found


class _Shape(NamedTuple):
    size: float
    multipliers: int
    mentions: tuple[tuple[str, int], ...]
    has_list: bool
    repeats: float  # how often the attributes of a record inside the expression can make it run


@functools.lru_cache(maxsize=4096)
def _shape(text: str) -> _Shape:
    text = text.lower()
    bare = _without_strings(text)
    mentions = Counter(re.findall(r"[a-z_]\w*+", text if "eval" in text or "'" in text else bare))
    bound = re.findall(r"(?<!\w)(\w++)'?\s*+=(?![=?]|!=)", text) if "[" in bare else []
    repeats = math.prod(max(1.0, mentions[name] - 1.0) for name in bound)
    # What a computed name reads can't be known beforehand, nor whether a record's list holds itself.
    computed = ("eval" in bare and _COMPUTED_EVAL.search(text)) or _WHOLE_AD.search(bare)
    size = math.inf if computed or ("{" in bare and any(mentions[name] > 1 for name in bound)) else len(text)
    return _Shape(size, len(_MULTIPLIER.findall(bare)), tuple(mentions.items()), "{" in bare, repeats)


def _too_costly(expression: Expr, *ads: Ad) -> bool:
    """The library keeps no results, so `A = B + B`, `B = C + C` and so on would take it for ever."""
    costs: dict[str, tuple[float, float]] = {}
    path: set[str] = set()
    circular = has_list = False

    def cost(value: Value) -> tuple[float, float]:
        nonlocal circular, has_list
        if not isinstance(value, Expr | tuple):
            return (len(value) / 100 if isinstance(value, str) else 0), 0
        if len(path) > MAX_NESTING:
            return math.inf, 0
        shape = _shape(unparse(value))
        size, multipliers = shape.size, float(shape.multipliers)
        has_list |= shape.has_list
        for name, count in shape.mentions:
            circular |= name in path
            if name not in costs:
                costs[name] = (0, 0)
                path.add(name)
                found = [cost(ad.value(name)) for ad in ads]
                path.remove(name)
                costs[name] = (max(each[0] for each in found), max(each[1] for each in found))
            size += count * costs[name][0]
            multipliers += count * costs[name][1]
        return size * shape.repeats, multipliers * shape.repeats

    size, multipliers = cost(expression)
    # The library stops at a circle of attributes, unless it goes through a list.
    if size > MAX_WORK or (circular and has_list):
        return True
    return bool(multipliers) and (multipliers + 1) * math.log(max(2, size / (multipliers + 1))) > math.log(MAX_GROWTH)


def _without_strings(text: str) -> str:
    return re.sub(f"{_QUOTED}|{_COMMENT}", '""', text, flags=re.DOTALL)


def _native(ad: Mapping[str, Value], names: set[str], prefix: str) -> Any:
    native = _library().ClassAd()
    for name in names:
        if (value := ad.get(name)) is not None:  # None stands for absent, so the other ad's attribute shows through
            simple = type(value) is bool or (type(value) is int and abs(value) < 2**63)
            native[name] = value if simple else _prefixed_tree(unparse(value), prefix)
    return native


@functools.lru_cache(maxsize=4096)
def _prefixed_tree(text: str, prefix: str) -> Any:
    """With `prefix` put before each regular expression, which is always its function's first argument."""
    tree = _tree(text)
    if not _MATCHER.search(text):
        return tree
    in_pattern, previous = [False], ""  # for each bracket that is open

    def rewritten(token: re.Match[str]) -> str:
        nonlocal previous
        word, name, previous = token[0], previous, token[0]
        if word in ("(", "[", "{"):
            in_pattern.append(word == "(" and bool(_MATCHER.fullmatch(name)))
            return word + f'strcat("{prefix}",' * in_pattern[-1]
        if word in (")", "]", "}"):
            return ")" * in_pattern.pop() + word
        if word == "," and in_pattern[-1]:
            in_pattern[-1] = False
            return "),"
        return word

    return _library().ExprTree(_TOKEN.sub(rewritten, str(tree)))


@functools.lru_cache(maxsize=4096)
def _tree(text: str) -> Any:
    if "\xa0" in text:
        text = re.sub(f"({_QUOTED})|\xa0", lambda found: found[1] or " ", text, flags=re.DOTALL)
    bare = _without_strings(text)
    if _CURLY_QUOTES.search(bare):
        raise InputError('the expression has a curly quote, as word processors type them; use a plain " instead')
    if len(_OPERATOR.findall(bare)) > MAX_OPERATORS:
        raise InputError(f"the expression has more than the limit of {MAX_OPERATORS:,} operators; use member()")
    depths = itertools.accumulate(1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", bare))
    if max(depths, default=0) > MAX_NESTING:
        raise InputError(f"the expression has brackets nested deeper than the limit of {MAX_NESTING}")
    if any(len(digits) > 19 or int(digits) >= 2**63 for digits in _LARGE_INTEGER.findall(bare)):
        raise InputError("the expression has an integer that does not fit in 64 bits; put it in quotes to keep it")
    try:
        # A lone surrogate, from an undecodable file name, would crash the library.
        return _library().ExprTree(text.encode(errors="replace").decode().replace("\0", "?"))
    except (_library().ClassAdException, ValueError):
        shown = text if len(text) < 200 else text[:200] + "..."
        raise InputError(f"`{shown}` is not a ClassAd expression; check its quotes, operators and brackets") from None


def _plain(result: Any) -> Value:
    library = _library()
    if isinstance(result, library.Value):
        return None if result is library.Value.Undefined else ERROR
    if isinstance(result, list):
        return tuple(map(_plain, result))
    if isinstance(result, str | int | float):
        return result
    return Expr(repr(result))
