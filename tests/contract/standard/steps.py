#!/usr/bin/python3
"""Does what steps.c does."""

import os
import sys
import time


def put(path, mode, number):
    with open(path, mode) as file:
        print(number, file=file)


put(f"{sys.argv[1]}/starts", "a", 1)
os.remove("used-up")
heap = []
with open("appended", "a") as appended, open("rewritten", "w+") as rewritten, open(0, "rb", buffering=0) as stdin:
    print(0, file=rewritten)
    for step, number in enumerate(map(int, stdin)):
        print(number, flush=True)
        print(f"e{number}", file=sys.stderr)
        print(number, file=appended, flush=True)
        heap.append(b"x" * (5000 + step))
        rewritten.seek(0)
        total = int(rewritten.read())
        rewritten.seek(0)
        print(total + number, file=rewritten, flush=True)
        if len(sys.argv) > 2:
            put("reopened", "a", number)
            put(os.environ["TMPDIR"] + "/by-path", "a", number)
            if step % 20 == 0:
                put(f"made.{step}", "x", number)
        put(f"{sys.argv[1]}/steps", "a", step + 1)
        if not os.path.exists(f"{sys.argv[1]}/finish"):
            time.sleep(0.01 if step < 1000 else 0.2)
sys.exit(7)
