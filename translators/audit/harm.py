"""Which dropped lines can change a job's result or its limits."""

import re

from translators.fates.unclaimed import has_known_meaning
from translators.job import Command, FateKind
from translators.translation import Fate

# Without these a job does the same, perhaps at another time or on another node, and with other mail or logs.
_HARMLESS = re.compile(
    r"request_disk|rank|priority|nice_user|notif(ication|y_user)|email_attributes|stream_.*|accounting_group_user"
    r"|batch_(name|id)|description|log_xml|job_ad_information_attrs|ulog_execute_attrs|submit_event_.*"
    r"|job_machine_attrs.*|match_list_length|starter_.*|manifest.*|dont_encrypt_.*|next_job_start_delay"
    r"|max_job_retirement_time|want_graceful_removal|load_profile|run_as_owner|--(mail|comment|nice).*"
    r"|-(m|r|R|ac|js|soft .*)"
)
# An attribute that nothing is known to read is taken for a label, unless its name sounds like a request.
_ASKS = re.compile(
    r"\+(remote_(?!should|when).*|(max|min|request|require).*|.*(singularity|container|docker|image|walltime).*|wantioproxy)"
)


def is_harmful(command: Command, fate: Fate, language: str) -> bool:
    """What the reader of a submit file drops, such as a misspelt command, HTCondor ignores too."""
    if fate.kind is not FateKind.DROPPED:
        return False
    if command.fate is FateKind.DROPPED and language == "submit" and not any(map(has_known_meaning, command.means)):
        return command.name in ("queue", "include")  # the audit runs no command, so it has not seen their jobs
    return any(map(_matters, command.means or (command.name,)))


def _matters(meaning: str) -> bool:
    if meaning.startswith("+"):
        return has_known_meaning(meaning) or bool(_ASKS.fullmatch(meaning))
    return not _HARMLESS.fullmatch(meaning)
