"""The rules that turn commands into attributes."""

import re
from collections.abc import Callable
from functools import partial

from translators.ad import Expr, Value
from translators.classad import classads, cron, known, own_attributes
from translators.classad.jobad import NOTIFICATIONS, ON_HOLD
from translators.errors import InputError
from translators.htcondor.read import payload, values
from translators.htcondor.read.environment import environment
from translators.htcondor.read.settings import Attributes, Rule, Settings, full_path
from translators.job import KIB, MIB, FateKind, Status

DEFAULT_MAX_RETRIES = 2
MAX_MEMORY_STEPS = 100

_CONVERTERS: dict[str, Callable[[str], Value]] = {
    "text": str,
    "unquoted": values.unquoted,
    "expression": classads.parse,
    "integer": values.integer,
    "flag": values.flag,
    "signal": values.signal_name,
}
_SIZE_UNITS = {
    "request_memory": MIB,
    "request_disk": KIB,
    "gpus_minimum_memory": MIB,
    "image_size": KIB,
    "disk_usage": KIB,
}
_DURATIONS = ("batch_runtime", "allowed_job_duration", "allowed_execute_duration")
# Attributes of jobs and machines that can stand alone for an amount.
_MEASURES = re.compile(r"(?:total|detected|request|machine).*|.*(?:usage|size)|cpus|gpus|memory|disk")
_CREDENTIALS = {
    "proxy": ("x509userproxy", "use_x509userproxy", "my.x509userproxy", own_attributes.PROXY_FILE),
    "token": ("scitokens_file", "use_scitokens", "my.scitokensfile", own_attributes.TOKEN_FILE),
}
_REMAP_ENTRY = re.compile(r"(?:\\.|[^\\;])++")
_DAY = 86400
# The gateway gives these out, and its store relies on them.
_RESERVED = ("clusterid", "procid")


def rule_for(name: str, written: str) -> Rule | None:
    """The rule of a canonical command or `my.attribute` that stands alone. `written` is its name in the file."""
    if name.startswith("my."):
        attribute = written[1:] if written[0] in "+-" else written[len("my.") :]
        return None if name == "my.myproxypassword" else partial(_custom, name, attribute)
    entry = known.lookup(name)
    if not entry or entry.kind == "retired":
        return None
    if name not in known.COMMANDS and name.startswith(("request_", "require_")):
        return partial(_simple, name, entry.attribute[:7] + written[8:], classads.parse)
    command = known.canonical(name.removeprefix("remote_"))
    if command in _SIZE_UNITS:
        return partial(_amount, name, entry.attribute, partial(_request, unit=_SIZE_UNITS[command]))
    if command in ("request_cpus", "request_gpus"):
        return partial(_amount, name, entry.attribute, _request)
    if command in _DURATIONS:
        return partial(_amount, name, entry.attribute, _seconds)
    if name in ("arc_rsl", "remote_universe"):
        return None
    if name not in known.COMMANDS and entry.kind in ("rule", "path"):
        return partial(_simple, name, entry.attribute, values.unquoted)
    if entry.kind == "path":
        return partial(_path, name, entry.attribute)
    return None if entry.kind == "rule" else partial(_simple, name, entry.attribute, _CONVERTERS[entry.kind])


def _simple(command: str, attribute: str, convert: Callable[[str], Value], settings: Settings) -> Attributes:
    text = settings[command]
    return {attribute: convert(text)} if text else {}


def _path(command: str, attribute: str, settings: Settings) -> Attributes:
    name = settings[command]
    return {attribute: full_path(settings.iwd(), name)} if name else {}


def _custom(key: str, attribute: str, settings: Settings) -> Attributes:
    if not re.fullmatch(r"[A-Za-z_]\w*", attribute, re.ASCII):
        raise settings.error(key, "an attribute's name has only letters, digits and _, and starts with a letter")
    if attribute.lower() in _RESERVED:
        settings.judge(key, FateKind.DROPPED, "job ids are given out at submit; remove the line")
        return {}
    return {attribute: classads.parse(settings[key] or "undefined")}


def _amount(command: str, attribute: str, convert: Callable[[str], Value], settings: Settings) -> Attributes:
    attributes = _simple(command, attribute, convert, settings)
    value = attributes.get(attribute)
    word = value.text if isinstance(value, Expr) else ""
    if word.isidentifier() and not _MEASURES.fullmatch(word.lower()) and not _is_attribute(word, settings):
        advice = f"write a number, or $({word}) for a macro"
        settings.warn(command, f"`{word}` is read as an attribute, which this file does not set; {advice}")
    return attributes


