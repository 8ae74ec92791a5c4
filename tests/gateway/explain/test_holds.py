import pytest

from backends.base import HoldCode
from gateway.explain.holds import explain_hold
from translators.ad import Ad
from translators.classad.classads import parse


def held(code, reason="", **attributes):
    state = {"ClusterId": 7, "ProcId": 1, "JobStatus": 5, "EnteredCurrentStatus": 10**9, "Iwd": "/w"}
    return Ad(state | {"HoldReasonCode": code, "HoldReason": reason} | attributes)


def test_every_code_has_words_of_its_own_and_a_command():
    for code in HoldCode:
        text = explain_hold(held(code))
        assert "for the reason given" not in text, code
        assert text.endswith("gridgate release 7.1")
    assert "code 99" in explain_hold(held(99))
    assert explain_hold(held(1, JobStatus=1)) == ""


@pytest.mark.parametrize(
    ("ad", "words"),
    [
        (held(34, RequestMemory=100, MemoryUsage=300), "gridgate qedit 7.1 RequestMemory 600 && gridgate release"),
        (held(34, RequestMemory=parse("50 * 2")), "RequestMemory 200 &&"),
        (held(34, "over its disk", RequestDisk=10), "RequestDisk 20 &&"),
        (held(47, BatchRuntime=60, RemoteWallClockTime=500.0), "BatchRuntime 120 &&"),
        (held(47, RemoteWallClockTime=500.0), "BatchRuntime 1000 &&"),
        (held(46, "raise AllowedJobDuration", AllowedJobDuration=5), "AllowedJobDuration 10 &&"),
        (held(12, HoldReasonSubCode=2, ExitCode=3, Err="a.err"), "exited with code 3 without writing a file"),
        (held(12, HoldReasonSubCode=2, Err="a.err"), "/w/a.err"),
        (held(12, HoldReasonSubCode=28), "has room"),
        (held(3, ExitBySignal=True, ExitSignal=9), "ended by signal 9"),
        (held(3, "The job attribute PeriodicHold ...", ExitCode=0), "periodic_hold came true"),
        (held(3, PeriodicRelease=parse("time() - EnteredCurrentStatus > 60")), "run again by itself"),
        (held(3, PeriodicRelease=parse("NumJobStarts < 5"), NumJobStarts=5), "no longer frees it, after 5"),
    ],
)
def test_the_explanation_fits_the_job(ad, words):
    assert words in explain_hold(ad)
