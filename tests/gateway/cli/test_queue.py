import json

import classad2
import pytest

from tests.support.user import User


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    """Cluster 1 has left; clusters 2 and 3 are held."""
    user = User(tmp_path_factory.mktemp("queue"))
    user.script("run.sh", "exit $1")
    user.submit("executable = run.sh\narguments = $(Process)\nqueue 2")
    user.wait(1)
    user.submit('executable = run.sh\nhold = true\n+Twice = ProcId * 2\n+Path = "C:\\tmp"\nqueue 3')
    user.submit("executable = run.sh\nhold = true\nbatch_name = named\nqueue")
    yield user
    user.close()


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ("q 2 -af ProcId Twice Nope", "0 0 undefined\n1 2 undefined\n2 4 undefined\n"),
        ("q 2.1 3 -af:j JobStatus", "2.1 5\n3.0 5\n"),
        ("q 2.2 -af:lr Twice Path", 'Twice = ProcId * 2 Path = "C:\\tmp"\n'),
        ("q 2.2 -af:t, ProcId+1 HoldReasonCode", "3,\t15\n"),
        ("q 3 -af:h ProcId JobBatchName", "ProcId JobBatchName\n0      named\n"),
        ("q -const Twice>1 -limit 1 -af ProcId", "1\n"),
        ("q 3 -format %03d: ClusterId -format %s Nope -format %s\\n JobBatchName", "003:named\n"),
        ("q nobody-at-all -af ProcId", ""),
        ("q 99 -json", "[]\n"),
        ("history 1.1 -af ExitCode JobStatus NumJobStarts", "1 4 1\n"),
        ("history -constraint ExitCode==0 -af ProcId", "0\n"),
    ],
)
def test_printing(queue, words, output):
    assert queue.run(*words.split()).stdout == output


def test_long_and_json_are_read_by_htcondor_s_parser(queue):
    from_long = list(classad2.parseAds(queue.run("q", 2, "-long").stdout, classad2.ParserType.Old))
    assert [(ad.eval("Twice"), ad["Path"]) for ad in from_long] == [(0, "C:\\tmp"), (2, "C:\\tmp"), (4, "C:\\tmp")]
    assert json.loads(queue.run("q", 2.1, "-json", "-attributes", "Twice").stdout) == [{"Twice": "/Expr(ProcId * 2)/"}]


def test_the_tables(queue):
    rows = [line.split() for line in queue.run("q").stdout.splitlines()]
    assert [row[-6:] for row in rows if row[-1:] in (["2.0-2"], ["3.0"])] == [
        ["_", "_", "_", "3", "3", "2.0-2"],
        ["_", "_", "_", "1", "1", "3.0"],
    ]
    assert "Total for query: 1 jobs; 0 completed, 0 removed, 0 idle, 0 running, 1 held" in queue.run("q", 3).stdout
    assert queue.run("q", "-hold").stdout.count("submitted on hold at user's request") == 4
    assert queue.run("history").stdout.count(" C ") == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("q -constraint a==", "not a ClassAd expression"),
        ("q -jsno", "did you mean -json?"),
        ("q -af", "must be followed by"),
        ("q 1.2.3", "not a job id"),
        ("sumbit", "did you mean `submit`?"),
        ("rm", "name a job"),
        ("rm 99.0", "Job 99.0 not found"),
        ("release 1", "Couldn't find/release all jobs in cluster 1"),
        ("wait nolog", "there is no user log"),
        ("wait 99", "there is no job 99"),
    ],
)
def test_mistakes_exit_with_1(queue, words, message):
    assert message in queue.run(*words.split(), status=1).stderr


def test_wait_goes_on_for_a_held_job_and_ends_for_a_failed_one(queue):
    assert queue.run("wait", "-wait", 0.1, 2, status=1).stdout == "Time expired.\n"
    assert queue.run("wait", 1).stdout == "All jobs done.\n"


@pytest.mark.parametrize(
    ("resource", "shown"),
    [
        ("batch slurm me@localhost", ["batch->slurm", "me@localhost"]),
        ("batch slurm", ["batch->slurm", "localhost"]),
        ("arc localhost:1", ["arc", "localhost:1"]),
        ("condor ap@localhost localhost:1", ["condor", "ap@localhost"]),
    ],
)
def test_the_grid_table_parts_a_resource_into_its_kind_and_host(user, resource, shown):
    user.submit(f"executable = /bin/true\ngrid_resource = {resource}\nhold = true\nqueue", "-disable")
    assert user.run("q", "-grid").stdout.split()[-3:] == ["HELD", *shown]
