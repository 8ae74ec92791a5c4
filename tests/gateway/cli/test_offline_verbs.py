import json
import subprocess
import sys
from pathlib import Path

import pytest

from backends.staging import urls
from gateway.cli import main
from gateway.operations import translate
from gateway.store.sent import SentAttempt, SentDocument
from translators.audit import html_report, json_report, text_report
from translators.job import FateKind
from translators.targets import TARGETS
from translators.translation import Fate


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRIDGATE_HOME", str(tmp_path / "home"))

    def run(command, files=None):
        for name, text in (files or {}).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        return main(command.split()), *capsys.readouterr()

    return run


def job(lines="", count=1):
    return {"j.sub": f"executable = x\n{lines}\nqueue {count}\n"}


def test_text_goes_to_stdout_and_each_loss_once_to_stderr(run):
    status, out, err = run("translate j.sub --to xrsl", job("rank = Mips", 3))
    assert status == 0
    assert out.startswith("+(&")
    assert out.count("(executable=") == 3
    assert err.count("j.sub:2: rank is dropped") == 1
    assert not Path("home").exists()


def test_a_loss_that_the_reader_warns_of_is_not_told_again(run):
    assert run("translate j.sub --to xrsl", job("Requrirements = true"))[2].count("did you mean") == 1


@pytest.mark.parametrize("own", ["(arguments=a)", "(stdout=o)", "(memory=5)"])
def test_no_job_of_a_submit_file_inherits_from_the_one_before(run, own):
    files = {
        "a.xrsl": f"+(&(executable=x){own})(&(executable=x))",
        "b.xrsl": f"+(&(executable=x))(&(executable=x){own})",
    }
    status, out, err = run("translate a.xrsl --to submit", files)
    assert (status, out) == (1, "")
    assert "add --out" in err
    assert run("translate b.xrsl --to submit")[1].count("queue\n") == 2


@pytest.mark.parametrize(
    ("command", "shown"),
    [("translate j.sub", "café"), ("audit j.sub --format html", "café"), ("audit j.sub", "caf\\xe9")],
)
def test_output_in_an_ascii_locale(tmp_path, command, shown):
    (tmp_path / "j.sub").write_bytes(job("arguments = café")["j.sub"].encode())
    program = [sys.executable, "-c", "from gateway.cli import main; main()", *command.split(), "--to", "submit"]
    environ = {"PYTHONIOENCODING": "ascii", "GRIDGATE_HOME": str(tmp_path)}
    assert shown.encode() in subprocess.check_output(program, cwd=tmp_path, env=environ)


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("j.sbatch", "#!/bin/sh\n#SBATCH --time=5\n", True),
        ("j.sbatch", "#!/bin/sh\n#SBATCH --qos=long\n", True),
        ("j.xrsl", "&(executable=x)(runtimeenvironment=APP)", True),
        ("j.sub", "executable = x\nbatch_runtime = 5\nqueue", False),
    ],
)
def test_what_a_pool_would_ignore_is_told_unless_it_did_so_before(run, name, text, told):
    assert ("only in the grid universe" in run(f"translate {name} --to submit", {name: text})[2]) == told


def test_out_gets_a_file_for_each_job(run):
    assert run("translate j.sub --to slurm --out made", job("arguments = $(Process)", 2))[0] == 0
    assert Path("made/j.1.sbatch").read_text().endswith("exec ./x 1\n")
    assert len(list(Path("made").iterdir())) == 2


@pytest.mark.parametrize("language", ["xrsl", "slurm", "submit"])
def test_many_jobs_can_be_translated_on(run, language):
    assert (
        run(f"translate j.sub --to {language} --out made", job("arguments = a$(Process)\nrequest_cpus = 2", 2))[0] == 0
    )
    status, out, _ = run(f"translate {max(Path('made').iterdir())} --to slurm")
    assert status == 0
    assert "--cpus-per-task=2" in out
    assert out.endswith(" a1\n")


