import pytest

from tests.support.submit import described
from translators.ad import Ad, Expr
from translators.classad import classads
from translators.classad.jobad import job_from_ad
from translators.classad.known import COMMANDS
from translators.errors import InputError
from translators.htcondor.read import matchtime


def ad_of(text, **options):
    return described(f"{text}\nqueue", **options)[0].ad


@pytest.mark.parametrize(
    ("text", "attributes"),
    [
        ("", {"Cmd": "/work/run", "JobStatus": 1, "Requirements": True, "RequestMemory": None, "In": "/dev/null"}),
        ("request_memory = 0.5GB\nRequestDisk = 2000", {"RequestMemory": 512, "RequestDisk": 2000}),
        ("request_memory = 100KB\nrequest_disk = 1 m", {"RequestMemory": 1, "RequestDisk": 1024}),
        ("request_memory = 2*Base\nrequest_Boats = 2", {"RequestMemory": Expr("2 * Base"), "RequestBoats": 2}),
        ("hold = True\nprio = -2\nkill_sig = 2", {"JobStatus": 5, "JobPrio": -2, "KillSig": "SIGINT"}),
        ('+A = 1\nMY.B = "x"\n+C = 1\n-C\n+ProcId = 9', {"A": 1, "B": "x", "C": None, "ProcId": 0}),
        ("shell = echo 'a b'", {"Cmd": "/bin/sh", "Arguments": "-c 'echo ''a b'''", "TransferExecutable": False}),
        ("universe = java\nargs = M\njar_files = a.jar", {"Cmd": "java", "TransferInput": "/work/run,a.jar"}),
        ("container_image = i/x.sif", {"ContainerImage": "x.sif", "TransferInput": "i/x.sif"}),
        ("universe = mpi\nmachine_count = 2\noutput = $(Node)", {"MaxHosts": 2, "Out": "#pArAlLeLnOdE#"}),
        ("universe = standard\ntransfer_files = ALWAYS", {"JobUniverse": 5, "ShouldTransferFiles": "YES"}),
        ("nordugrid_rsl = &(a=1)\narc_rsl = (b=2)", {"ArcRSL": "(b=2)(a=1)"}),
        ("remote_universe = vanilla\nremote_request_memory = 1G", {"Remote_RequestMemory": 1024}),
        ("initialdir = d\nx509userproxy = p\nvirtual_display = true", {"x509userproxy": "/work/d/p"}),
        ("retry_request_memory = 2GB, RequestMemory * 2", {"GridgateRetryRequestMemory": (2048, 4096)}),
        (
            "request_memory = 100\nretry_request_memory_increase = 200\nretry_request_memory_max = 600",
            {"GridgateRetryRequestMemory": (300, 500, 600)},
        ),
    ],
)
def test_attributes(text, attributes):
    ad = ad_of(text)
    assert {name: ad.value(name) for name in attributes} == attributes


@pytest.mark.parametrize(
    ("text", "arguments", "environment"),
    [
        ("arguments = a  \\\"b 'c\nenvironment = A=1; B=x y", ("a", '"b', "'c"), {"A": "1", "B": "x y"}),
        ("args = \"'a b' '' \"\"q\"\" 'it''s'\"\nenv = \"B='x;y'\"", ("a b", "", '"q"', "it's"), {"B": "x;y"}),
    ],
)
def test_both_syntaxes(text, arguments, environment):
    job = job_from_ad(ad_of(text))
    assert (job.arguments, job.environment) == (arguments, environment)


@pytest.mark.parametrize(("code", "runs", "leaves"), [(1, 1, False), (1, 3, True), (5, 1, True), (7, 1, True)])
def test_retries(code, runs, leaves):
    ad = ad_of("success_exit_code = 5\nretry_until = 7\non_exit_remove = true ? false : true")
    assert classads.evaluate(ad["OnExitRemove"], ad | {"ExitCode": code, "NumJobCompletions": runs}) is leaves


def test_getenv_leaves_out_credentials():
    secrets = dict.fromkeys(["BEARER_TOKEN", "SLURM_JWT", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "API_KEY"], "x")
    environ = secrets | {"DB": "pg://me:pw@host", "PWD": "/", "BEARER_TOKEN_FILE": "/t", "A": "theirs"}
    job = job_from_ad(ad_of("getenv = true\nenvironment = A=mine", environ=environ))
    assert job.environment == {"PWD": "/", "BEARER_TOKEN_FILE": "/t", "A": "mine"}
    assert job.inherited == {"PWD", "BEARER_TOKEN_FILE"}
    assert ad_of("getenv = B*, A*, !A, slurm_jwt", environ=environ)["GridgateInherited"] == (
        "BEARER_TOKEN_FILE",
        "SLURM_JWT",
    )


