"""A hold in plain words."""

import math

from backends.base import HoldCode
from gateway.explain.wording import qedit, stderr_hint
from gateway.formatting import ending, job_id
from gateway.lifecycle import policy
from translators.ad import Ad
from translators.classad import classads, own_attributes, standard
from translators.reasons import Cause, Reason

_MEANINGS: dict[int, str] = {
    HoldCode.USER: "The job was put on hold by hand, and nothing is wrong with it.",
    HoldCode.SUBMITTED_ON_HOLD: "The job was submitted with `hold = true`, and nothing is wrong with it.",
    HoldCode.SPOOLING: "The job was submitted for spooling, and waits until its submitter calls `Schedd.spool`. If "
    "that program has ended, remove the job and submit it again.",
    HoldCode.SITE: "The site refused, cancelled or lost the job. If it refused a request, change that with "
    "`gridgate qedit`; `gridgate audit {id}` shows what was sent.",
    HoldCode.CREDENTIAL: "The site did not accept the job's proxy or token. `gridgate credentials info` shows "
    "the time left on each; renew the one that has run out.",
    HoldCode.POLICY_UNDEFINED: "gridgate itself failed on this job, and held it so that the others can go on. Please "
    "report that, with the agent's log.",
    HoldCode.CANNOT_EXECUTE: "The program could not be started. It must be built for the machine, or be a script "
    "with Unix line ends whose #! line names an interpreter that is there. A transferred executable is copied at "
    "submit, so once you have mended the file, use `gridgate retry {id} --fresh`.",
    HoldCode.CANNOT_OPEN_OUTPUT: "The file for the job's stdout or stderr could not be opened. Make its folder, "
    "and check that you may write there.",
    HoldCode.CANNOT_OPEN_INPUT: "The file named by `input` could not be read. Put it back, or make it readable.",
    HoldCode.JOB_POLICY: "The job's own periodic_hold or on_exit_hold came true. Change it with `gridgate qedit`.",
    HoldCode.OUTPUT_TRANSFER: "An output could not be brought to its place. Check that the job writes it, and that "
    "the destination exists, is writable and has room.",
    HoldCode.INPUT_TRANSFER: "An input could not be brought to the job, which therefore did not start. Put the file "
    "back or make it readable; to change the list, edit TransferInput with `gridgate qedit`.",
    HoldCode.MISSED_START: "The job could not start at its time. Released, it starts as soon as it can; to give it "
    "another time, edit DeferralTime or CronMinute and its like with `gridgate qedit`.",
    HoldCode.INPUT_TOO_LARGE: "Its inputs are over its own limit. Change MaxTransferInputMB with `gridgate qedit`.",
    HoldCode.OUTPUT_TOO_LARGE: "Its outputs are over its own limit. Change MaxTransferOutputMB with `gridgate qedit`.",
    HoldCode.BAD_IWD: "The job's folder, {iwd}, is not there. Make it again.",
}
_BY_CAUSE = {
    Cause.UNWRITABLE_OUTPUT: "An output could not be brought to its place. Check that the destination exists, "
    "is writable and has room.",
    Cause.CUT_OFF: "A regular expression in the job's policy takes too long. Simplify it with qedit.",
    Cause.NODE_SETUP: "The node lacks a program that this kind of job needs. Ask the site for it, or send the job "
    "elsewhere: `gridgate move {id} SITE`.",
    Cause.PROLOGUE: "The site's `prologue` failed on the node, so the job did not start. All that it printed is in the "
    "job's `error` file. `gridgate config` shows where it is set.",
    Cause.ACCOUNT: "The site takes no job under this account. Set the site's `project` in the config file, or for this "
    "job alone: `gridgate qedit {id} BatchProject NAME`. `gridgate sites check` lists your accounts.",
    Cause.BAD_IMAGE: "The node could not start the job's container image. Check its name and its registry.",
}


