"""Job attributes that hold what HTCondor has no attribute for. Stored jobs have them, so the names can't change."""

from translators.ad import Ad, Value

EXECUTABLE_COPY = "GridgateExecutable"
CHECKPOINT_FOLDER = "GridgateCheckpointFolder"
CHECKPOINT_INTERVAL = "GridgateCheckpointInterval"  # seconds between DMTCP's checkpoints
INHERITED = "GridgateInherited"
INPUTS = "GridgateInputs"  # (source, name) pairs, where TransferInput can't say them
OUTPUTS = "GridgateOutputs"  # likewise for TransferOutput
EXECUTABLE_INPUTS = "GridgateExecutableInputs"
CPU_TIME = "GridgateCpuTime"
TASKS_PER_NODE = "GridgateTasksPerNode"
ANY_NODES = "GridgateAnyNodes"  # xRSL's `count` came with no `countpernode`
INTERPRETER = "GridgateInterpreter"  # the `#!` line of an imported batch script
LOCAL_ENVIRONMENT = "GridgateLocalEnvironment"  # variables that only the built-in pool sets
TOOL_PATH = "GridgateToolPath"  # where the built-in pool looks for java, Xvfb, DMTCP and container runtimes
MEMORY_STEPS = "GridgateRetryRequestMemory"  # the MiB to ask for on each later try
USE_PROXY = "GridgateUseProxy"
USE_TOKEN = "GridgateUseToken"
SKIP_FILE_CHECKS = "GridgateSkipFileChecks"
VIRTUAL_DISPLAY = "GridgateVirtualDisplay"
MAY_RUN_IN_PLACE = "GridgateMayRunInPlace"  # its file says IF_NEEDED, or has no transfer command
SHELL_FALLBACK = "GridgateShellFallback"  # an executable with no `#!` line is a shell script, as it is to ARC
UMASK = "GridgateUmask"  # the submitter's
PROXY_FILE = "GridgateProxyFile"  # the credentials that the job itself gets
TOKEN_FILE = "GridgateTokenFile"
READ_BY_RULES = "GridgateReadByRules"  # (command, the rule of the config that reads it)
REWRITES = "GridgateRewrites"  # which of java, container, display and session were rewritten into a vanilla job

# Of a batch script.
SCRIPT_SYSTEM = "GridgateScriptSystem"  # the target that it was written for, unless that is Slurm
SCRIPT = "GridgateScript"  # its path
USES_SCONTROL = "GridgateUsesScontrol"
SOFT_LIMITS = "GridgateSoftLimits"  # (resource, limit) of the submitter's shell; -1 is unlimited
LAYOUT = "GridgateLayout"  # its options for nodes, tasks and CPUs, as written
SINGLETON = "GridgateSingleton"  # it waits for earlier jobs of its name
WARNING = "GridgateWarning"  # (signal, seconds before the time limit), from --signal=B:
NO_REQUEUE = "GridgateNoRequeue"
APPENDS = "GridgateAppends"  # to stream files that exist, as with --open-mode=append
# The file name patterns that only the node can fill in.
PATTERNS = {"In": "GridgateInPattern", "Out": "GridgateOutPattern", "Err": "GridgateErrPattern"}

NOT_BEFORE = "GridgateNotBefore"  # the time before which it does not start
QUICK_RUNS = "GridgateQuickRuns"  # how many runs in a row were short
KEPT = "GridgateKept"  # it has completed, and leave_in_queue keeps it
SPOOLED = "GridgateSpooled"  # (path in the spool, its real place) for the folder and outputs of a `-spool` job
PACKED = "GridgatePacked"  # it was submitted with --pack
PACK = "GridgatePack"  # the pack of its latest attempt, if that had one
ALONE = "GridgateAlone"  # why it is packed no more
CARRIES = "GridgateCarries"  # of a pack's own job at the site: how many members it has
SITE = "GridgateSite"  # where its latest attempt went
WAIT_REASON = "GridgateWaitReason"  # why the next step of its attempt is delayed
HOLD_CAUSE = "GridgateHoldCause"  # a `Cause`, where one hold code has several
AFTER = "GridgateAfter"  # the clusters whose jobs must all succeed before it starts
FRESH_AT = "GridgateFreshAt"  # when `retry --fresh` asked for its URLs to be fetched anew
IDLE_SINCE = "GridgateIdleSince"  # when the wait for its latest run began, if that was not at submit
SEND_SECONDS = "GridgateSendSeconds"  # how long its latest attempt took to reach its site
UNSAVED = "GridgateUnsaved"  # why DMTCP could not checkpoint its latest run that has ended
EDITED = "GridgateEdited"  # the attributes that qedit has changed

# What the gateway notes in a brokered job's ad.
SITES = "GridgateSites"  # the sites that it may go to
PASSED_OVER = "GridgatePassedOver"  # (site, reason) for those that were left out at submit
ROUTED_BY = "GridgateRoutedBy"  # the attributes that its route reads
OVERFLOW = "GridgateOverflow"  # the built-in pool comes first
ONLY_SITE = "GridgateOnlySite"  # its route names one site, so it goes there whether or not it fits
UNSUITED = "GridgateUnsuited"  # (site, what it would lose there), so that only jobs which fare alike share a demand
RULED_OUT = "GridgateRuledOut"  # (site, reason), where the broker can't see the reason for itself
ACCEPTED_LOSSES = "GridgateAcceptedLosses"  # needed commands that its sites drop, of which submit has warned
REFUSED_BY = "GridgateRefusedBy"  # the sites that failed it, through no fault of its own
LAST_REFUSAL = "GridgateLastRefusal"  # (site, reason, hold code, subcode, cause); format 1 has no cause
SLOW_AT = "GridgateSlowAt"  # the sites where it waited too long
CHOSEN_QUEUE = "GridgateQueue"  # the queue chosen for its present attempt
SITE_REQUIREMENTS = "GridgateRequirements"  # the clauses left for that site to enforce
CHOICE = "GridgateChoice"  # (site, verdict) for each site, when that attempt began

IN_UNSEEN_PACK = "packed in a job that runs"  # the GridJobStatus of a member that the site shows nothing of


def is_in_unseen_pack(ad: Ad) -> bool:
    return ad.value("GridJobStatus") == IN_UNSEEN_PACK


def listed(ad: Ad, name: str) -> tuple[Value, ...]:
    """The items of a list attribute. Empty if it is absent."""
    value = ad.value(name)
    return value if isinstance(value, tuple) else ()


def pairs(ad: Ad, name: str) -> dict[str, str]:
    """An attribute of pairs of texts, as a mapping."""
    return {str(pair[0]): str(pair[1]) for pair in listed(ad, name) if isinstance(pair, tuple) and len(pair) == 2}
