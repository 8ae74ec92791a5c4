"""`gridgate submit-dag`, and `gridgate dagman`, which a DAG's own job runs. Both take DAGMan's flags."""

import gc
import json
import os
from typing import Any

from gateway import Gateway
from gateway.cli import endings, notify_flags, printing, progress
from gateway.cli.flags import Arguments, Flag, Verb
from translators.errors import InputError
from translators.htcondor.dag import options as dag_options
from translators.htcondor.dag.node_commands import number
from translators.htcondor.dag.options import Options

_FIELDS = dag_options.FLAGS | {
    "update_submit": "-update_submit",
    "recurse": "-do_recurse",
    "recover": "-dorecovery",
    "batch_name": "-batch-name",
    "insert_sub_file": "-insert_sub_file",
    "append": "-append",
}
_REPEATED = ("append", "include_env", "insert_env")
_ELSEWHERE = ("-remote", "-schedd-daemon-ad-file", "-schedd-address-file")
_FILES = {
    "The DAG's job is described in": ".condor.sub",
    "Its progress is told in": ".dagman.out",
    "Its standard output goes to": ".lib.out",
    "Its standard error goes to": ".lib.err",
    "Its events are logged in": ".dagman.log",
}
_NO_EFFECT = "accepted, with no effect"

# Of two flags that start alike, the first has the shorter abbreviations.
_FLAGS = [
    Flag(
        "--site", "send the nodes to this configured site, but for those of the local and scheduler universes", "NAME"
    ),
    Flag("--pack", "for short jobs: bundle many nodes' jobs into each job at the site"),
    Flag("-force", "start afresh: overwrite the files of an earlier run, and rename its rescue files"),
    Flag("-update_submit", "overwrite the files of an earlier run", shortest=2),
    Flag("-maxjobs", "the most nodes in the queue at once; 0 is no limit", "N", 4),
    Flag("-maxidle", "submit no more while so many jobs are idle or held; by default 1,000", "N", 4),
    Flag("-maxpre", "the most PRE scripts at once; by default 20", "N", 5),
    Flag("-maxpost", "the same for POST scripts", "N", 5),
    Flag("-maxhold", "the same for HOLD scripts", "N", 4),
    Flag("-priority", "add this to each node's priority", "N"),
    Flag("-batch-name", "the name under which `q` shows the DAG", "NAME", alias="-batch_name"),
    Flag("-usedagdir", "read and run each DAG file in its own folder", shortest=2),
    Flag("-config", "a file of DAGMAN_ settings", "FILE"),
    Flag("-append", "add a line to the submit file of the DAG's own job", "LINE"),
    Flag("-insert_sub_file", "add this file's lines there", "FILE", 3),
    Flag("-import_env", "give the DAG and its scripts all your variables, but for credentials", shortest=2),
    Flag("-include_env", "give them these variables", "NAMES", 3),
    Flag("-insert_env", "set variables for them", "NAME=VALUE;NAME=VALUE", 8),
    Flag("-autorescue", "with 0, do not go on from the newest rescue file", "0|1", 2),
    Flag("-dorescuefrom", "go on from this rescue file, and rename the later ones", "N", 5),
    Flag("-rescuefile", "go on from the rescue file of this name", "FILE", 3),
    Flag("-load_save", "go on from this save point", "FILE", 2),
    Flag("-dorecovery", "go on from a run that was cut off; this also happens unasked", shortest=5),
    Flag("-dumprescue", "write a rescue file, and run nothing", shortest=2),
    Flag("-alwaysrunpost", "run a node's POST script after a failed PRE script too", shortest=3),
    Flag("-dontalwaysrunpost", "do not, which is the default", shortest=5),
    Flag("-outfile_dir", "the folder for FILE.dagman.out", "FOLDER"),
    Flag("-lockfile", "the file that exists while the DAG runs", "FILE", 3),
    Flag("-notification", "the `notification` of the DAG's own job", "WHEN", 3),
    Flag("-suppress_notification", "ask for no mail for the nodes' jobs", shortest=3),
    Flag("-dont_suppress_notification", "leave that to their submit files, which is the default", shortest=5),
    Flag("-do_recurse", "write the submit files of sub-DAGs now", shortest=3),
    Flag("-no_recurse", "write each when it is due, which is the default", shortest=4),
    Flag("-dagman", "a program to run as the DAG's job, such as a wrapper of condor_dagman", "PROGRAM", 4),
    Flag("-debug", _NO_EFFECT, "LEVEL", 2),
    Flag("-verbose", _NO_EFFECT),
    Flag("-allowversionmismatch", _NO_EFFECT, shortest=3),
    Flag("-submitmethod", _NO_EFFECT, "N", 3),
    Flag("-valgrind", _NO_EFFECT, shortest=2),
]


