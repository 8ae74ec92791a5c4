"""Writes jobs as ADL, ARC's XML language: the same request as in xRSL, plus the job's own ADL fragments."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from translators.arc import software, values
from translators.arc.compose import compose, translation
from translators.arc.facts import ArcFacts
from translators.arc.grammar import Node, Relation
from translators.arc.periods import read_period
from translators.arc.request import Request
from translators.errors import InputError
from translators.job import MIB, Job, url_scheme
from translators.translation import Order, Translation

if TYPE_CHECKING:
    from lxml.etree import _Element

TARGET = "adl"
NAMESPACE = "http://www.eu-emi.eu/es/2010/12/adl"
ARC_NAMESPACE = "http://www.nordugrid.org/es/2011/12/nordugrid-adl"

_DECLARATIONS = f'xmlns="{NAMESPACE}" xmlns:nordugrid-adl="{ARC_NAMESPACE}"'
_SECTIONS = ("ActivityIdentification", "Application", "Resources", "DataStaging")
_FRAGMENTS = {  # section: the command and the attribute that add to it
    "Application": ("arc_application", "ArcApplication"),
    "Resources": ("arc_resources", "ArcResources"),
    "DataStaging": ("arc_data_staging", "ArcDataStaging"),
}
_TEXTS = {
    "jobname": "ActivityIdentification/Name",
    "executable": "Application/Executable/Path",
    "stdin": "Application/Input",
    "stdout": "Application/Output",
    "stderr": "Application/Error",
    "gmlog": "Application/LoggingDirectory",
    "priority": "Application/nordugrid-adl:Priority",
    "rerun": "Application/nordugrid-adl:Rerun",
    "starttime": "Application/nordugrid-adl:StartTime",
    "acl": "Application/nordugrid-adl:AccessControl",
    "credentialserver": "Application/nordugrid-adl:CredentialService",
    "architecture": "Resources/Platform",
    "queue": "Resources/QueueName",
    "count": "Resources/SlotRequirement/NumberOfSlots",
    "countpernode": "Resources/SlotRequirement/SlotsPerHost",
    "delegationid": "DataStaging/nordugrid-adl:DelegationID",
}
_FLAGS = {
    "dryrun": "Application/nordugrid-adl:DryRun",
    "exclusiveexecution": "Resources/SlotRequirement/ExclusiveExecution",
}
_SIZES = {"memory": "Resources/IndividualPhysicalMemory", "disk": "Resources/DiskSpaceRequirement"}
_TIMES = {"walltime": "Resources/WallTime", "cputime": "Resources/TotalCPUTime", "lifetime": "Application/WipeTime"}
_STATES = {"b": "PREPROCESSING", "q": "PROCESSING", "f": "POSTPROCESSING", "e": "TERMINAL"}
_REPEATABLE = {"Environment", "PreExecutable", "PostExecutable", "RemoteLogging", "Notification", "RuntimeEnvironment"}
_NAMED = {"Environment", "InputFile", "OutputFile"}
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Piece(NamedTuple):
    parent: str  # a path from the root
    xml: str


def needs_adl(job: Job) -> bool:
    return any(job.ad.text(attribute).strip() for _, attribute in _FRAGMENTS.values())


def write(orders: Sequence[Order], facts: ArcFacts) -> list[Translation]:
    return [_write(order, facts) for order in orders]


def _write(order: Order, facts: ArcFacts) -> Translation:
    if "<QueueName" in order.job.ad.text("ArcResources"):
        facts = replace(facts, queue="")  # the site's queue is only a default
    request = compose(order, facts, TARGET, lambda node: "".join(piece.xml for piece in _pieces(node)))
    if _NOT_XML.search(
        "".join(map(str, _leaves([node.values for node in request.nodes if isinstance(node, Relation)])))
    ):
        request.refusal = "XML can't hold a control character or bytes that are not UTF-8; remove them, or use xRSL"
    return translation(request, TARGET, "job.adl", lambda nodes: _render(request, nodes))


def _leaves(value: object) -> list[object]:
    return [leaf for item in value for leaf in _leaves(item)] if isinstance(value, list | tuple) else [value]


def _render(request: Request, nodes: Sequence[Node]) -> str:
    from lxml import etree

    root = _parse("ActivityDescription", "".join(f"<{section}/>" for section in _SECTIONS))
    programs = {name for node in nodes if node.name == "executables" for name in _leaves(node[1])}
    for piece in (piece for node in nodes for piece in _pieces(node, programs)):
        _reach(root, piece.parent).extend(_parse("piece", piece.xml))
    # Without this a CE calls the job finished whatever its exit code.
    _reach(root, "Application/Executable").extend(_parse("piece", _text("FailIfExitCodeNotEqualTo", 0)))
    for section in _FRAGMENTS:
        _merge(request, section, _reach(root, section))
    root[:] = [section for section in root if len(section)]
    etree.cleanup_namespaces(root)
    etree.indent(root)
    return etree.tostring(root, encoding="unicode") + "\n"


def _parse(tag: str, xml: str) -> "_Element":
    from lxml import etree

    # Inside an element there can be no DOCTYPE, so no entity can be declared.
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    return etree.fromstring(f"<{tag} {_DECLARATIONS}>{xml}</{tag}>".encode(errors="replace"), parser)


def _reach(element: "_Element", path: str) -> "_Element":
    for tag in path.split("/"):
        child = element.find(f"{{{NAMESPACE}}}{tag}")
        if child is None:
            element.append(child := element.makeelement(f"{{{NAMESPACE}}}{tag}"))
        element = child
    return element


def _merge(request: Request, section: str, parent: "_Element") -> None:
    """Adds the job's fragment for a section. What its other commands say wins."""
    from lxml import etree

    command, attribute = _FRAGMENTS[section]
    ledger = request.ledger
    try:
        fragment = _parse("fragment", request.job.ad.text(attribute))
        if "".join([fragment.text or "", *(child.tail or "" for child in fragment)]).strip():
            raise ValueError("there is text outside any element")
    except (etree.XMLSyntaxError, ValueError) as error:
        cause = re.sub(r", line \d+, column \d+.*", "", str(error))
        place = next(((c.file, c.line) for c in reversed(request.job.commands) if command in c.means), (None, None))
        raise InputError(f"{command} must be well-formed XML elements: {cause}", *place) from None
    ledger.exact(command, "")
    wrapped = [_tag(child) for child in fragment] == [section]
    for element in list(fragment[0] if wrapped else fragment):
        tag, name = _tag(element), element.findtext("{*}Name")
        rivals = [
            other
            for other in parent.findall(element.tag)
            if (other.findtext("{*}Name") == name if tag in _NAMED else tag not in _REPEATABLE)
        ]
        if tag == "SlotRequirement" and rivals:
            rivals[0].extend(child for child in list(element) if rivals[0].find(child.tag) is None)
        if any(not set(_facts(element)) <= set(_facts(other)) for other in rivals):
            ledger.dropped(command, f"<{tag}> conflicts with the job's other commands, which win; remove one of them")
        elif request.order.managed and (command_for := _by_gateway(element)):
            ledger.dropped(command, f"the gateway handles this <{tag}> only if {command_for} names it; move it there")
        else:
            ledger.exact(command, f"<{tag}>")
            parent.extend([] if rivals else [element])


