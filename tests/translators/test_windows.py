"""Which jobs are for Windows, and what a remote pool is told of them."""

import pytest

from tests.support.submit_files import fate_of, read_job
from translators.classad import systems
from translators.htcondor import pool
from translators.job import FateKind
from translators.runner import packs
from translators.translation import Order

WINDOWS = 'requirements = OpSys == "WINDOWS"\n'


def job_with(lines):
    program = "" if "executable" in lines else "executable = run.bat"
    return read_job(f"{program}\ngrid_resource = condor ap cm\n{lines}\nqueue")


def write(lines):
    (translation,) = pool.write([Order(job_with(lines), token="0" * 24)], pool.PoolFacts())
    return translation, read_job(translation.documents[0].text)


@pytest.mark.parametrize(
    ("requirements", "requires", "allows"),
    [
        ('((Target.OpSys=="WINDOWS" || Target.OpSys=="WINNT61") && Arch=="X86_64")', True, True),
        ('(Arch == "INTEL" && OpSys == "WINNT51") || (Arch == "X86_64" && OpSys == "WINNT60")', True, True),
        ('"windows" == opsys', True, True),
        ('OpSysAndVer =?= "WINDOWS601"', True, True),
        ('regexp("^WIN", OpSys)', True, True),
        ('OpSys == Wanted\n+Wanted = "WINDOWS"', True, True),
        ('true\n+remote_Requirements = OpSys == "WINDOWS"', True, True),
        ('OpSys == "WINDOWS" || OpSys == "LINUX"', False, True),
        ('OpSys == "WINDOWS" || Memory > 5', False, True),
        ("OpSysMajorVer >= 9", False, False),
        ('OpSys != "WINDOWS"', False, False),
        ('OpSys == "LINUX"', False, False),
        ('OpSysAndVer == "AlmaLinux9"', False, False),
        ('Machine == "WINDOWS"', False, False),
    ],
)
def test_requirements_say_whether_a_job_is_for_windows(requirements, requires, allows):
    job = job_with(f"requirements = {requirements}")
    assert (systems.requires_windows(job), systems.allows_windows(job)) == (requires, allows)


def test_a_job_goes_as_it_is_and_the_audit_says_what_differs():
    translation, sent = write(
        WINDOWS
        + r"""
        executable = C:\Windows\System32\cmd.exe
        transfer_executable = false
        arguments = /c dir \"C:\Program Files\" D:\x
        """
        + 'environment = "P=C:\\bin;$(DOLLAR)(x)"\nrun_as_owner = true\nload_profile = true\noutput = log\\o'
    )
    assert (len(translation.documents), translation.refusal) == (1, "")
    assert (sent.ad["Cmd"], sent.ad["Args"]) == (r"C:\Windows\System32\cmd.exe", r'/c dir "C:\Program Files" D:\x')
    assert (sent.ad["RunAsOwner"], sent.ad["LoadProfile"], sent.environment) == (True, True, {"P": r"C:\bin;$(x)"})
    assert {fate_of(translation, name).kind for name in ("arguments", "run_as_owner", "load_profile")} == {"exact"}
    assert "no runner" in fate_of(translation, "executable").reason
    assert "backslash" in fate_of(translation, "output").reason


def test_a_job_for_either_system_keeps_its_runner_and_stays_off_windows():
    translation, sent = write('requirements = OpSys == "WINDOWS" || OpSys == "LINUX"')
    assert sent.executable == "/bin/sh" and systems.NOT_WINDOWS in sent.requirements
    assert fate_of(translation, "requirements").kind is FateKind.APPROXIMATE


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("container_image = docker://debian", "no runner"),
        ("transfer_input_files = my data", "a blank"),
        ("transfer_output_files = a\\x.txt, b\\X.TXT", "two outputs"),
        ("transfer_output_files = a\\..", "no name of its own"),
    ],
)
def test_what_needs_the_runner_is_refused(lines, words):
    assert words in write(WINDOWS + lines)[0].refusal


def test_it_joins_no_pack():
    reasons = [packs.why_alone(job_with(lines), frozenset(), is_pool=True) for lines in ("", WINDOWS)]
    assert reasons == ["", "a pack can't start on Windows"]