def _seconds(text: str) -> Value:
    if (text[0].isdigit() and not classads.is_expression(text)) or text[0] == '"':
        raise InputError(f"{values.shown(text)} is not a number of seconds; for two hours write 7200 or 2*60*60")
    return _request(text)


def _request(text: str, unit: int = 0) -> Value:
    if unit and (amount := values.size(text, unit)) is not None:
        return amount
    if unit and text[0].isdigit() and not classads.is_expression(text):
        raise InputError(f"{values.shown(text)} is not a size; write a number and K, M, G or T, such as 1.5GB")
    value = classads.parse(text)
    if isinstance(value, str) or (isinstance(value, int | float) and value < 0):
        raise InputError(f"{values.shown(text)} must be a number that is not negative, without quotes")
    return value


def _defaults(settings: Settings) -> Attributes:
    return {"ClusterId": settings.context.cluster, "JobPrio": 0, "RequestCpus": 1, "Requirements": True}


def _state(settings: Settings) -> Attributes:
    notification = values.choice(settings["notification"] or "never", NOTIFICATIONS)
    attributes: Attributes = {"JobStatus": Status.IDLE.value, "JobNotification": NOTIFICATIONS.index(notification)}
    if values.flag(settings["hold"] or "false"):
        attributes |= ON_HOLD
    return attributes


def _retries(settings: Settings) -> Attributes:
    attributes: Attributes = {}
    for command in ("max_retries", "success_exit_code"):
        attributes |= _simple(command, known.COMMANDS[command].attribute, values.integer, settings)
    until = _simple("retry_until", "", classads.parse, settings).get("")
    if isinstance(until, str | float):
        raise InputError("it must be an exit code or a condition")
    own = _simple("on_exit_remove", "OnExitRemove", classads.parse, settings)
    if not attributes and until is None:
        return own
    success = "JobSuccessExitCode" if "JobSuccessExitCode" in attributes else "0"
    conditions = [f"NumJobCompletions > JobMaxRetries || ExitCode =?= {success}"]
    if until is not None:
        conditions.append(f"ExitCode =?= {until}" if type(until) is int else classads.alternative(until))
    conditions += map(classads.alternative, own.values())
    return {"JobMaxRetries": DEFAULT_MAX_RETRIES, **attributes, "OnExitRemove": Expr(" || ".join(conditions))}


def _memory_steps(settings: Settings) -> Attributes:
    def mebibytes(text: str, before: int) -> int:
        amount = values.size(text, MIB)
        if amount is None:
            value = classads.evaluate(classads.parse(text), {"RequestMemory": before})
            if not isinstance(value, int | float) or not 0 < value < 2**62:
                raise InputError(f"{values.shown(text)} is neither a size nor an expression in RequestMemory")
            amount = int(value)
        return amount

    listed, most = settings["retry_request_memory"], settings["retry_request_memory_max"]
    increase = settings["retry_request_memory_increase"]
    if not (listed or most or increase):
        return {}
    steps = [values.size(settings["request_memory"], MIB) or 0]
    if listed:
        for text in re.split(r",(?![^(){}]{0,200}[)}])", listed):
            settings.last = "retry_request_memory"
            steps.append(mebibytes(text.strip(), steps[-1]))
    elif not most or not increase:
        command = "retry_request_memory_max" if most else "retry_request_memory_increase"
        raise settings.error(command, "retry_request_memory_max and retry_request_memory_increase go together")
    else:
        settings.last = "retry_request_memory_max"
        limit = mebibytes(most, steps[0])
        settings.last = "retry_request_memory_increase"
        while steps[-1] < limit and len(steps) <= MAX_MEMORY_STEPS + 1:
            added = values.size(increase, MIB)
            steps.append(min(limit, mebibytes(increase, steps[-1]) if added is None else steps[-1] + added))
    if len(steps) > MAX_MEMORY_STEPS + 1 or steps != sorted(set(steps)):
        raise InputError(f"each try must ask for more memory than the one before, in at most {MAX_MEMORY_STEPS} steps")
    return {own_attributes.MEMORY_STEPS: tuple(steps[1:])}


