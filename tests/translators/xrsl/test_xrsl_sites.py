"""ARC's own parser, its client and a real CE, on what we write."""

import platform

import pytest

from backends import staging
from backends.arc.backend import ArcBackend
from backends.base import Site
from tests.support import attempts
from tests.support.storage import web_storage
from tests.support.waiting import eventually
from tests.support.xrsl import TOKEN, job_with, parsed_by_arc, read_one, text_of, written
from translators import runner
from translators.ad import Ad
from translators.arc import adl, writer
from translators.arc.facts import SITE_SCHEMES
from translators.arc.merge import with_arc_rsl
from translators.job import MIB, Input
from translators.translation import StagedFile

pytestmark = pytest.mark.sites

ARGUMENTS = ("--stop", "2025-09-15 00:00:00", "", '"q"', "it's", "(* no comment *)", "a<b&c>", "é #x")
POVRAY = "APPS/GRAPH/POVRAY-3.6"
RICH = job_with(
    name="a fit",
    arguments=ARGUMENTS,
    environment={"A": "x;y", "B": '"$HOME" (*'},
    stdin="in.txt",
    stdout="out.txt",
    stderr="err.txt",
    inputs=(Input("/data/t.bin", "tool"), Input("https://example.org:443/d.dat", "sub/d.dat")),
    executable_inputs=frozenset({"tool"}),
    outputs=("kept", "sent"),
    remaps={"sent": "gsiftp://example.org:2811/s"},
    cpus=8,
    memory=16384 * MIB,
    disk=500 * MIB,
    wall_time=7200,
    cpu_time=90,
    queue="short",
    priority=20,
    notification="complete",
    notify_user="me@example.org",
    runtime_environments=("APPS/X-1.2 -v fast",),
    extra_xrsl="(lifetime=7200)",
)
NEEDS = {
    "slots": [8, 8],
    "memory": 2048,
    "disk": 500,
    "wall": 7200,
    "cpu": 90,
    "lifetime": 7200,
    "queue": "short",
    "priority": 70,
    "rtes": [["APPS/X-1.2", "-v", "fast"]],
    "mail": [["me@example.org", "FINISHED"]],
}


@pytest.mark.parametrize("language", [writer, adl])
def test_arc_reads_standalone_text_to_the_same_values_in_both_dialects(sites, language):
    text = text_of(written(RICH, language=language))
    for found in parsed_by_arc(sites, [(text, ""), (text, "GRIDMANAGER")]):
        assert found == NEEDS | {
            "executable": "run.sh",
            "arguments": list(ARGUMENTS),
            "name": "a fit",
            "streams": ["in.txt", "out.txt", "err.txt"],
            "environment": RICH.environment,
            "inputs": {"tool": "file:/data/t.bin", "sub/d.dat": "https://example.org:443/d.dat"},
            "programs": ["tool"],
            "outputs": {"kept": [], "sent": ["gsiftp://example.org:2811/s"]},
        }


@pytest.mark.parametrize("language", [writer, adl])
def test_arc_reads_managed_text(sites, language):
    translation = written(RICH, TOKEN, language, [StagedFile("run.sh", "/jobs/run.sh", 12, 0o755)])
    (found,) = parsed_by_arc(sites, [(text_of(translation), "GRIDMANAGER")])
    assert {name: found[name] for name in NEEDS} == NEEDS
    assert (found["executable"], found["arguments"]) == ("/bin/sh", [".gridgate-runner.sh"])
    assert TOKEN in found["name"]
    kept = (runner.FOLDER, ".gridgate-out.tar", ".gridgate-record", ".gridgate-site.out")
    assert found["outputs"] == {**{name: [] for name in kept}, "sent": ["gsiftp://example.org:2811/s"]}
    sizes = {document.name: len(document.content) for document in translation.documents[1:]} | {"run.sh": 12}
    assert found["inputs"].keys() == {*sizes, "sub/d.dat"}
    if language is writer:
        assert {name: found["inputs"][name] for name in sizes} == sizes


def test_our_reader_agrees_with_arc(sites):
    arguments = ["a'b'\"c\"", "a # b (*c*) d", "'it''s' \"\"\"\"", '^*a "b" **c*', "$(T)/x$(T) y#$(T) $(NONE)z"]
    times = ["120", '"1 day, 2 hours"', "1h30", '"2 weeks"', "PT90M", "P1DT2H", '"90 s"', '"1 d 12"']
    texts = [f"&(rsl_substitution=(T /top))(executable=x)(arguments={text})" for text in arguments]
    texts += [f"&(executable=x)(Wall_Time={time})" for time in times]
    theirs = [(found["arguments"], found["wall"]) for found in parsed_by_arc(sites, [(text, "") for text in texts])]
    assert [(list(job.arguments), job.wall_time or -1) for job in map(read_one, texts)] == theirs


