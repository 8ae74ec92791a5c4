import os
import random
import re
import shlex
import subprocess
import time

import pytest

from tests.support import places
from tests.support.differences import differing, tree, without_known
from tests.support.jobs import settled
from tests.support.user import User
from tests.support.waiting import eventually
from translators import formats, targets
from translators.classad.jobad import job_from_ad
from translators.reading import ReadContext
from translators.translation import Order

pytestmark = [pytest.mark.xdist_group("sbatch"), pytest.mark.timeout(600)]

SEEDS = range(40 if os.environ.get("GRIDGATE_LONG_TESTS") else 8)
BODY = r"""
{
    echo "umask $(umask) files $(ulimit -Sn) stack $(ulimit -Ss)"; printf 'argument %s\n' "$@"; sed 's/^/stdin /'
    echo "folder $PWD"; type -t greet; env | grep -v '^[ }]' | sed 's/^/variable /'
    scontrol show job "$SLURM_JOB_ID" | grep -o 'Command=.*' | sort -u
    scontrol show job="$SLURM_JOB_ID" | grep -o -e 'Command=.*' -e 'TimeLimit=[^ ]*' | sort -u
    [ -n "$SLURM_ARRAY_TASK_ID" ] || scontrol show job -o "$SLURM_JOB_ID" | wc -l
    scontrol show job "$SLURM_JOB_ID" | grep -o 'StdErr=.*old.out' | sort -u
} >"seen$SLURM_ARRAY_TASK_ID"
echo "to stdout"; echo "to stderr" >&2
echo "$SLURM_JOB_ID ${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}" >"id$SLURM_ARRAY_TASK_ID"
grep -l 'to stdout' ./*out* | grep -c . >/dev/null && echo live >"live$SLURM_ARRAY_TASK_ID"
"""
CHOICES = [
    [
        "",
        "-o old.out",
        "-o old.out --open-mode=append -e %x.%j.err",
        "-J fit -o %x-%8j.%s.%t.100%%.out",
        "-a 3,5 -o %A_%a.out",
    ],
    ["", "-n 2", "-N 1 --ntasks-per-node=2", "-c 2"],
    ["", "-i words", "-D sub"],
    ["", "", "--export=ALL", "--propagate=STACK", "--mail-user="],
]
ARGUMENTS = [[], ["a b", "k=v", "-x", "", "$$(Cpus)"]]
SHELL = (
    "umask 027; ulimit -Sn 333; ulimit -Ss 4444; export PLAIN='x y' SBATCH_TIMELIMIT=7; greet() { :; }; export -f greet"
)


def prepare(user, tool, seed):
    options = [random.Random(f"{seed} {row}").choice(row) for row in CHOICES[1:]]
    directives = "".join(f"#SBATCH {line}\n" for line in ("--mem=50", CHOICES[0][seed % 5], *options) if line)
    folder = user.write(f"{tool}/{seed}/job", f"#!/bin/bash\n{directives}{BODY}").parent
    for place in (folder, folder / "sub"):
        user.write(place / "words", "some words\n")
        user.write(place / "old.out", "earlier\n", 0o666)
        place.chmod(0o777)
    return folder


@pytest.fixture(scope="module")
def folders(sites):
    with sites.scratch() as base:
        user = places.connect(User(base), sites, "[pool]\ncpus = 8\n")
        user.env |= {"USER": "griduser", "LOGNAME": "griduser"}
        commands = {"real": ["/usr/bin/sbatch", "job"]}
        commands |= {site: user.command("submit", "--site", site, "job", "--") for site in ("slurm", "local")}
        found = {(tool, seed): prepare(user, tool, seed) for tool in commands for seed in SEEDS}
        for (tool, seed), folder in found.items():
            script = f"{SHELL}; {shlex.join([*commands[tool], *ARGUMENTS[seed % 2]])}"
            command = ["env", "-i", *(f"{name}={value}" for name, value in user.env.items()), "bash", "-c", script]
            if tool == "real":
                sites.run(*command, cwd=folder)
            else:
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
        user.wait(*{ad["ClusterId"] for ad in user.jobs().values()})
        eventually(lambda: str(base) not in sites.run("squeue", "-h", "-o", "%Z").stdout, 200, pause=1)
        yield found
        user.close()


def comparable(folder):
    """The files, with each job's id and folder replaced by a word, and the variables apart."""
    files, variables = tree(folder), {}
    ids = {word for name, (_, text) in files.items() if re.fullmatch(r"(sub/)?id\d?", name) for word in text.split()}
    an_id = re.compile(rf"(?<!\d)0*({'|'.join(map(re.escape, ids))})(?=_|\.(out|err|batch))")
    named = {}
    for name, (mode, text) in files.items():
        lines = text.replace(str(folder), "FOLDER").splitlines()
        variables[name] = dict(line[9:].split("=", 1) for line in lines if line.startswith("variable "))
        if not re.fullmatch(r"(sub/)?id\d?", name):
            named[an_id.sub("ID", name, 1)] = mode, [line for line in lines if not line.startswith("variable ")]
    return named, {name: some for name, some in variables.items() if some}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("site", ["slurm", "local"])
