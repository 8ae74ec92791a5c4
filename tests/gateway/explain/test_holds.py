import pytest

from backends.base import HoldCode
from gateway.explain.holds import explain_hold
from translators.ad import Ad
from translators.classad.classads import parse
from translators.reasons import Cause


def held(code, cause=Cause.OTHER, **attributes):
    state = {"ClusterId": 7, "ProcId": 1, "JobStatus": 5, "EnteredCurrentStatus": 10**9, "Iwd": "/w"}
    return Ad(state | {"HoldReasonCode": code, "GridgateHoldCause": cause.value} | attributes)


def test_every_code_has_words_of_its_own_and_a_command():
    for code in HoldCode:
        meaning = explain_hold(held(code))
        assert "for the reason given" not in meaning.text, code
        assert meaning.cure.endswith("gridgate release 7.1")
    assert "code 99" in explain_hold(held(99)).text


@pytest.mark.parametrize(
    ("ad", "words"),
    [
        (held(34, RequestMemory=100, MemoryUsage=300), "gridgate qedit 7.1 RequestMemory 600 && gridgate release"),
        (held(34, RequestMemory=parse("50 * 2")), "RequestMemory 200 &&"),
        (held(34, Cause.OUT_OF_DISK, RequestDisk=10), "RequestDisk 20 &&"),
        (held(34, RequestDisk=10, DiskUsage=30), "RequestDisk 60 &&"),
        (held(47, BatchRuntime=60, RemoteWallClockTime=500.0), "BatchRuntime 120 &&"),
        (held(47, RemoteWallClockTime=500.0), "BatchRuntime 1000 &&"),
        (held(46, Cause.ALLOWED_DURATION, AllowedJobDuration=5), "AllowedJobDuration 10 &&"),
        (held(12, Cause.MISSING_OUTPUT, ExitCode=3, Err="a.err"), "exited with code 3 without writing a file"),
        (held(12, Cause.MISSING_OUTPUT, Err="a.err"), "/w/a.err"),
        (held(12, Cause.UNWRITABLE_OUTPUT), "has room"),
        (held(3, Cause.ON_EXIT_HOLD, ExitBySignal=True, ExitSignal=9), "ended by signal 9"),
        (held(3, Cause.PERIODIC_HOLD, ExitCode=0), "periodic_hold came true"),
        (held(3, PeriodicRelease=parse("time() - EnteredCurrentStatus > 60")), "run again by itself"),
        (held(3, PeriodicRelease=parse("NumJobStarts < 5"), NumJobStarts=5), "no longer frees it, after 5"),
    ],
)
def test_the_explanation_fits_the_job(ad, words):
    assert words in " ".join(explain_hold(ad)[1:3])


@pytest.mark.parametrize("name", ["result.txt", "folder_sizes.txt", "disk-memory-PeriodicHold"])
def test_the_advice_does_not_depend_on_a_word_in_the_users_names(user, name):
    cluster = user.submit(f"executable = /bin/true\ntransfer_output_files = {name}\nqueue")
    user.await_job(cluster, JobStatus=5)
    assert "without writing a file that transfer_output_files names" in user.run("why", cluster).stdout
