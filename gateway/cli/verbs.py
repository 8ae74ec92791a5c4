"""The table of verbs. A verb's module is loaded only when that verb is typed."""

import importlib

from gateway.cli.flags import Verb
from translators.errors import InputError

# verb: (module, name there, summary)
VERBS = {
    "submit": ("submit", "SUBMIT", "Queue the jobs of a submit file, an xRSL file or a batch script"),
    "submit-dag": ("dags", "SUBMIT_DAG", "Check a DAG, and queue the job that runs it"),
    "q": ("queue", "Q", "Show the jobs in the queue"),
    "history": ("history", "HISTORY", "Show the jobs that have left the queue"),
    "wait": ("wait", "WAIT", "Wait until jobs have left the queue"),
    "rm": ("act", "RM", "Remove jobs"),
    "hold": ("act", "HOLD", "Stop jobs and keep them in the queue"),
    "release": ("act", "RELEASE", "Let held jobs run"),
    "report": ("campaign", "REPORT", "Sum up how jobs went: failures by cause, requests against use, and cost"),
    "retry": ("campaign", "RETRY", "Run again only the jobs that failed, as they were or with a change"),
    "move": ("campaign", "MOVE", "Send jobs that wait or are held to another site"),
    "qedit": ("edit", "QEDIT", "Change attributes of queued jobs"),
    "prio": ("edit", "PRIO", "Change the priority of queued jobs"),
    "vacate-job": ("act", "VACATE_JOB", "Stop running jobs and let them start again"),
    "checkpoint": ("act", "CHECKPOINT", "Have running jobs of the standard universe make a checkpoint now"),
    "suspend": ("act", "SUSPEND", "Stop running jobs' processes where they are"),
    "continue": ("act", "CONTINUE", "Let suspended jobs go on"),
    "transfer-data": ("act", "TRANSFER_DATA", "Fetch the outputs of jobs that were submitted with -spool"),
    "watch-q": ("watch", "WATCH_Q", "Follow the counts of each batch's jobs"),
    "userlog": ("userlog", "USERLOG", "Sum up the runs that user logs tell of"),
    "run": ("run", "RUN", "Run a shell command as a job, and print its output"),
    "reschedule": ("agent", "RESCHEDULE", "Make sure that waiting jobs are looked at"),
    "htcondor": ("htcondor", "HTCONDOR", "Run HTCondor's own `htcondor` command on this gateway"),
    "status": ("status", "STATUS", "Show the capacity of the built-in pool or of a site"),
    "tail": ("debugging", "TAIL", "Show the end of a running job's output"),
    "ssh-to-job": ("debugging", "SSH_TO_JOB", "Open a shell beside a running job"),
    "why": ("why", "WHY", "Say what a job waits for, and what to do about it"),
    "prune": ("prune", "PRUNE", "Forget old history"),
    "translate": ("translate", "TRANSLATE", "Print a job file in another system's language"),
    "audit": ("audit", "AUDIT", "Show what becomes of every line of a job file, or what was sent for a job"),
    "sites": ("sites", "SITES", "List, add, change, remove, check, log in to or clean up sites"),
    "config": ("config", "CONFIG", "Show the config that is in force, and where each value comes from"),
    "credentials": ("credentials", "CREDENTIALS", "Show credentials, or make or destroy an X.509 proxy"),
    "config-val": ("configval", "CONFIG_VAL", "Print a setting"),
    "compile": ("compile", "COMPILE", "Run a compiler, as condor_compile once did"),
    "shims": ("shims", "SHIMS", "Write condor_submit, condor_q and the rest into a folder"),
    "completion": ("completion", "COMPLETION", "Print a shell's completion script"),
    "serve": ("serve", "SERVE", "Serve the web page, the JSON API and metrics on loopback"),
    "agent": ("agent", "AGENT", "Start, stop or ask after the background process"),
    "dagman": ("dags", "DAGMAN", "What the job of a DAG runs, as condor_dagman; it is not for typing"),
}


def load_verb(name: str) -> Verb:
    if name not in VERBS:
        import difflib

        likely = difflib.get_close_matches(name.removeprefix("condor_"), VERBS, n=1)
        hint = f"did you mean `{likely[0]}`?" if likely else "`gridgate --help` lists them"
        raise InputError(f"`{name}` is not a gridgate command; {hint}")
    module, attribute, _ = VERBS[name]
    verb: Verb = getattr(importlib.import_module(f"gateway.cli.{module}"), attribute)
    return verb