def test_a_script_sees_and_leaves_the_same(folders, site, seed):
    (their_files, theirs), (our_files, ours) = comparable(folders["real", seed]), comparable(folders[site, seed])
    if "propagate" in (folders[site, seed] / "job").read_text():  # the other limits are then each node's own
        for files in (their_files, our_files):
            for _, lines in files.values():
                lines[:1] = [re.sub(r"files \d+", "", line) for line in lines[:1]]
    assert not (unlike := differing(their_files, our_files) | differing(our_files, their_files)), str(unlike)
    for name, variables in theirs.items():
        wanted = without_known("sbatch", "Variables", variables)
        if site == "local":
            wanted = without_known("sbatch", "Variables in the built-in pool", wanted)
        extra = without_known("sbatch", "Variables", ours[name]) if site == "slurm" else {}
        assert not (unlike := differing(wanted, ours[name]) | differing(extra, wanted)), str(unlike)


# Each option of sbatch that reaches Slurm, with a value that the test cluster takes.
OPTIONS = """
    -A lab; --acctg-freq=task=30; --begin=2031-01-01; --comment=hello; --contiguous; -C avx2; --cores-per-socket=1;
    --cpu-freq=high; -c 2; --deadline=2031-01-01; --delay-boot=5; -d singleton; -m cyclic; -x node2; --exclusive;
    --exclusive=user; --extra=more; -B 1:1:1; -G 1; -G 1 --cpus-per-gpu=2; -G 1 --gpu-bind=closest;
    --gpus-per-node=2; -n 2 --gpus-per-task=1; -G 2 --ntasks-per-gpu=1; --gres=gpu:1 --mem-per-gpu=70;
    --gres=gpu:1 --gres-flags=enforce-binding; --hint=nomultithread; --kill-on-invalid-dep=yes;
    --mail-type=BEGIN,TIME_LIMIT_50 --mail-user=a@example.org; --mail-type=FAIL --mail-user=a@example.org; --mem=70;
    --mem=0; --mem-bind=local; --mem-per-cpu=70 -c 2; --mincpus=2; --nice=5; -k; --no-requeue; --requeue; -w node1;
    -G 1 --mem-per-gpu=70; -N 2; -N 1-2;
    -n 1; -n 3; -n 3 -N 2; --ntasks-per-core=1; --ntasks-per-node=2; --ntasks-per-socket=1; -O -n 4; -s;
    -p short; --prefer=avx2; --signal=B:USR1@30; --sockets-per-node=1; --spread-job; --switches=1; --threads-per-core=1;
    -t 90; -t 0:30; -t 60 --time-min=10; --use-min-nodes -N 1-2; --wait-all-nodes=1; --wckey=k
"""
# When and as what it was submitted, and the files, which the runner opens.
OF_THE_GATEWAY = re.compile(
    r"JobId|JobName|.*(?<!Start)Time|LastSchedEval|Command|WorkDir|Std.*|AllocNode:Sid|Dependency"
)


def test_each_option_asks_slurm_for_the_same(sites, scratch):
    scripts = []
    for number, option in enumerate(" ".join(OPTIONS.split()).split("; ")):
        text = f"#!/bin/sh\n#SBATCH {option}\ntrue\n"
        (description,) = formats.read(text, ReadContext(file="job", cwd=str(scratch), read_files=False))
        order = Order(job_from_ad(*description), token=f"{number:024}")
        (written,) = targets.write("slurm", [order], {"tmp_disk": True})
        assert [fate for fate in written.fates if fate.kind == "dropped"] == []
        for name, script in ((f"{number}.real", text), (f"{number}.ours", written.documents[0].text)):
            (scratch / name).write_text(script)
        scripts.append((option, f"{number}.real", f"{number}.ours"))
    show = "for f; do id=$(sbatch -H --parsable $f) && scontrol -o show job $id >$f.job && scancel $id || exit; done"
    sites.run("sh", "-c", show, "sh", *(name for _, *names in scripts for name in names), cwd=scratch)

    def asked(name):
        fields = re.findall(r"(\S+?)=(\S*)", (scratch / f"{name}.job").read_text())
        return {key: value for key, value in fields if not OF_THE_GATEWAY.fullmatch(key)}

    unlike = {option: dict(asked(real).items() ^ asked(ours).items()) for option, real, ours in scripts}
    assert {option: fields for option, fields in unlike.items() if fields} == {}


@pytest.mark.parametrize("site", ["ssh", "rest"])
def test_a_script_that_requeues_itself_keeps_its_id_and_its_files(grid_user, sites, site):
    script = """#!/bin/sh
#SBATCH --mem=50 -o out.%j --open-mode=append --requeue
echo "run ${SLURM_RESTART_COUNT:-0}"; echo $SLURM_JOB_ID >id
[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; exit 0; }
exit 3
"""
    user = grid_user
    user.write("job", script)
    user.run("submit", "job", "--site", site, "--strict")
    number = eventually(lambda: (user.folder / "id").exists() and user.read("id").strip(), 120)
    eventually(lambda: sites.run("squeue", "-h", "-j", number, "-o", "%T").stdout == "PENDING\n", 60)
    time.sleep(3)  # a node refuses a job in the second in which it killed it
    sites.run("scontrol", "update", f"job={number}", "StartTime=now", user="root")  # else Slurm waits two minutes
    assert settled(user, 1)[0].get("HoldReason") is None
    assert (user.read(f"out.{number}"), user.job(1)["ExitCode"]) == ("run 0\nrun 1\n", 3)
    assert user.job(1)["Out"] == f"out.{number}"
