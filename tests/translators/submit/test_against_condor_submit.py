"""The same files through our reader and through a dry run of the real condor_submit."""

import pytest

from translators.ad import Ad
from translators.classad import classads
from translators.classad.jobad import job_from_ad
from translators.errors import InputError
from translators.htcondor.read.reader import read
from translators.reading import ReadContext

pytestmark = pytest.mark.sites

SIDE_FILES = {
    "run.sh": "#!/bin/sh\n",
    "rows.txt": "a 1 x y\n# a b c\nb, 2,  v\n  c , 3 , z\nd,,w\ne\t5\tq,r\n",
    "part.sub": "+Part = $(n:0) + 1\n",
    "data/a.in": "",
    "data/b.in": "",
    "data/.c.in": "",
    "data/sub.in/x": "",
}
SHOW = '+A = "$(a)"\n+B = "$(b)"\n+C = "$(c)"\n+N = "$(Item) $(Step) $(Row) $(ItemIndex) $(Process)"\n'
QUEUES = [
    "queue 2*2-1",
    "n = 2\nqueue $(n)+1",
    "queue 0\nQUEUE",
    "queue 2 a in (x, y z)",
    "queue in x y",
    "queue a,b in (x y)",
    "queue a in (\nx, y\n# no\nz\n)",
    "queue a,b,c from rows.txt",
    "queue a b from rows.txt",
    "queue from rows.txt",
    "queue a,b from (p q r)",
    "queue a, b from (\n p q r\n s,t\n)",
    "queue a in [1:] (x y z)",
    "queue a in [::2] (x y z)",
    "queue a in [-2:-1] (x y z)",
    "queue a in [1] (x y z)",
    "queue a from [:1] rows.txt",
    "queue a matching data/*.in",
    "queue a matching files data/*.in data/a*",
    "queue a matching dirs data/*",
    "queue a matching dirs data/*/",
    "queue a matching files [1:] (data/[ab].in)",
    "queue a matching data/a.in data/none",
    "list = x y\nqueue a in $(list)",
    "b = v\nqueue a in (\n$(b)\n)",
    "queue arguments from (\n-v 1\n)",
    "queue 1 + 1 a1,b in (x)",
    "queue -1",
    "queue x",
    "queue 1 # one",
    "queue a in (\nx",
]
MACROS = [
    "$(none:fall back) $(empty:d) $(none:$(n)) $(none:a-b) $(none:x=1) $(none:/a/b.c) $(none:f(-))",
    "$(DOLLAR)(n) $$(Arch) $$([$(n)+1]) $HOME $(a b) $(v$(n)) $(N) $(Node)",
    "$INT(n) $INT(sum) $INT(n,%03d) $INT(n,%x) $INT(real) $INT(7/2) $INT(n, %2d)",
    "$REAL(n) $REAL(real,%.2f) $REAL(sum,%.0f) $REAL(real,%e)",
    "$CHOICE(n,a,b,c,d) $CHOICE(1,list) $CHOICE(Process, x , y)",
    "$SUBSTR(path,2) $SUBSTR(path,-3) $SUBSTR(path,1,3) $SUBSTR(path,n,-2) $SUBSTR(path,99) $SUBSTR(none,1)",
    "$F(path) $Fp(path) $Fd(path) $Fdd(path) $Fn(path) $Fx(path) $Fnx(path) $Fpn(path) $Fdnx(path)",
    "$Fdb(path) $Fpb(path) $Fxb(path) $Fqa(path) $Fw(path) $Fn(dot) $Fx(dot) $Fd(n) $Fn(none) $Ff(dot) $F(quoted)",
    "$BASENAME(path) $DIRNAME(path) $STRING(quoted) $STRING(n,%3s) $EVAL(sum) $EVAL(quoted)",
    "$ENV(CONDOR_CONFIG) $ENV(NONE) $ENV(NONE:else) $RANDOM_CHOICE(x,x) $RANDOM_INTEGER(4,4)",
    "$(Cluster) $(ClusterId) $(ProcId) $(IsLinux) $(MY.Z) $(SUBMIT_FILE)",
    "$INT(path)",
    "$CHOICE(9,list)",
]
DEFINITIONS = """n = 3
v3 = nested
empty =
sum = $(n) * 2
real = 2.75
list = p, q
path = /x/y/z.tar.gz
dot = .rc
quoted = "q"
+Z = 5
"""
FILES = [
    *(SHOW + queue for queue in QUEUES),
    *(f'{DEFINITIONS}+A = "{text}"\nqueue' for text in MACROS),
    *(
        f"{SHOW}{text}\nqueue"
        for text in [
            "a = 1\na = $(a) 2\nb = $(b:d)$(a)\na = $(A) 3\nc = x/y.z\nc = $Fn(c)",
            "a = x \\\n   y\\\n# skipped \\\n z\n# not continued \\\nb = 2\\\n\nc = 3 # kept",
            "x @=end\n  1 +\n# gone\n\n  2\n@end\n+D = $(x)",
            "k = b\n$(k) = named",
            "x = 1\nif defined x\na = 1\nelif true\na = 2\nelse\na = 3\nendif\nif ! defined y\nb = 1\nendif",
            "if version >= 8.1.6\na = 1\nendif\nif version < 8.2\nb = 1\nendif\nif $(none)\nc = 1\nendif",
            "if false\nif true\na = 1\nelse\na = 2\nendif\nelif yes\nb = 1\nendif\nif 0\nc = 1\nendif",
            "n = 4\ninclude : part.sub\ninclude ifexist : none.sub",
            "include : none.sub",
            "error : stop",
            "no equals sign",
            'MY.D = {1, 2}\n+E = a&&b\n+F =\n+G = 1.50\n+H = "c:\\tmp"\n+I = -3\n+J = 1\nmy.j = 2',
            "+D = two words",
            "arguments = a  \\\"b\\\" 'c d'",
            "arguments = \"a 'b  c' '' \"\"d\"\" 'it''s' e'f g'h\"",
            'arguments = a "b"',
            'arguments = "a" b',
            "args = one\narguments = two",
            "environment = A=1; B=x y;C==",
            'environment = "A=1 B=\'x;y\' C=""q"" D="',
            "environment = A",
            "getenv = CONDOR_*, !CONDOR_X\nenvironment = A=1",
            "request_memory = 1.5GB\nrequest_disk = 0.1 m\nrequest_cpus = 2*2\nrequest_gpus = 1",
            "RequestMemory = 100k\nRequestDisk = 2000\nrequest_Boats = 2",
            "request_memory = 1.1\nrequest_disk = 1T",
            "request_memory = 10\n+RequestMemory = 20",
            "request_memory = lots of it",
            "request_gpus = 1\ngpus_minimum_memory = 2G\ngpus_minimum_capability = 7.5\ngpus_minimum_runtime = 11.2",
            "max_retries = 3\nsuccess_exit_code = 2\nretry_until = 7\non_exit_remove = a ? b : c",
            'retry_until = ExitCode > 2 || x\non_exit_hold = true\non_exit_hold_reason = "r"\nPeriodicRemove = a>1',
            "initialdir = ./data/\nlog = ../x.log\noutput = ./o\nerror = /tmp//e\ninput = a.in",
            "initialdir = data/../data\nlog = ./l\nexecutable = ./run.sh",
            'transfer_executable = False\nhold = True\npriority = -2\nnotification = Error\nbatch_name = "b c"',
            'transfer_input_files = data/ , rows.txt,\ntransfer_output_files = ""\ntransfer_output_remaps = "a=b"',
            "should_transfer_files = no\ntransfer_input_files = rows.txt",
            "should_transfer_files = no\nwhen_to_transfer_output = on_exit",
            "WhenToTransferOutput = on_exit_or_evict\ncheckpoint_exit_code = 85\ntransfer_checkpoint_files = a, b",
            "kill_sig = 2\nremove_kill_sig = sigusr1\nallowed_job_duration = 60*2\nstream_output = true\noutput = o",
            "universe = parallel\nmachine_count = 3\noutput = o.$(Node)",
            "universe = parallel",
            "universe = java\narguments = Main\njar_files = a.jar\ntransfer_input_files = rows.txt",
            "universe = grid\ngrid_resource = batch slurm\nbatch_queue = q\nbatch_runtime = 90\nbatch_project = p",
            "universe = grid\ngrid_resource = condor s c\nremote_universe = vanilla\n+remote_Foo = 1",
            "universe = docker\ndocker_image = debian",
            "container_image = data/x.sif",
            "universe = nosuch",
            "accounting_group = g\naccounting_group_user = u\nconcurrency_limits = B:2, a",
        ]
    ),
]
# The real tool's own defaults and additions, and what is compared as a Job's fields.
NOT_COMPARED = {"Requirements", "Args", "Arguments", "Environment", "GridgateInherited", "ContainerImageFullPath"}
NOT_COMPARED |= {"GridgateMayRunInPlace"}
DRY_RUNS = """for file in *.job; do
    env -i CONDOR_CONFIG=ONLY_ENV /usr/bin/condor_submit -disable -dry-run:cluster=1,full $file.ads $file \
        >$file.said 2>&1 || rm -f $file.ads
done"""


