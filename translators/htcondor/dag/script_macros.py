"""The words in a script's arguments that stand for facts of its node, such as $RETURN."""

from collections.abc import Iterator, Mapping

from translators.htcondor.dag.graph import Script

_OF_ALL = frozenset(
    {"JOB", "NODE", "RETRY", "MAX_RETRIES", "DAG_STATUS", "DAGID"}
    | {f"{state}_COUNT" for state in ("NODE", "QUEUED", "DONE", "FAILED", "FUTILE")}
)
_OF_JOBS = frozenset(
    {"RETURN", "JOBID", "CLUSTERID", "PRE_SCRIPT_RETURN", "SUCCESS", "JOB_COUNT", "JOB_ABORT_COUNT"}
    | {"EXIT_CODES", "EXIT_CODE_COUNTS", "EXIT_CODE_LIST"}
)


def faults(kind: str, script: Script) -> Iterator[str]:
    for word in script.words[1:]:
        name = word[1:].upper()
        if not word.startswith("$") or name in _OF_ALL:
            continue
        if name not in _OF_JOBS:
            yield f"{word} is not a script macro, and no shell reads this line; expand it inside the script"
        elif kind == "PRE":
            yield f"{word} is not known before the node's jobs have run; use it in a POST script"


def expanded(script: Script, facts: Mapping[str, object]) -> list[str]:
    """A macro is a whole word, in any case."""
    program, *arguments = script.words
    return [program, *(str(facts.get(word[1:].upper(), word)) if word[0] == "$" else word for word in arguments)]