def _tag(element: "_Element") -> str:
    return element.tag.rpartition("}")[2]


def _facts(element: "_Element") -> list[tuple[str, str]]:
    return [(part.tag, (part.text or "").strip()) for part in element.iter()]


def _by_gateway(element: "_Element") -> str:
    """The command to use for an element that would have the CE wait for, or keep, a file that nobody moves."""
    if url_scheme(element.findtext("{*}*/{*}URI") or "") not in ("", "file"):
        return ""
    commands = {"InputFile": "transfer_input_files", "ClientDataPush": "transfer_input_files", "Input": "input"}
    return (commands | {"OutputFile": "transfer_output_files"}).get(_tag(element), "")


def _element(tag: str, *children: str) -> str:
    return f"<{tag}>{''.join(children)}</{tag}>"


def _text(tag: str, value: object) -> str:
    return _element(tag, _NOT_XML.sub("?", str(value)).translate(_ESCAPES))


def _at(path: str, value: object) -> list[_Piece]:
    parent, _, tag = path.rpartition("/")
    return [_Piece(parent, _text(tag, value))]


def _pieces(node: Node, programs: set[object] | None = None) -> list[_Piece]:
    """A relation in ADL; nothing if ADL has no such thing. `programs` are the inputs to make executable."""
    if not isinstance(node, Relation) or node.operator != "=":
        return []
    match node.name:
        case name if name in _TEXTS:
            return _at(_TEXTS[name], values.single(node))
        case name if name in _FLAGS:
            return _at(_FLAGS[name], str(values.single(node).lower() in values.YES).lower())
        case name if name in _SIZES:
            return _at(_SIZES[name], int(values.single(node)) * MIB)
        case name if name in _TIMES:
            return _at(_TIMES[name], read_period(values.single(node)))
        case "arguments":
            return [_Piece("Application/Executable", _text("Argument", text)) for text in node.values]
        case "environment":
            return [_Piece("Application", _pair("Environment", row[0], row[1])) for row in values.rows(node)]
        case "notify":
            return [_Piece("Application", _notification(flags, address)) for flags, address in values.mails(node)]
        case "runtimeenvironment":
            label, *arguments = values.strings(node)
            name, version = software.split_version(label)
            parts = [_text("Name", name), _text("Version", version) * bool(version)]
            parts += (_text("Option", argument) for argument in arguments)
            return [_Piece("Resources", _element("RuntimeEnvironment", *parts))]
        case "inputfiles":
            return [_Piece("DataStaging", _input(row, row[0] in (programs or ()))) for row in values.rows(node)]
        case "outputfiles":
            return [_Piece("DataStaging", _output(row)) for row in values.rows(node)]
        case "executables" if programs is None:
            return [_Piece("", _text("IsExecutable", "true"))]
    return []


def _pair(tag: str, name: str, value: str) -> str:
    return _element(tag, _text("Name", name), _text("Value", value))


def _notification(flags: str, address: str) -> str:
    states = (_text("OnState", state) for flag, state in _STATES.items() if flag in flags)
    return _element("Notification", _text("Protocol", "email"), _text("Recipient", address), *states)


def _place(tag: str, url: str, options: Sequence[str]) -> str:
    pairs = [option.partition("=")[::2] for option in options]
    delegation = [_text("DelegationID", value) for name, value in pairs if name == "delegationid"]
    parts = [
        _text("UseIfFailure", "true") if pair == ("preserve", "yes") else _pair("Option", *pair)
        for pair in pairs
        if pair[0] != "delegationid"
    ]
    return _element(tag, _text("URI", url), *delegation, *parts)


def _input(row: tuple[str, ...], is_program: bool) -> str:
    name, source, *options = row
    # A bare number is the size of an upload, which ADL can't declare.
    place = _place("Source", source, options) if source and not source.isdigit() else ""
    return _element("InputFile", _text("Name", name), place, _text("IsExecutable", "true") * is_program)


def _output(row: tuple[str, ...]) -> str:
    name, target, *options = row
    return _element("OutputFile", _text("Name", name), _place("Target", target, options) if target else "")