def test_standalone_text_runs_through_arcsub(sites, scratch):
    (scratch / "data/deep").mkdir(parents=True)
    (scratch / "data/deep/my file").write_text("deep\n")
    (scratch / "in put").write_text("stdin\n")
    (scratch / "tool").write_text("#!/bin/sh\necho tool\n")
    (scratch / "tool").chmod(0o755)
    (scratch / "run.sh").write_text(
        '#!/bin/sh\nprintf "[%s]\\n" "$@" "$A" "$POVRAY_VERSION"; cat - data/deep/*; ./tool; echo 1 >"the result"\n'
    )
    job = job_with(
        executable=str(scratch / "run.sh"),
        iwd=str(scratch),
        arguments=ARGUMENTS,
        environment={"A": "it's $x"},
        stdin="in put",
        stdout="logs/run 1.out",
        inputs=(Input("data", "data"), Input("tool", "tool")),
        outputs=("the result",),
        wall_time=120,
        memory=100 * MIB,
        requirements='Arch == "X86_64"' if platform.machine() == "x86_64" else "",
        runtime_environments=(POVRAY,),
    )
    files = staging.gather(job, SITE_SCHEMES, scratch / "cache").files
    login = [f"{name}={sites.env[name]}" for name in ("X509_USER_PROXY", "X509_CERT_DIR")]

    def client(tool, *words):
        return sites.run("env", *login, f"HOME={scratch}", tool, "-j", "jobs.dat", *words, cwd=scratch, check=False)

    for language in (writer, adl):
        (scratch / "job").write_text(text_of(written(job, language=language, files=files)))
        sent = client("arcsub", "-C", sites.env["ARC_URL"], "-T", "arcrest", "job")
        assert "Job submitted" in sent.stdout, sent
    eventually(lambda: client("arcget", "-a", "-D", "got") and len(list(scratch.glob("got/*"))) == 2, 180, pause=3)
    for folder in scratch.glob("got/*"):
        printed = [f"[{text}]" for text in (*ARGUMENTS, "it's $x", "3.6")]
        assert (folder / "run_1.out").read_text().splitlines() == [*printed, "stdin", "deep", "tool"]
        assert (folder / "the result").read_text() == "1\n"


@pytest.fixture
def storage():
    with web_storage() as served:
        yield served


def test_managed_jobs_run_on_the_ce_with_their_arc_rsl_and_urls(sites, tmp_path, storage):
    url, stored = storage
    stored["/far"] = b"far\n"
    (tmp_path / "near").write_text("near\n")
    (tmp_path / "it's $odd").write_text("odd\n")
    (tmp_path / "run.sh").write_text(
        '#!/bin/sh\necho "$A $POVRAY_VERSION"; mkdir sub all; cat far near it* | tee sub/kept all/a >sent; exit $1\n'
    )

    def job(name, code, **fields):
        (tmp_path / name).mkdir()
        return with_arc_rsl(
            job_with(
                executable=str(tmp_path / "run.sh"),
                iwd=str(tmp_path / name),
                arguments=(str(code),),
                stdout=f"{url}/{name}/out",
                stderr="err",
                inputs=(Input(f"{url}/far", "far"), Input("../it's $odd", "it's $odd")),
                runtime_environments=(">=APPS/GRAPH/POVRAY-3",),
                extra_xrsl="(executable=run.sh)(middleware<=0.4.5)(environment=(A a))(inputfiles=(near ../near))"
                f'(outputfiles=(sub/kept "")(sent {url}/{name}/sent)(all/ {url}/{name}/all))',
                **fields,
            )
        )

    in_adl = Ad({"ArcResources": "<WallTime>120</WallTime>"})
    codes = {"good": 0, "bad": 3, "good-adl": 0, "bad-adl": 3}
    jobs = [job(name, code, ad=in_adl if "adl" in name else Ad()) for name, code in codes.items()]
    site, context = Site("ce", f"arc {sites.env['ARC_URL']}"), attempts.new_context(tmp_path / "state")
    backend = ArcBackend(site, ArcBackend.login(site, Ad(), sites.env), context)
    outcomes = attempts.finish(backend, attempts.send(backend, context, jobs))
    backend.close()
    for (name, code), outcome in zip(codes.items(), outcomes, strict=True):
        assert (outcome.exit_code, outcome.failure) == (code, None), name
        assert (tmp_path / name / "sub/kept").read_text() == "far\nnear\nodd\n"
        assert stored[f"/{name}/sent"] == stored[f"/{name}/all/a"] == b"far\nnear\nodd\n"
        assert stored[f"/{name}/out"] == b"a 3.6\n"
