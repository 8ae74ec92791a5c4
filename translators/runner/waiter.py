"""Does what waiter.pl does, on a node with no perl. It must run on Python 3.5, with only the standard library."""

import os
import signal
import sys
import time


def job_environment() -> "dict[bytes, bytes]":
    with open("/proc/self/environ", "rb") as original:  # Python adds LC_CTYPE to os.environ
        env = dict(entry.split(b"=", 1) for entry in original.read().split(b"\0") if b"=" in entry)
    names = sorted((name for name in env if name.startswith(b"GRIDGATE_SET_")), key=lambda name: int(name[13:]))
    env.update(dict([env.pop(name).split(b"=", 1) for name in names]))
    return env


def main() -> int:
    record, stdin, stdout, stderr, *command = sys.argv[1:]
    log = os.open(record, os.O_WRONLY | os.O_APPEND)
    runner, pid, early = os.getppid(), 0, []

    def note(text: str) -> None:
        os.write(log, text.encode() + b"\n")

    def pass_on(number: int, frame: object) -> None:
        if number not in (signal.SIGUSR1, signal.SIGUSR2):
            note("interrupted=" + signal.Signals(number).name[3:])
        if not pid:
            early.append(number)
            return
        try:
            os.kill(pid, number)
        except OSError:
            return

    def ask_for_sampler(number: int, frame: object) -> None:
        if os.getppid() == runner:
            os.kill(runner, number)

    for name in ("TERM", "INT", "HUP", "QUIT", "XCPU", "USR1", "USR2"):
        signal.signal(getattr(signal, "SIG" + name), pass_on)
    env = job_environment()
    note("waiter=python3\nlaunched=%d" % time.time())
    started, starting = os.pipe()
    child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            os.dup2(os.open(stdin, os.O_RDONLY), 0)
            os.dup2(os.open(stdout, os.O_WRONLY | os.O_APPEND), 1)
            os.dup2(os.open(stderr, os.O_WRONLY | os.O_APPEND), 2)
            os.execve(command[0], command, env)
        except OSError as error:
            note("errno=%s" % error.errno)
        os._exit(126)
    os.close(starting)
    os.read(started, 1)
    pid = child
    for number in early:
        os.kill(pid, number)
    signal.signal(signal.SIGALRM, ask_for_sampler)
    signal.alarm(1)
    _, status, usage = os.wait4(pid, 0)
    number, code = status & 127, status >> 8
    note("signal=%d" % number if number else "exit=%d" % code)
    note("user=%f\nsystem=%f\nmemory=%d" % (usage.ru_utime, usage.ru_stime, usage.ru_maxrss * 1024))
    return 128 + number if number else code


if __name__ == "__main__":
    sys.exit(main())
