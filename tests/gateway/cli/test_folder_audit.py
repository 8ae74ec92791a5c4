"""The summary of a folder's audit, and the config that it prints."""

import json
import re
import shlex

import pytest

FILES = {
    "plain": "request_disk = 1GB\n+MyLabel = 1\nrequests_cpus = 2",
    "cern": '+JobFlavour = "workday"\nMY.WantOS = "el9"',
    "gpu": "request_gpus = 1\ngpus_minimum_capability = 7.5\nrequirements = CUDADriverVersion >= 11 && HasStaging",
    "hours": "+MaxRuntimeHours = 2\n+Remote_Requirements = CpuFamily == 6",
    "windows": 'requirements = OpSys == "WINDOWS"',
    "tape": "transfer_input_files = srm://tape.example.org/a?authz=SECRET",
    "broken": "request_memory = 1.5.GB",
}
STANDINGS = {"plain": "runs", "windows": "refused", "tape": "refused", "broken": "refused"}


@pytest.fixture
def audit(user):
    for name, lines in FILES.items():
        user.write(f"jobs/{name}.sub", f"executable = run.sh\n{lines}\nqueue\n")
    return lambda *flags: user.run("audit", "jobs", *flags).stdout


def standings(report):
    return {each["file"].rpartition("/")[2][:-4]: each["standing"] for each in json.loads(report)["summary"]}


@pytest.mark.parametrize(
    ("config", "target"), [("", "--to=slurm"), ("[sites.hpc]\nresource = 'slurm'\n", "--site=hpc")]
)
def test_files_that_need_config_run_once_it_is_pasted(user, audit, config, target):
    user.configure(config)
    report = audit(*target.split("="), "--format", "json")
    assert standings(report) == dict.fromkeys(FILES, "needs_config") | STANDINGS
    user.configure(json.loads(report)["config"] + config)
    for flags in (("--to", "slurm"), ("--site", "hpc")):
        after = audit(*flags, "--format", "json")
        assert (standings(after), json.loads(after)["config"]) == (dict.fromkeys(FILES, "runs") | STANDINGS, "")


@pytest.mark.parametrize("form", ["text", "html", "json"])
def test_every_format_has_the_summary_the_config_and_the_warnings_and_no_secret(audit, form):
    report = audit("--to", "slurm", "--format", form)
    assert all(part in report for part in ("srm URLs", "OpSysMajorVer = 9", "did you mean request_cpus"))
    assert "SECRET" not in report
    if form != "json":
        assert report.index("Need config") < report.index("+jobflavour") < report.index("request_disk")


def test_with_no_target_a_file_is_judged_where_it_would_go(audit):
    assert standings(audit("--format", "json"))["cern"] == "runs"


def test_a_table_that_the_site_has_already_is_added_to_by_commands(user, audit):
    user.configure(config := "[sites.hpc]\nresource = 'slurm'\nattributes = { HasStaging = true }\n")
    suggested = json.loads(audit("--site", "hpc", "--format", "json"))["config"]
    user.configure(suggested + config)
    for command in re.findall(r"(?m)^# gridgate (.*)", suggested):
        user.run(*shlex.split(command))
    assert "needs_config" not in standings(audit("--site", "hpc", "--format", "json")).values()


@pytest.mark.parametrize(
    ("resource", "settings", "lines", "is_suggested"),
    [
        ("slurm", "", "", True),
        ("pbs", "", "", True),
        ("slurm", "", "batch_extra_submit_args = --time-min=5", True),
        ("slurm", "", "batch_extra_submit_args = -t 5", False),
        ("slurm", "", "batch_runtime = 60", False),
        ("slurm", "extra_args = '--time=5'", "", False),
        ("pbs", "extra_args = '-l walltime=5:00'", "", False),
        ("arc ce.example.org", "", "", False),
    ],
)
def test_a_time_limit_is_suggested_where_a_batch_job_has_none(user, resource, settings, lines, is_suggested):
    user.configure(f"[sites.hpc]\nresource = '{resource}'\n{settings}\n")
    user.write("jobs/a.sub", f"executable = run.sh\n{lines}\nqueue\n")
    report = user.run("audit", "jobs", "--site", "hpc", "--format", "json").stdout
    assert ("batch_runtime = 86400" in json.loads(report)["config"]) == is_suggested