@pytest.mark.parametrize("target", TARGETS)
def test_a_translated_script_does_not_print_this_shells_variables(run, monkeypatch, target):
    monkeypatch.setenv("MINE", "private")
    status, out, _ = run(f"translate s.sh --to {target}", {"s.sh": "#!/bin/sh\n#SBATCH -t 1\ndate\n"})
    assert status == 0
    assert "private" not in out


def test_a_sites_settings_apply(run):
    files = job("request_disk = 1GB\nuniverse = grid\ngrid_resource = batch slurm")
    assert run("audit j.sub --strict", files)[0] == 1
    config = {"home/config.toml": '[sites.hpc]\nresource = "batch slurm"\ntmp_disk = true\n'}
    assert run("audit j.sub --strict", config)[0] == 0
    assert "--tmp=1024M" in run("translate j.sub --site hpc", job("request_disk = 1GB"))[1]
    assert "does not take xrsl" in run("audit j.sub --site hpc --to xrsl")[2]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", ["local", "xrsl", "adl", "slurm", "condor", "submit"]),
        ("universe = grid\ngrid_resource = arc ce.invalid", ["xrsl"]),
    ],
)
def test_a_job_is_audited_for_its_own_target_or_for_all(run, lines, expected):
    report = json.loads(run("audit j.sub --format json", job(lines))[1])
    assert [entry["target"] for entry in report["jobs"]] == expected


@pytest.mark.parametrize("command", ["audit j.sub", "translate j.sub --to xrsl"])
def test_nothing_is_run_or_fetched(run, monkeypatch, command):
    monkeypatch.setattr(urls, "fetch", lambda *_: pytest.fail("a URL was fetched"))
    lines = "include command : touch ran\ntransfer_input_files = http://127.0.0.1:9/a"
    assert run(command, job(lines) | {"x": ""})[0] == 0
    assert not Path("ran").exists()


def test_a_folder_gets_its_commonest_losses(run):
    ranked = "executable = x\nrank = Mips\n"
    files = {
        "all/a.sub": ranked + "queue 5\n",
        "all/b": ranked + "nice_user = true\nqueue\n",
        "all/bad.sbatch": "#!/bin/sh\n#SBATCH -t soon\n",
        "all/notes.txt": "hello",
    }
    report = json.loads(run("audit all --to slurm --format json", files)[1])
    assert [(loss["command"], loss["files"]) for loss in report["losses"]] == [("rank", 2), ("nice_user", 1)]
    assert [Path(error["file"]).name for error in report["errors"]] == ["bad.sbatch"]
    for form in ("text", "html"):
        status, out, _ = run(f"audit all --to slurm --format {form}")
        assert status == 0
        assert out.index("The losses") < out.index("nice_user")
        assert "bad.sbatch:2:" in out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("translate j.sub", "name a language"),
        ("translate j.sub --to lsf", "xrsl, adl"),
        ("translate gone --to slurm", "gone: can't read"),
        ("audit j.sub --to slurm", "j.sub"),
        ("audit j.sub --site nowhere", "no site `nowhere`"),
        ("audit 1.0 --to slurm", "really sent"),
        ("audit", "name one"),
    ],
)
def test_bad_input_gets_a_message(run, command, message):
    status, out, err = run(command, job('request_memory = "lots"'))
    assert (status, out) == (1, "")
    assert message in err


@pytest.mark.parametrize("report", [text_report, json_report, html_report])
def test_every_report_shows_each_attempt_that_was_sent(report):
    fates = (Fate("request_cpus", "j.sub", 2, FateKind.EXACT, "--cpus-per-task=4", ""),)
    documents = (SentDocument("job.sbatch", "ab" * 32, "the very text"),)
    attempts = [
        SentAttempt("4.0", "t", "hpc", "slurm", f"id-{n}", 86400, "me@hpc", "slurm", documents, fates, "") for n in "12"
    ]
    text = report.render(translate.audit_sent(attempts))
    for expected in ("id-1", "id-2", "1970-01-02T00:00:00Z", "me@hpc", "ab" * 32, "the very text", "--cpus-per-task=4"):
        assert expected in text