def _options(arguments: Arguments, files: list[str]) -> Options:
    if not files:
        raise InputError("name a DAG file, as in `gridgate submit-dag work.dag`")
    takes = {flag.name: flag.values for flag in _FLAGS}
    given: dict[str, Any] = {}
    for name, flag in _FIELDS.items():
        if not (values := [next(iter(use.values), "") for use in arguments.all(flag)]):
            continue
        if takes[flag] in ("N", "0|1"):
            try:
                given[name] = number(values[-1], -(2**31) * (name == "priority"))
            except InputError as error:
                raise InputError(f"{flag}: {error.cause}") from None
        else:
            given[name] = values if name in _REPEATED else values[-1] if takes[flag] else True
    for name, flags in dag_options.SWITCHES.items():
        if uses := arguments.all(*flags):
            given[name] = uses[-1].name == flags[0]
    if sum(bool(given.get(name)) for name in ("rescue_from", "rescue_file", "save_file")) > 1:
        raise InputError("-dorescuefrom, -rescuefile and -load_save each say where to go on from; give only one")
    return Options(files=tuple(files), **given)


def _submit_dag(arguments: Arguments) -> int:
    options, gate = _options(arguments, arguments.words), Gateway()
    if elsewhere := arguments.all(*_ELSEWHERE):
        raise InputError(
            f"{elsewhere[0].name} is not supported: the DAG runs here, and --site sends its nodes elsewhere"
        )
    if "--graph" in arguments:
        return _graph(options)
    gc.disable()  # a large graph is many objects, and all of them stay
    queues = "-no_submit" not in arguments
    cwd, environ = os.getcwd(), os.environ.copy()
    listener = gate._front.listener(arguments.value("--mail"), arguments.value("--notify"), cwd, environ)
    if listener and not queues:
        raise InputError("-no_submit queues nothing; give --mail or --notify to the `gridgate submit` that does")
    submitted = gate._front.submit_dag(
        options, cwd, environ, queues=queues, listener=listener, on_refusal=printing.warn
    )
    printing.warn(*submitted.warnings)
    for words, suffix in _FILES.items():
        print(f"{words:<30}: {options.debug_log if suffix == '.dagman.out' else options.beside(suffix)}")
    if not queues:
        print(f"\nNothing is queued. To run the DAG: gridgate submit {options.beside('.condor.sub')}")
        return 0
    print(f"\nSubmitting job(s).\n{submitted.size} job(s) submitted to cluster {submitted.cluster}.", flush=True)
    gc.enable()
    if "--wait" in arguments:
        progress.follow(gate, submitted.cluster, "The DAG goes on")
        return endings.exit_status(gate, [str(submitted.cluster)])
    if gate.agent().stopped:
        printing.warn("the agent is stopped, so the DAG waits for `gridgate agent start`")
    return 0


def _graph(options: Options) -> int:
    from translators.htcondor.dag import graph, reader
    from translators.text import read_text

    dag = reader.read(options.files, read_text, in_own_folders=options.use_dag_dir)
    print(json.dumps(graph.as_json(dag)))
    if dag.errors:
        raise graph.refusal(dag.errors)
    return 0


def _dagman(arguments: Arguments) -> int:
    from gateway.dag import process

    return process.run(_options(arguments, [*(use.values[0] for use in arguments.all("-dag")), *arguments.words]))


SUBMIT_DAG = Verb(
    "submit-dag FILE... [FLAGS]",
    "gridgate submit-dag work.dag --wait",
    _submit_dag,
    [
        Flag("--wait", "show progress until the DAG ends, and exit with its status"),
        notify_flags.MAIL,
        notify_flags.NOTIFY,
        Flag("-no_submit", "only check the DAG and write FILE.condor.sub", shortest=4),
        Flag("--graph", "only print the nodes and edges, as JSON"),
        *_FLAGS,
        Flag("-remote", "refused: the DAG runs here", "SCHEDD"),
        *(Flag(name, "the same", "FILE", 8) for name in _ELSEWHERE[1:]),
    ],
    ignores_case=True,
)
DAGMAN = Verb(
    "dagman -dag FILE [FLAGS]",
    "gridgate dagman -dag work.dag -maxjobs 10",
    _dagman,
    [
        Flag("-dag", "a DAG file; the other flags are those of `submit-dag`", "FILE", 3),
        *(Flag(name, _NO_EFFECT, values) for name, values in (("-f", ""), ("-l", "FOLDER"), ("-p", "PORT"))),
        Flag("-csdversion", _NO_EFFECT, "TEXT", 2),
    ],
    unlisted=_FLAGS,
    ignores_case=True,
)
