import re
import subprocess
import sys
from pathlib import Path


def htcondor(*words):
    main = "import sys; from htcondor_cli.cli import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", main, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(done.stdout)
    assert done.returncode == 0, words
    return done.stdout


Path("job.sub").write_text("executable = /bin/echo\narguments = hello\noutput = out\nlog = log\nhold = true\nqueue\n")
job = re.search(r"Job (\d+) was submitted", htcondor("job", "submit", "job.sub"))[1]
assert "currently held" in htcondor("job", "status", job)
subprocess.run(["condor_release", job], check=True)
assert re.search("idle|running|completed|transferring", htcondor("job", "status", job))
subprocess.run(["condor_wait", "-wait", "90", "log"], check=True)
assert "has completed" in htcondor("job", "status", job)
assert "hello" in htcondor("job", "out", job)
assert f"{job}.0" in htcondor("eventlog", "read", "log")
print("right")
