"""Short jobs for a user with configured sites."""

from tests.support.waiting import eventually


def send(user, site, script, commands="", count=1, *flags):
    """The cluster's number. A job's stdout is `out.CLUSTER.PROC`, and its first argument is its ProcId."""
    name = f"run{len(list(user.folder.glob('run*.sh')))}.sh"
    user.script(name, script)
    streams = "output = out.$(Cluster).$(Process)\nlog = log.$(Cluster)\narguments = $(Process)"
    return user.submit(
        f"grid_resource = site {site}\nexecutable = {name}\n{streams}\n{commands}\nqueue {count}", *flags
    )


def settled(user, cluster, timeout=200):
    """The ads of a cluster's jobs, once each is done or held."""
    waiting = ("q", cluster, "-af", "ProcId", "-constraint", "JobStatus != 5")
    eventually(lambda: not user.run(*waiting).stdout, timeout, pause=1)
    return list(user.jobs(cluster).values())


def stdout_of(user, cluster):
    """Of its only job, which must succeed."""
    (ad,) = settled(user, cluster)
    assert (ad["JobStatus"], ad.get("ExitCode")) == (4, 0), ad.get("HoldReason")
    return user.read(f"out.{cluster}.0")


def hold_of(user, cluster):
    """The code and reason of its only job, which must be held."""
    (ad,) = settled(user, cluster)
    assert ad["JobStatus"] == 5
    return ad["HoldReasonCode"], ad["HoldReason"]