def _gpu_runtime(settings: Settings) -> Attributes:
    def encoded(text: str) -> Value:
        version = re.fullmatch(r"([0-9]{1,3})(?:\.([0-9]{1,2}))?", text)
        return int(version[1]) * 1000 + int(version[2] or 0) * 10 if version else classads.parse(text)

    return _simple("gpus_minimum_runtime", "GPUsMinRuntime", encoded, settings)


def _accounting(settings: Settings) -> Attributes:
    attributes: Attributes = {}
    group, user = settings["accounting_group"], settings["accounting_group_user"]
    if values.flag(settings["nice_user"] or "false"):
        attributes["NiceUser"], group = True, group or "nice-user"
    if group or user:
        if not (user or settings.context.read_variables):
            asker = "accounting_group" if settings["accounting_group"] else "nice_user"
            settings.warn(asker, f"{settings.context.lacking('USER')}, so the group's user is not shown")
        user = user or settings.context.environ.get("USER", "")
        names = {"AcctGroup": group, "AcctGroupUser": user, "AccountingGroup": ".".join(filter(None, (group, user)))}
        attributes |= {attribute: name for attribute, name in names.items() if name}
    if limits := settings["concurrency_limits"]:
        attributes["ConcurrencyLimits"] = ",".join(sorted(re.findall(r"[^\s,]+", limits.lower())))
    return attributes


def _credentials(settings: Settings) -> Attributes:
    """The files that the job itself gets."""
    attributes: Attributes = {}
    for kind, (named, wanted, custom, attribute) in _CREDENTIALS.items():
        if name := settings[named] or values.unquoted(settings[custom]):
            attributes[attribute] = full_path(settings.iwd(), name)
        elif values.flag(settings[wanted] or "false") and (usual := settings.context.find_credential(kind)):
            attributes[attribute] = usual
    return attributes


def _schedule(settings: Settings) -> Attributes:
    fields = {command: settings[command] for command in cron.COMMANDS}
    if fault := any(fields.values()) and cron.fault(tuple(fields.values())):
        for command in filter(fields.get, fields):
            settings.judge(command, FateKind.DROPPED, f"{fault}, so the job is held")
    return {}


def _deferral(settings: Settings) -> Attributes:
    for command in ("deferral_time", "deferral_window", "deferral_prep_time"):
        text = settings[command]
        value = classads.constant(text) if text else 0
        if text.isidentifier() and not _is_attribute(text, settings) and text.lower() not in ("currenttime", "qdate"):
            settings.warn(command, f"`{text}` is no time, so it has no effect; write seconds, as in time() + 3600")
        elif isinstance(value, int | float) and value < 0:
            settings.warn(command, "it is negative, so it has no effect; write a number of seconds")
        elif command == "deferral_time" and text.isdecimal() and 0 < int(text[:18]) < settings.context.now - _DAY:
            settings.warn(command, f"that Unix time is long past; for so many seconds from now, write time() + {text}")
    return {}


def _remaps(settings: Settings) -> Attributes:
    for entry in _REMAP_ENTRY.findall(values.unquoted(settings["transfer_output_remaps"])):
        signs = re.sub(r"\\.|://.*", "", entry).count("=")
        if entry.strip() and (not signs or (signs > 1 and "," in entry)):
            cause = f"{values.shown(entry.strip())} is not one remap"
            settings.warn("transfer_output_remaps", f'{cause}; write them as in "a = dir/a; b = dir/b"')
    return {}


def _is_attribute(word: str, settings: Settings) -> bool:
    return bool(settings.macros.lookup(f"my.{word.lower()}"))


def _extra_xrsl(settings: Settings) -> Attributes:
    """All spellings count, since each holds relations of its own."""
    spellings = ("arc_rsl", *known.COMMANDS["arc_rsl"].aliases)
    parts = [text for key in spellings if (text := values.unquoted((settings.macros.lookup(key) or "").strip()))]
    return {"ArcRSL": "".join(parts[:1] + [part.removeprefix("&") for part in parts[1:]])} if parts else {}


# These apply to every job, whatever its file sets.
RULES: tuple[Rule, ...] = (
    _defaults,
    payload.universe,
    payload.folder,
    payload.files,
    payload.outputs,
    payload.java,
    environment,
    _state,
    _retries,
    _memory_steps,
    _gpu_runtime,
    _accounting,
    _credentials,
    _schedule,
    _deferral,
    _remaps,
    _extra_xrsl,
    partial(payload.stream, "input", "In"),
    partial(payload.stream, "output", "Out"),
    partial(payload.stream, "error", "Err"),
    payload.arguments,
)