def real_ads(path):
    blocks = [block.splitlines() for block in path.read_text().split("\n\n") if block.strip()]
    pairs = [[line.partition("=") for line in block] for block in blocks]
    return [Ad((name.strip(), classads.parse(value)) for name, _, value in block) for block in pairs]


def differences(ours, theirs):
    if len(ours) != len(theirs):
        return [f"{len(ours)} jobs, not {len(theirs)}"]
    found = []
    for our, their in zip(ours, theirs, strict=True):
        found += [
            f"{name} is {value!r}, not {their.value(name)!r}"
            for name, value in our.items()
            if name not in NOT_COMPARED
            and (name, value) != ("RequestCpus", 1)
            and classads.parse(classads.unparse_old(value)) != their.value(name)
        ]
        mine, real = job_from_ad(our), job_from_ad(their)
        if (mine.arguments, mine.environment) != (real.arguments, real.environment):
            found.append(f"{mine.arguments} {mine.environment}, not {real.arguments} {real.environment}")
    return found


def test_files_read_as_condor_submit_reads_them(sites, scratch):
    texts = {f"{number}.job": f"executable = run.sh\n{text}\n" for number, text in enumerate(FILES)}
    for name, text in (SIDE_FILES | texts).items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_text(text)
    sites.run("sh", "-c", DRY_RUNS, cwd=scratch)
    faults = []
    for name, text in texts.items():
        context = ReadContext(file=name, cwd=str(scratch), environ={"CONDOR_CONFIG": "ONLY_ENV"})
        answer = scratch / f"{name}.ads"
        try:
            ours = [description.ad for description in read(text, context)]
        except InputError as error:
            found = [f"refused: {error}"] if answer.exists() else []
        else:
            said = (scratch / f"{name}.said").read_text()
            found = differences(ours, real_ads(answer)) if answer.exists() else [f"not refused: {said}"]
        faults += [f"{text[-70:]!r}: {fault}" for fault in found]
    assert not faults, "\n".join(faults)
