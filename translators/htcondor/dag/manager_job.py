"""The submit file of a DAG's own job, FILE.condor.sub."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from translators.classad.words import join_environment, join_words, quoted
from translators.errors import InputError
from translators.htcondor.dag.dag_commands import assignments
from translators.htcondor.dag.graph import Dag
from translators.htcondor.dag.options import Options
from translators.htcondor.dag.settings import Settings
from translators.htcondor.read.macros import literal

ENDS = "ExitCode =!= undefined && ExitCode <= 2"  # after any other end, the job is started again
FOR_SCRIPTS = "_GRIDGATE_SCRIPT_"  # before a variable that is meant for scripts, and would mislead our own Python

# DAGMan's own list, and then what gridgate needs to find its config, the sites' tools and the user's credentials.
VARIABLES = (
    *("CONDOR_CONFIG", "_CONDOR_*", "PATH", "PYTHONPATH", "PERL*", "PEGASUS_*", "TZ", "HOME", "USER", "LANG", "LC_ALL"),
    *(
        "XDG_*_HOME",
        "XDG_CONFIG_DIRS",
        "XDG_RUNTIME_DIR",
        "X509_*",
        "BEARER_TOKEN_FILE",
        "SSH_AUTH_SOCK",
        "KRB5CCNAME",
        "SLURM_CONF*",
        *("SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "PBS_CONF_FILE", "PBS_SERVER"),
    ),
)


def text(
    dag: Dag, options: Options, settings: Settings, command: Sequence[str], variables: Mapping[str, str], inserted: str
) -> str:
    """`command` starts our own DAG process. `inserted` is the text of -insert_sub_file."""
    program, *arguments = [*([options.dagman] if options.dagman else command), *options.arguments()]
    environment = {**variables, **dag.set_variables}
    for given in options.insert_env:
        environment |= assignments(given)
    if not options.dagman:
        environment = {FOR_SCRIPTS * name.startswith("PYTHON") + name: value for name, value in environment.items()}
    wanted = [*VARIABLES, *dag.wanted_variables, *options.include_env, settings.manager_job_append_getenv]
    if options.import_env or wanted[-1].lower() == "true":
        wanted.append("*")
    own = {
        "universe": "scheduler",
        "executable": program,
        "transfer_executable": "false",
        "arguments": quoted(join_words(arguments)),
        "getenv": ",".join(filter(None, wanted)),
        "environment": quoted(join_environment(environment)) if environment else "",
        "output": options.beside(".lib.out"),
        "error": options.beside(".lib.err"),
        "log": options.beside(".dagman.log"),
        "batch_name": options.batch_name,
        "priority": str(options.priority or ""),
        "notification": options.notification,
        "remove_kill_sig": "SIGUSR1",
    }
    lines = [
        "# Written by `gridgate submit-dag`. It runs the DAG as a job.",
        *_commands(own),
        *[f"batch_name = {literal(posixpath.basename(options.files[0]))}+$(Cluster)"] * (not options.batch_name),
        'My.OtherJobRemoveRequirements = "DAGManJobId =?= $(Cluster)"',
        "# If the DAG's process is killed, it is started again and goes on where it was.",
        f"on_exit_remove = {ENDS}",
        *filter(None, [inserted.rstrip("\n")]),
        *(f"My.{attribute}" for attribute in dag.attributes),
        *options.append,
        "queue",
    ]
    return "".join(f"{line}\n" for line in lines)


def _commands(values: Mapping[str, str]) -> Iterator[str]:
    for name, value in values.items():
        if "\n" in value or value.endswith("\\"):
            raise InputError(f"the DAG's {name} would have a line break or end in a backslash, which a command can't")
        if value:
            yield f"{name} = {literal(value)}"
