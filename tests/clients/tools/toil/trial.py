from pathlib import Path

from toil.common import Toil
from toil.job import Job

NEEDS = {"memory": "300M", "cores": 1, "disk": "10M"}


def square(n):
    return n * n


def total(*squares):
    return sum(squares)


def plan(job):
    squares = [job.addChildFn(square, n, **NEEDS).rv() for n in (2, 3)]
    return job.addFollowOnFn(total, *squares, **NEEDS).rv()


if __name__ == "__main__":
    Path("scratch").mkdir()
    options = Job.Runner.getDefaultOptions("./store")
    options.batchSystem, options.workDir, options.logLevel = "htcondor", str(Path("scratch").absolute()), "WARNING"
    with Toil(options) as toil:
        assert toil.start(Job.wrapJobFn(plan, **NEEDS)) == 13
    print("right")
