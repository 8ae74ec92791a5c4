"""No request is lost in silence: it is in the site's own record of the job, or the audit says that it is not."""

import json
import re

import pytest

from tests.support.waiting import eventually

JOB = """
    grid_resource  = site {place}
    executable     = /bin/sleep
    arguments      = 120
    request_memory = 640MB
    request_disk   = 7MB
    request_gpus   = 1
    requirements   = HasNoFlaw =!= false
    queue
"""
AT_SLURM = {"request_memory": "mem=640M", "request_disk": "MinTmpDiskNode=7M", "request_gpus": "gres/gpu:1"}
AT_A_CE = {"request_memory": '(memory="640")', "request_disk": '(disk="7")', "request_gpus": "gpu"}
AT_A_POOL = {
    "request_memory": "RequestMemory = 640\n",
    "request_disk": "RequestDisk = 7168\n",
    "request_gpus": "RequestGPUs = 1\n",
}


@pytest.mark.sites
@pytest.mark.parametrize("place", ["arc", "slurm", "ssh", "rest", "condor"])
def test_a_request_is_in_the_site_s_record_or_is_lost_in_the_audit(grid_user, sites, place):
    user = grid_user
    user.submit(JOB.format(place=place))
    remote_id = eventually(lambda: user.job(1).get("GridJobId"), pause=1).split()[-1]
    if place == "condor":
        signs, record = AT_A_POOL, sites.run("condor_q", "-long", remote_id).stdout
    elif place == "arc":
        control = "/".join(["/var/spool/arc/jobstatus/jobs", *re.findall("...", remote_id), "description"])
        signs, record = AT_A_CE, sites.run("cat", control, user="root").stdout
    else:
        signs, record = AT_SLURM, sites.run("scontrol", "show", "job", re.split("[_/]", remote_id)[0]).stdout
    (job,) = json.loads(user.run("audit", "1.0", "--format", "json").stdout)["jobs"]
    lost = {fate["command"] for fate in job["fates"] if fate["fate"] == "dropped"}
    signs = signs | {"requirements": "HasNoFlaw"}
    unseen = {command for command, sign in signs.items() if sign.lower() not in record.lower()}
    assert unseen == lost & set(signs), (record, job["fates"])
    assert "request_memory" not in unseen
