"""What a CE's account of a failure means, and what the user can do about it."""

import re
from typing import NamedTuple

from backends.arc.rest import Rest
from backends.base import HoldCode, PermanentError
from translators.reasons import Cause
from translators.runner.record import Record

_MAX_WORDS = 600
_URL_SECRETS = re.compile(r"(?<=://)[^/@\s]*@|(?<=\S)\?\S+")  # a password, or the query of a signed URL
_COMPLAINT = re.compile(r"^(?:\w+: error: |ERROR: |qsub: |bsub: ).*", re.MULTILINE)
_STAGING_CURES = (
    (
        r"(davs|https)://(?!.*relativeuri).*Forbidden|Forbidden.*(davs|https)://(?!.*relativeuri)",
        "Check that your credential may use the URL. ARC 6 and an XRootD server also need `;relativeuri=yes` after "
        "the URL's port.",
    ),
    ("", "Check the URL, and that the CE may reach it with your credential."),
)


class Verdict(NamedTuple):
    error: PermanentError
    never_ran: bool = False
    evicted: bool = False
    after_payload: bool = False  # the payload's own ending stands, and its other outputs are whole


def judge(rest: Rest, id: str, failed: str, record: Record | None) -> Verdict | None:
    """Turn the CE's failure text into a hold reason. None if the job's own record says the same better."""
    host, words = rest.host, brief(failed)

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, failed, re.IGNORECASE))

    def error(what: str, cure: str, code: int = HoldCode.SITE, cause: Cause = Cause.OTHER) -> PermanentError:
        return PermanentError(f"{what}: {words}. {cure}", code, cause=cause)

    # Those that quote file names come first, since a name may hold any of the words below.
    if says(r"^User file: .* - Timeout waiting"):
        late = error(f"{host} gave up waiting for the inputs", "Release the job.", HoldCode.INPUT_TRANSFER)
        return Verdict(late, never_ran=True, evicted=True)
    if says(r"^User file: "):
        refused = error(f"{host} refused an input", "Release the job to send it again.", HoldCode.INPUT_TRANSFER)
        return Verdict(refused, never_ran=True)
    if says(r"\A\s*(Failed in (data staging|files)|Data (staging|download|upload) failed)"):
        cure = next(cure for pattern, cure in _STAGING_CURES if says(pattern))
        if record or rest.record(id).get("failedstate") == "FINISHING":
            return Verdict(
                error(f"{host} could not send an output", cure, HoldCode.OUTPUT_TRANSFER), after_payload=True
            )
        return Verdict(error(f"{host} could not fetch an input", cure, HoldCode.INPUT_TRANSFER), never_ran=True)
    if says("submission to LRMS failed"):
        complaints = _COMPLAINT.findall(rest.diagnose(id, "errors") or "")
        words = brief("\n".join(dict.fromkeys(complaints))) or words
        if "RunTimeEnvironment" in words:
            missing = error(f"{host} lacks a runtime environment", "Correct `arc_rte`, or choose another site.")
            return Verdict(missing, never_ran=True)
        cure = "Check the queue, and the CPUs, memory and time that the job asks for."
        return Verdict(error(f"the batch system behind {host} refused the job", cure), never_ran=True)
    if says(r"job timeout|(wall|cpu) ?time|time limit|killed:? (wall|cput)"):
        cure = "Ask for more with `batch_runtime`."
        return Verdict(error(f"the job ran out of time at {host}", cure, HoldCode.EXECUTE_DURATION))
    if says(r"memory|\b[pv]?mem\b"):
        cure = "Ask for more with `request_memory`."
        what = f"the job ran out of memory at {host}"
        return Verdict(error(what, cure, HoldCode.OUT_OF_RESOURCES, Cause.OUT_OF_MEMORY))
    if says("cancel"):
        return Verdict(error(f"the job was cancelled at {host}", "Release it to run it again."))
    if says("node fail|preempt"):
        return Verdict(error(f"the job lost its node at {host}", "Release it to run it again."), evicted=True)
    if record and record.exit_code != 0 and says(r"\A\s*LRMS error"):
        return None
    return Verdict(error(f"the job failed at {host}", "Release it to run it again."))


def brief(words: str) -> str:
    """A site's words as one printable line, without what may be secret in a URL."""
    line = "; ".join(filter(None, (" ".join(each.split()).rstrip(".") for each in words.splitlines())))
    line = "".join(filter(str.isprintable, _URL_SECRETS.sub("", line[: 10 * _MAX_WORDS])))
    return line if len(line) <= _MAX_WORDS else line[:_MAX_WORDS] + "..."
