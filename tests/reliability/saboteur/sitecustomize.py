"""Ends the agent, or loses one of its answers, at a chosen point. The product has no hook for this.

With this folder on PYTHONPATH, the agent looks for the file `sabotage` in its home. It holds one of:

    before CALL     kill -9 before the call: all that came earlier is stored
    after CALL      kill -9 once the site has acted, before its answer is stored
    inside CALL N   kill -9 at the call's Nth contact with a file, process or socket, or else at its end
    lose CALL       the site acts, and the call then fails as if the answer had been lost
    fill CALL       the site acts, and the home's disk is then filled with the file `ballast`
    lose-some SEED  from now on a third of all answers are lost; each adds a line to the file `lost`

But for the last, the file is removed when it takes effect.
"""

import contextlib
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


if "gateway.agent" in sys.orig_argv:
    install(os.path.join(sys.orig_argv[sys.orig_argv.index("gateway.agent") + 1], "sabotage"))
