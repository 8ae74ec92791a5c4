"""`gridgate agent`."""

import json

from gateway.cli.flags import Arguments, Flag, Verb
from gateway.store import agent_lock
from gateway.store.home import Home
from translators.errors import InputError


def _agent(arguments: Arguments) -> int:
    home = Home.find()
    match arguments.words or ["status"]:
        case ["start"]:
            print(f"The agent is running (pid {agent_lock.start(home, take_over='--take-over' in arguments)}).")
        case ["stop"]:
            agent_lock.stop(home)
            print("The agent is stopped. Running jobs go on; `gridgate agent start` takes them up again.")
        case ["run"]:
            return agent_lock.run_in_foreground(home, take_over="--take-over" in arguments)
        case ["status"]:
            _print_status(home, as_json="--json" in arguments)
        case _:
            raise InputError("`gridgate agent` takes one of start, stop, status and run")
    return 0


def _print_status(home: Home, *, as_json: bool) -> None:
    pid, stopped = agent_lock.running_pid(home), agent_lock.is_stopped(home)
    if as_json:
        print(json.dumps({"running": pid is not None, "pid": pid, "stopped": stopped}))
    elif pid:
        print(f"The agent is running (pid {pid}). Its log is {home.agent_log}.")
    elif stopped:
        print("The agent is stopped, until `gridgate agent start`.")
    else:
        print("The agent is not running. It starts when there is work.")


AGENT = Verb(
    "agent [start|stop|status|run]",
    "gridgate agent status --json",
    _agent,
    [
        Flag("--json", "status as JSON"),
        Flag("--take-over", "start here although another host holds this gateway's folder"),
    ],
)
