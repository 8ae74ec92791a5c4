"""`gridgate agent`."""

import json

from gateway import Gateway
from gateway.cli.flags import Arguments, Flag, Subcommand, Verb


def _start(arguments: Arguments) -> int:
    print(f"The agent is running (pid {Gateway().start_agent(take_over='--take-over' in arguments)}).")
    return 0


def _stop(arguments: Arguments) -> int:
    Gateway().stop_agent()
    print("The agent is stopped. Running jobs go on; `gridgate agent start` takes them up again.")
    return 0


def _run(arguments: Arguments) -> int:
    return Gateway()._front.become_agent(take_over="--take-over" in arguments)


def _status(arguments: Arguments) -> int:
    gate = Gateway()
    agent = gate.agent()
    if "--json" in arguments:
        print(json.dumps({"running": agent.pid is not None, "pid": agent.pid, "stopped": agent.stopped}))
    elif trouble := gate._front.agent_trouble():
        print(trouble)
    elif agent.pid:
        print(f"The agent is running (pid {agent.pid}). Its log is {gate._front.home.agent_log}.")
    elif agent.stopped:
        print("The agent is stopped, until `gridgate agent start`.")
    else:
        print("The agent is not running. It starts when there is work.")
    return 0


def _reschedule(arguments: Arguments) -> int:
    with Gateway()._front.queue():  # this starts the agent if jobs have none, and an agent waits for no cycle
        print('Sent "Reschedule" command to local schedd')
    return 0


RESCHEDULE = Verb("reschedule", "gridgate reschedule", _reschedule)
AGENT = Verb(
    "agent [start|stop|status|run]",
    "gridgate agent status --json",
    {
        "start": Subcommand(_start),
        "stop": Subcommand(_stop),
        "status": Subcommand(_status, is_default=True),
        "run": Subcommand(_run),
    },
    [
        Flag("--json", "status as JSON"),
        Flag("--take-over", "start here although another host holds this state folder"),
    ],
)