def test_a_password_is_kept_nowhere():
    warnings = []
    jobs = described(
        'word = hunter2\nMyProxyPassword = $(word)\n+MyProxyPassword = "hunter2"\nqueue', warn=warnings.append
    )
    assert "hunter2" not in repr((jobs, warnings))


@pytest.mark.parametrize("name", ["myproxypassword", "+MyProxyPassword", "MY.MyProxyPassword"])
def test_a_macro_that_holds_the_password_is_masked(name):
    assert "hunter2" not in repr(described(f'word = hunter2\n{name} = "$(word)"\nqueue'))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("requirements = Name == \u201cx\u201d", ":2: requirements: .*curly quote"),
        ("request_memory = 2 GB # plenty", ":2: request_memory: .*not a size.*comment"),
        ("request_cpus = -1", ":2: request_cpus: .*not negative"),
        ('arguments = a "b"', ":2: arguments: a double quote"),
        ('environment = "A=\'x"', ":2: environment: a single quote"),
        ("universe = vanila", ":2: universe: .*not one of vanilla"),
        ("universe = grid", ":2: universe: .*needs a grid_resource"),
        ("universe = parallel", ":2: universe: .*needs machine_count"),
        ("should_transfer_files = NO\ntransfer_input_files = a", ":3: transfer_input_files"),
        ("request_memory = 2G\nretry_request_memory = 1G", ":3: .*more memory"),
        ("executable =", ":2: .*no executable"),
        ("+a.b = 1", ":2: .*attribute's name"),
    ],
)
def test_a_bad_value_names_its_line(text, message):
    with pytest.raises(InputError, match=message):
        ad_of(text)


def test_every_line_is_accounted_for():
    text = """Requrirements = true
        size = 1G
        RequestMemory = $(size)
        output = a
        output = b
        +RequestGpus = 1
        request_gpus = 2
        MY.Site = "x"
        if false
        error = e
        endif
        buffer_size = 1
        universe = standard
        queue args in (a)
        log = late"""
    warnings = []
    [job] = described(text, warn=warnings.append)
    assert [(command.line, command.name, *command.means, command.fate) for command in job.commands] == [
        (1, "executable", "executable", None),
        (2, "requrirements", "dropped"),
        (3, "size", "exact"),
        (4, "requestmemory", "request_memory", None),
        (5, "output", "dropped"),
        (6, "output", "output", None),
        (7, "+requestgpus", "request_gpus", None),
        (8, "request_gpus", "dropped"),
        (9, "my.site", "+site", None),
        (10, "if", "exact"),
        (11, "error", "exact"),
        (13, "buffer_size", "buffer_size", "dropped"),
        (14, "universe", "universe", "approximate"),
        (15, "args", "arguments", None),
        (15, "queue", "queue", None),
        (16, "log", "dropped"),
    ]
    assert sorted(warning.line for warning in warnings) == [2, 16]
    assert "did you mean requirements?" in job.commands[1].reason


def test_a_macro_that_only_a_later_job_uses_is_not_called_unused():
    warnings = []
    described("late = 1\nv1 = 2\nerror = $(v$(Process))\nqueue\noutput = $Fn(late)\nqueue", warn=warnings.append)
    assert not warnings


@pytest.mark.parametrize("name", [name for name, known in COMMANDS.items() if known.kind not in ("rule", "retired")])
def test_each_plain_command_sets_its_attribute(name):
    assert ad_of(f"machine_count = 1\n{name} = 2").value(COMMANDS[name].attribute) in (
        2,
        "2",
        True,
        "/work/2",
        "SIGINT",
    )


def test_match_time_references():
    machine = Ad({"Arch": "X86 64", "Memory": 8})
    text = (
        "output = $$(arch).$$(No:d).$$([Memory * RequestCpus]).$$(DOLLARDOLLAR)\nenvironment = A=$$(Arch)\ngetenv = B"
    )
    job = job_from_ad(matchtime.expand(ad_of(text, environ={"B": "$$(No)"}), machine))
    assert (job.stdout, job.environment) == ("X86 64.d.8.$$", {"A": "X86 64", "B": "$$(No)"})
    plain = ad_of("")
    assert matchtime.expand(plain, machine) is plain
    with pytest.raises(InputError, match=r"\$\$\(No\) has no value"):
        matchtime.expand(ad_of("output = $$(No)"), machine)
