import json
import os
import random
import re

import htcondor2
import pytest

from tests.support import places
from tests.support.differences import differing, tree, without_known
from tests.support.user import User
from tests.support.waiting import eventually
from translators.classad.words import split_words, to_variables

pytestmark = [pytest.mark.xdist_group("condor_submit"), pytest.mark.timeout(600)]

SEEDS = range(60 if os.environ.get("GRIDGATE_LONG_TESTS") else 12)
PROGRAM = r"""#!/bin/sh
    echo "umask $(umask)"; printf 'argument %s\n' "$@"; sed 's/^/stdin /'
    [ "$PWD" != "$_CONDOR_SCRATCH_DIR" ] || find * -type f ! -name '_condor_std*' | sed 's/^/file /'
    echo "folder $PWD"; echo "program $0"; grep -e ^Colour -e ^RequestCpus "$_CONDOR_JOB_AD" | sed 's/^/ad /'
    [ "$TMPDIR" -ef "$_CONDOR_SCRATCH_DIR" ] && echo "tmp is scratch"; env | sed 's/^/variable /'; echo "to stderr" >&2
    mkdir -p d/e; echo 1 >d/x; echo 2 >d/e/y; echo 3 >top; echo 4 >other; chmod 700 other
    case $END in signal) kill -9 $$ ;; *) exit "${END:-0}" ;; esac
"""
CHOICES = [
    ["", "arguments = a  b", "arguments = \"'two words' it''s $(Process)\""],
    ["", "environment = END=3;A=x y", "environment = \"END=signal B='$HOME *' C=$$(CondorScratchDir)/x\""],
    ["", "input = words"],
    ["error = err", "error = out", "error = err\nstream_error = true"],
    ["", "request_cpus = 2\nrequest_memory = 100\nrequest_disk = 2M"],
    ["", '+Colour = "red"\nsubmit_event_notes = a note\npriority = 3'],
    ["", "", "max_retries = 1", "on_exit_hold = ExitCode =?= 3", "leave_in_queue = true"],
    [
        "",
        "should_transfer_files = IF_NEEDED\ntransfer_input_files = in/list",
        "should_transfer_files = YES\ntransfer_input_files = in, data/",
        "should_transfer_files = YES\ntransfer_input_files = data/deep/b\npreserve_relative_paths = true",
        'should_transfer_files = YES\ntransfer_output_files = d, top\ntransfer_output_remaps = "d/e/y = in/y; top = t"',
        'should_transfer_files = YES\ntransfer_output_files = d/\ntransfer_output_remaps = "x = in/x"',
    ],
]
# Their values are times, places and measurements, which the contract suite checks. Here they need only be there.
VARYING = re.compile(
    r".*(Date|Time|Cpu|Usage|Size|Host)|Bytes.*|ClusterId|GlobalJobId|EnteredCurrentStatus|Owner|User|HoldReason|JobUniverse"
)


def generate(seed):
    chosen = [random.Random(f"{seed} {row}").choice(options) for row, options in enumerate(CHOICES[:-1])]
    return "\n".join(["executable = run.sh\noutput = out\nlog = log", *chosen, CHOICES[-1][seed % 6], "queue\n"])


def prepare(user, tool, seed):
    folder = user.write(f"{tool}/{seed}/job.sub", generate(seed)).parent
    user.write(folder / "run.sh", PROGRAM, 0o755)
    for name in ("words", "in/list", "data/a", "data/deep/b"):
        user.write(folder / name, f"{name}\n")
    (folder / "data/.#a").symlink_to("nowhere")
    for path in (folder, folder / "in"):
        path.chmod(0o777)
    return folder