def explain_hold(ad: Ad) -> Reason:
    """What a held job's hold means, in lines to be shown below its HoldReason, and what lets it run."""
    cause = Cause(ad.text(own_attributes.HOLD_CAUSE))
    meaning, edit = _diagnosis(ad, cause)
    has_bad_copy = (
        ad.integer("HoldReasonCode") == HoldCode.CANNOT_EXECUTE and not cause and own_attributes.EXECUTABLE_COPY in ad
    )
    release = f"gridgate retry {job_id(ad)} --fresh" if has_bad_copy else f"gridgate release {job_id(ad)}"
    if policy.will_leave_hold(ad, ad.integer("EnteredCurrentStatus")):
        meaning += "\nIts periodic_release will let it run again by itself."
    elif ad.value("PeriodicRelease") and ad.integer("HoldReasonCode") != HoldCode.USER:
        meaning += f"\nIts periodic_release no longer frees it, after {ad.integer('NumJobStarts')} start(s)."
    return Reason(cause, meaning, f"{edit} && {release}" if edit else release)


def _diagnosis(ad: Ad, cause: Cause) -> tuple[str, str]:
    """The meaning, and the edit without which the job would only be held again. Format 1 stored no cause."""
    code = ad.integer("HoldReasonCode")
    match cause, code:
        case Cause.PERIODIC_HOLD, _:
            return (
                "The job's own periodic_hold came true. If it still is, change PeriodicHold with `gridgate qedit`.",
                "",
            )
        case Cause.ON_EXIT_HOLD, _:
            return f"The job {ending(ad)}, and its own hold policy then held it. {stderr_hint(ad)}", ""
        case Cause.MISSING_OUTPUT, _:
            return (
                f"The job {ending(ad) or 'ended'} without writing a file that transfer_output_files names. "
                f"{stderr_hint(ad)} If it is the name that is wrong, correct it first: "
                f"{qedit(ad, {'TransferOutput': 'NAME'})}"
            ), ""
        case _, HoldCode.OUT_OF_RESOURCES if cause is Cause.OUT_OF_DISK or (not cause and _is_over_disk(ad)):
            return "The job used more disk than it asked for.", _doubled(ad, "RequestDisk", "DiskUsage")
        case _, HoldCode.OUT_OF_RESOURCES:
            return (
                "The job used more memory than it was given, and was stopped. Ask for more (in MiB); in a submit "
                "file, retry_request_memory does so by itself."
            ), _doubled(ad, "RequestMemory", "MemoryUsage")
        case _, HoldCode.JOB_DURATION | HoldCode.EXECUTE_DURATION:
            own = "AllowedJobDuration" if code == HoldCode.JOB_DURATION else "AllowedExecuteDuration"
            is_own = cause is Cause.ALLOWED_DURATION or (ad.value(own) and not ad.value("BatchRuntime"))
            edit = _doubled(ad, own if is_own else "BatchRuntime", "RemoteWallClockTime")
            return "The job ran for longer than it was allowed to, and was stopped. Allow more seconds.", edit
    meaning = _BY_CAUSE.get(cause) or _MEANINGS.get(code, f"The job is held with code {code}, for the reason given.")
    return meaning.format(id=job_id(ad), iwd=ad.text("Iwd")), ""


def _is_over_disk(ad: Ad) -> bool:
    return 0 < ad.integer("RequestDisk") < ad.integer("DiskUsage")


def _doubled(ad: Ad, limit: str, usage: str) -> str:
    """Twice the limit; or twice the usage, where the site's own limit applied or the job went far past its own."""
    amounts = [classads.evaluate(standard.asked(ad, limit), ad)]
    if not amounts[0] or usage != "RemoteWallClockTime":
        amounts.append(ad.value(usage))
    known = [amount for amount in amounts if isinstance(amount, int | float) and 0 < amount < 2**61]
    return qedit(ad, {limit: 2 * math.ceil(max(known))}) if known else f"gridgate qedit {job_id(ad)} {limit} NUMBER"
