"""The manual is true: its links lead somewhere, its tables are current, and its examples work."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from gateway import Gateway
from gateway.cli.verbs import VERBS, load_verb
from gateway.sites import config
from tests.support import support_table
from tests.support.user import GRIDGATE
from tests.support.waiting import eventually
from translators import formats
from translators.reading import ReadContext

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for label, text in fenced if label == language]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"(?m)^#+ (.*)", page.read_text())
    }


def shell(user, script, program="sh"):
    env = user.env | {"PATH": f"{os.path.dirname(GRIDGATE)}:{user.env['PATH']}", "COLUMNS": "100"}
    return subprocess.run(
        [program, "-ec", script], cwd=user.folder, env=env, capture_output=True, text=True, check=True
    ).stdout


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_support_table_is_current():
    assert support_table.PAGE.read_text() == support_table.page(), "run python -m tests.support.support_table"


@each_page
def test_config_examples_are_valid(page):
    for text in blocks(page, "toml"):
        if not text.startswith("[project"):
            settings = config.parse(text, page.name)
            assert all(settings.site(name).resource for name in settings.site_names)
            assert (settings.warnings, len(settings.rules) >= text.count("[[rules]]")) == ([], True)


@each_page
def test_submit_file_examples_read_with_no_warning(page, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.csv").touch()
    for text in filter(re.compile(r"(?m)^executable .*\n(.*\n)*queue").search, blocks(page, "")):
        warnings = []
        assert list(formats.read(text, ReadContext(file="job.sub", cwd=str(tmp_path), warn=warnings.append)))
        assert warnings == []


@each_page
def test_command_examples_use_real_subcommands_and_spell_their_flags_out(page):
    for line in re.findall(r"(?m)^(?:\$ )?gridgate (.*)", "".join(blocks(page, "sh") + blocks(page, "console"))):
        check_spelling(line)


def check_spelling(line):
    """An abbreviation could come to mean another flag."""
    name, *words = shlex.split(re.split(r" [|>&]|\)\"$", line)[0], comments=True)
    verb = load_verb(name)
    arguments = verb.parse(words)
    verb.command(arguments)  # raises for a subcommand that is not there
    used = [flag for flag in verb.flags if flag.name in arguments]
    assert [
        flag.name for flag in used if not {flag.name, flag.alias} & {word.partition(":")[0] for word in words}
    ] == []


# What each verb's example prints, run in this order. Cluster 12 has four jobs, which run until they are told to end.
EXAMPLES_PRINT = {
    "agent": r'^\{"running": true, "pid": \d+, "stopped": false\}$',
    "q": r"^0 2 undefined\n1 2 undefined\n2 2 undefined\n3 2 undefined$",
    "ssh-to-job": r" job\.sh\b",
    "why": r"^Job 12\.0 is running at local\.",
    "suspend": r"^Job 12\.3 suspended$",
    "continue": r"^Job 12\.3 continued$",
    "checkpoint": r"^\nJob 12\.3 not of the standard universe",
    "vacate-job": r"^Job 12\.3 vacated$",
    "rm": r"^Job 12\.3 marked for removal$",
    "hold": r"^All jobs in cluster 12 have been held$",
    "qedit": r'^Set attribute "RequestMemory" for 1 matching jobs\.$',
    "prio": r"^$",
    "release": r"Couldn't find/release all jobs matching constraint \(HoldReasonCode == 12\)$",
    "tail": r"^started$",
    "wait": r"All jobs done\.$",
    "history": r"(?m)^2 0$",
    "userlog": r"(?m)^12\.2 ",
    "transfer-data": r"^Fetching data files\.\.\.$",
    "reschedule": r'^Sent "Reschedule" command',
    "run": r"^a\nb$",
    "report": r"^12: 4 job\(s\); ",
    "retry": r"^\d failed job\(s\) queued again; \d left as they are\.$",
    "submit": r"4 job\(s\) submitted to cluster 14\.\n(.*\n)*4 done, 0 running",
    "submit-dag": r"1 job\(s\) submitted to cluster 15\.\n(.*\n)*1 done, 0 running",
    "translate": r"(?m)^#SBATCH --output=out\.3$",
    "audit": r"^job\.sub: 4 jobs for slurm\n",
    "prune": r"^Forgot 0 job\(s\) in 0 cluster\(s\)",
    "shims": r"^27 commands written to \S+/condor-bin\.",
    "completion": r"^complete -o default -F _gridgate gridgate$",
    "sites": r"^Added \[sites\.hpc\] to ",
    "config": r'^sites\.hpc\.resource = "batch slurm login\.example\.org"  # \S+:\d+\n',
    "config-val": r"(?m)^4$",
}
# These need a site, a VO, a fixed port, a compiler, HTCondor's wheel, a queue that changes, or to be a job.
EXAMPLES_NOT_RUN = {"status", "credentials", "serve", "compile", "htcondor", "watch-q", "dagman", "move"}


@pytest.mark.parametrize("name", VERBS)
def test_each_verb_s_help_has_an_example_of_that_verb(name):
    assert (name in EXAMPLES_PRINT) != (name in EXAMPLES_NOT_RUN)
    check_spelling(re.search(rf"Example: .*gridgate ({name}\b.*)", load_verb(name).help(""))[1])


def test_the_examples_of_the_help_do_what_they_say(user):
    user.script("job.sh", f"echo started; until [ -e {user.folder}/end ]; do sleep 0.1; done")
    user.write("work.dag", "JOB A job.sub NOOP\n")
    user.write("data", "b\na\n")
    gate = Gateway(user.home)
    for _ in range(11):
        gate.remove(gate.submit(commands={"executable": "/bin/true", "hold": True}).cluster)
    user.submit("executable = job.sh\noutput = out.$(Process)\nlog = job.log\nshould_transfer_files = yes\nqueue 4")
    eventually(lambda: len(list(gate.query(constraint="JobStatus == 2"))) == 4 and gate.tail("12.0"))
    for name, printed in EXAMPLES_PRINT.items():
        if name == "tail":
            user.write("end")
            gate.release(12)
            gate.wait(12, timeout=120)
        then = {"completion": "; complete -p gridgate", "translate": "; cat job.sbatch"}.get(name, "")
        output = shell(user, f"exec 2>&1; set +e; {load_verb(name).example}{then}; true", "bash")
        assert re.search(printed, output), (name, output)


def test_the_xrsl_page_s_translation_is_real(user):
    command, _, shown = blocks(ROOT / "docs" / "xrsl.md", "console")[0].partition("\n")
    user.script("fit.sh", "")
    user.write("samples.csv")
    files = "transfer_input_files = samples.csv\ntransfer_output_files = model.json\noutput = fit.out"
    requests = "request_cpus = 8\nrequest_memory = 16GB\nbatch_runtime = 7200\narc_rte = ENV/PROXY"
    user.write("fit.sub", f"executable = fit.sh\n{files}\n{requests}\nqueue")
    assert shell(user, command.removeprefix("$ ")) == shown


def test_the_sbatch_page_s_commands_make_its_script_and_run_it(user):
    commands, shown = blocks(ROOT / "docs" / "sbatch.md", "sh")
    user.script("render.sh", 'echo "$A" "$@"')
    text = "executable = render.sh\narguments = -l 2\noutput = eff_95%j.out\nrequest_cpus = 4\nenvironment = A=x y"
    user.write("job.sub", f"{text}\nqueue")
    assert shell(user, commands).endswith("1 job(s) submitted to cluster 1.\n")
    assert user.read("job.sbatch") == shown.replace("/home/me/runs", str(user.folder))
    user.wait(1)
    assert user.read("eff_95%j.out") == "x y -l 2\n"


def test_the_readme_s_audit_is_real(user):
    command, _, shown = blocks(PAGES[0], "console")[0].partition("\n")
    (user.folder / "examples").symlink_to(ROOT / "examples")
    assert shell(user, command.removeprefix("$ ")) == shown


def test_the_campaign_page_runs_from_top_to_bottom(user):
    page = ROOT / "docs" / "campaigns.md"
    output = shell(user, "".join(blocks(page, "sh")))
    (shown,) = blocks(page, "text")
    assert shown.partition("fit.sh, 20")[0] in output and output.endswith("\n20\n")
    assert re.sub(r"[\d.e-]+| +", "", shown) in re.sub(r"[\d.e-]+| +", "", output)


def test_the_readme_s_first_job_runs(user):
    (script,) = (text for text in blocks(PAGES[0], "sh") if "cat >hello.sub" in text)
    assert shell(user, script).endswith("Hello from job 0\nHello from job 1\nHello from job 2\n")


def test_the_readme_s_dag_and_the_example_of_the_dag_page_run(user):
    (script,) = (text for text in blocks(PAGES[0], "sh") if "cat >steps.dag" in text)
    assert shell(user, script).endswith("hello\nworld\n")
    shutil.copytree(ROOT / "examples" / "dag", user.folder, dirs_exist_ok=True)
    assert blocks(ROOT / "docs" / "dags.md", "")[0] == user.read("primes.dag")
    assert shell(user, blocks(ROOT / "docs" / "dags.md", "sh")[0]).endswith("168\n")


@pytest.mark.sites
def test_the_slurm_page_takes_a_new_user_to_a_finished_job(grid_user):
    make, run = blocks(ROOT / "docs" / "slurm.md", "sh")[:2]
    assert re.search(r"Hello from \S+, job 0\n$", shell(grid_user, make.replace("me@login.example.org", "login") + run))
