"""Ends the agent, or loses one of its answers, at a chosen point. The product has no hook for this.

With this folder on PYTHONPATH, the agent looks for the file `sabotage` in its home. It holds one of:

    before CALL     kill -9 before the call: all that came earlier is stored
    after CALL      kill -9 once the site has acted, before its answer is stored
    inside CALL N   kill -9 at the call's Nth contact with a file, process or socket, or else at its end
    lose CALL       the site acts, and the call then fails as if the answer had been lost
    fill CALL       the site acts, and the home's disk is then filled with the file `ballast`
    lose-some SEED  from now on a third of all answers are lost; each adds a line to the file `lost`

But for the last, the file is removed when it takes effect.

A DAG's process looks for that file in its working folder. It holds `N dag`, `N agent` or `N dag agent`: whom to kill
at the process's Nth step, which is a change of a file, the start of a script, or either end of a transaction.
"""

import contextlib
import itertools
import os
import random
import signal
import sys
import threading

CONTACTS = {"http.client.send", "subprocess.Popen", "open", "os.rename", "os.link", "os.remove", "os.mkdir"}
ASKING = {"CREATE", "FIND", "START", "POLL", "CANCEL", "COLLECT", "CLEAN"}
MOST_BALLAST = 64 << 20  # in case the home is on no small disk


def install(order_file):
    from backends.base import UnsureError
    from gateway.agent import calls

    perform, countdown, chances = calls.perform, threading.local(), {}

    def take_order():
        with contextlib.suppress(FileNotFoundError):
            os.remove(order_file)
            return True
        return False

    def die():
        countdown.left = 0
        if take_order():
            os.kill(os.getpid(), signal.SIGKILL)

    def count(event, arguments):
        if getattr(countdown, "left", 0) and event in CONTACTS and ".py" not in str(arguments[0]):
            countdown.left -= 1
            if not countdown.left:
                die()

    def lost(answer):
        return calls.Answer(answer.call, answer.tokens, trouble=UnsureError("the answer was lost"))

    def fill_disk():
        with contextlib.suppress(OSError), open(beside("ballast"), "wb", buffering=0) as ballast:
            for _ in range(MOST_BALLAST // 4096):
                ballast.write(bytes(4096))

    def beside(name):
        return os.path.join(os.path.dirname(order_file), name)

    def sabotaged(call, *arguments):
        try:
            with open(order_file) as file:
                when, name, *number = file.read().split()
        except (FileNotFoundError, ValueError):
            when = name = ""
        if (
            when == "lose-some"
            and call.name in ASKING
            and chances.setdefault(name, random.Random(name)).random() < 1 / 3
        ):
            with open(beside("lost"), "a") as file:
                print(call.name, file=file)
            return lost(perform(call, *arguments))
        if name != call.name:
            return perform(call, *arguments)
        if when == "before":
            die()
        countdown.left = int(number[0]) if number else 0
        answer = perform(call, *arguments)
        if when not in ("lose", "fill"):
            die()
        elif take_order():
            if when == "lose":
                return lost(answer)
            fill_disk()
        return answer

    calls.perform = sabotaged
    sys.addaudithook(count)


def install_in_dag(order_file):
    from gateway.store import agent_lock
    from gateway.store.database import Store
    from gateway.store.home import Home

    with open(order_file) as file:
        number, *victims = file.read().split()
    steps, transaction = itertools.count(1), Store.transaction

    def step():
        if next(steps) == int(number):
            os.remove(order_file)
            if "agent" in victims and (pid := agent_lock.running_pid(Home.find())):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if "dag" in victims:
                os.kill(os.getpid(), signal.SIGKILL)

    def count(event, arguments):
        writes = event == "open" and arguments[2] & os.O_CREAT and "__pycache__" not in str(arguments[0])
        if writes or event in ("subprocess.Popen", "os.rename", "os.remove"):
            step()

    @contextlib.contextmanager
    def stepping(*arguments, **options):
        step()
        with transaction(*arguments, **options):
            yield
        step()

    Store.transaction = stepping
    sys.addaudithook(count)


if "dagman" in sys.orig_argv and os.path.exists("sabotage"):
    install_in_dag(os.path.abspath("sabotage"))
if "gateway.agent" in sys.orig_argv:
    install(os.path.join(sys.orig_argv[sys.orig_argv.index("gateway.agent") + 1], "sabotage"))