@pytest.fixture(scope="module")
def runs(sites):
    """For each tool and seed, the job's folder and its last ad."""
    with sites.scratch() as base:
        user = places.connect(User(base), sites, "[pool]\ncpus = 8\n")
        found, real = {}, []
        for seed in SEEDS:
            real.append(
                sites.run("condor_submit", "-terse", "job.sub", cwd=prepare(user, "real", seed)).stdout.split()[0]
            )
            for site in ("local", "slurm"):
                user.run("submit", "job.sub", "--site", site, cwd=prepare(user, site, seed))
        busy = ("-af", "ProcId", "-constraint", "JobStatus < 3 || JobStatus > 5")
        eventually(lambda: not user.run("q", *busy).stdout + sites.run("condor_q", *real, *busy).stdout, 400, pause=2)

        def their_ads():
            listings = (sites.run(tool, *real, "-json").stdout for tool in ("condor_history", "condor_q"))
            ads = {ad["ClusterId"]: ad for listing in listings for ad in json.loads(listing or "[]")}
            return len(ads) == len(SEEDS) and list(ads.values())

        for ad in [*eventually(their_ads), *user.jobs().values()]:
            tool, seed = ad["Iwd"].split("/")[-2:]
            found[tool, int(seed)] = user.folder / tool / seed, ad
        yield found
        sites.run("condor_rm", *real, check=False)
        sites.run("condor_rm", "-forcex", *real, check=False)
        user.close()


def seen(folder):
    text = (folder / "out").read_text()
    scratch = re.search(r"(?m)^variable _CONDOR_SCRATCH_DIR=(.*)", text)[1]
    lines = text.replace(scratch, "SCRATCH").replace(str(folder), "FOLDER").splitlines()
    variables = dict(line.split(" ", 1)[1].split("=", 1) for line in lines if line.startswith("variable "))
    others = [line for line in lines if not line.startswith("variable ")]
    listed = ("file ", "ad ")
    ordered = [line for line in others if not line.startswith(listed)]
    return ordered, sorted(line for line in others if line.startswith(listed)), variables


def events(folder):
    found = list(htcondor2.JobEventLog(str(folder / "log")).events(0))
    kinds = without_known("HTCondor", "Events", {f"{int(event.type):03}": None for event in found})
    compared = ("ReturnValue", "TerminatedBySignal", "TerminatedNormally", "HoldReasonCode", "LogNotes", "RequestCpus")
    return [
        (int(event.type), {name: event.get(name) for name in compared}, {"MemoryUsage", "DiskUsage"} <= set(event))
        for event in found
        if f"{int(event.type):03}" in kinds
    ]


each = pytest.mark.parametrize(("site", "seed"), [(site, seed) for site in ("local", "slurm") for seed in SEEDS])


@each
def test_the_job_sees_the_same(runs, site, seed):
    (*theirs, their_variables), (*ours, variables) = seen(runs["real", seed][0]), seen(runs[site, seed][0])
    assert ours == theirs
    wanted = without_known("HTCondor", "Variables", their_variables)
    if (ad := runs["real", seed][1])["CpusProvisioned"] != ad["RequestCpus"]:  # it got a larger job's slot
        wanted = {name: value for name, value in wanted.items() if value != str(ad["CpusProvisioned"])}
    assert not (unlike := differing(wanted, variables)), str(unlike)


@each
def test_the_same_comes_home(runs, site, seed):
    theirs, ours = (tree(runs[tool, seed][0]) for tool in ("real", site))
    for files in (theirs, ours):
        files["out"], files["log"] = files["out"][0], None
    assert ours == theirs


@each
def test_the_last_ad_is_the_same(runs, site, seed):
    def comparable(tool):
        folder, ad = runs[tool, seed]
        ad = json.loads(json.dumps(ad).replace(str(folder), "FOLDER"))
        ad["Arguments"] = split_words(ad.get("Arguments", ""))
        ad["OnExitRemove"] = ad.get("OnExitRemove", "").replace(" is ", " =?= ")
        ad["Environment"] = to_variables(split_words(ad["Environment"]))
        return {name: "there" if VARYING.fullmatch(name) else value for name, value in ad.items() if value is not None}

    wanted, ours = without_known("HTCondor", "Attributes", comparable("real")), comparable(site)
    assert not (unlike := differing(wanted, ours)), str(unlike)


@each
def test_the_log_has_the_same_events(runs, site, seed):
    assert events(runs[site, seed][0]) == events(runs["real", seed][0])
