import pytest

from gateway import Gateway, InputError
from tests.support import fake_site
from tests.support.storage import web_storage
from tests.support.user import User

JOB = "executable = run.sh\narguments = $(Process)\noutput = out.$(Process)\nshould_transfer_files = yes\n"


def fail_one_of_two(user, lines="", *flags):
    user.script("run.sh", 'echo old; exit "$1"')
    cluster = user.submit(f"{JOB}{lines}\nqueue 2", *flags)
    user.run("wait", "--check", cluster, status=1)


def test_a_plain_retry_warns_of_a_changed_script_and_a_fresh_one_takes_it(user):
    fail_one_of_two(user)
    assert user.run("retry", 1).stderr == ""
    user.run("wait", "--check", 1, status=1)
    user.script("run.sh", "echo new")
    assert "run.sh has changed" in user.run("retry", 1).stderr
    user.run("wait", "--check", 1, status=1)
    assert user.read("out.1") == "old\n"
    assert user.run("retry", 1, "--fresh").stderr == ""
    user.script("run.sh", "echo too late")
    user.run("wait", "--check", 1)
    assert (user.read("out.0"), user.read("out.1")) == ("old\n", "new\n")


def test_a_fresh_retry_fetches_urls_anew(user):
    user.script("run.sh", "grep good data")
    with web_storage() as (url, files):
        files["/data"] = b"bad"
        user.submit("executable = /bin/true\nhold = true\nqueue")  # which keeps the copies of URLs
        user.submit(f"{JOB}transfer_input_files = {url}/data\nqueue")
        user.run("wait", "--check", 2, status=1)
        files["/data"] = b"good"
        user.run("retry", 2, "--fresh")
        user.run("wait", "--check", 2)


def test_a_fresh_retry_leaves_a_job_whose_script_has_gone(user):
    fail_one_of_two(user)
    (user.folder / "run.sh").unlink()
    assert "run.sh" in user.run("retry", 1, "--fresh", status=1).stderr
    assert user.job("1.1")["JobStatus"] == 4


def test_commands_and_a_site_change_only_the_failed_jobs(user):
    fake_site.install(user, "a")
    fail_one_of_two(user, "request_memory = 100")
    user.run("retry", 1, "--site", "a", "request_memory=2GB", "arguments = 0 $(Process)", '+Note="it\'s"')
    user.run("wait", "--check", 1)
    seen = [(ad["GridgateSite"], ad["RequestMemory"], ad.get("Note")) for ad in user.jobs().values()]
    assert seen == [("local", 100, None), ("a", 2048, "it's")]


def test_a_job_comes_back_from_a_site_to_the_built_in_pool(user):
    fake_site.install(user, "a")
    fail_one_of_two(user, "", "--site", "a")
    user.run("retry", 1, "--site", "local", "arguments=0")
    user.run("wait", "--check", 1)
    ad = user.job("1.1")
    assert (ad["GridgateSite"], ad["JobUniverse"], ad.get("GridResource")) == ("local", 5, None)


def test_a_held_job_is_released_with_the_change(user):
    user.script("run.sh", "touch right")
    user.submit(f"{JOB}transfer_output_files = wrong\nqueue")
    user.run("wait", "--check", 1, status=1)
    user.run("retry", 1, "transfer_output_files=right")
    user.run("wait", "--check", 1)
    assert (user.folder / "right").exists()


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("retry"))
    fail_one_of_two(user)
    yield user
    user.close()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["request_memroy=2GB"], "did you mean request_memory?"),
        (["request_memory=2 gigs"], "request_memory"),
        (["request_memory=lots"], "no number for job 1.1"),
        (["executable=/bin/true"], "a retry can't change"),
        (["transfer_input_files=missing"], "is left as it was"),
        (["--site", "nowhere"], "there is no site `nowhere`"),
        (["=3"], "not a submit command"),
        (["+JobStatus=1"], "can't be edited"),
        (['+GridgateExecutable="/bin/true"'], "can't be edited"),
    ],
)
def test_a_bad_change_retries_nothing(failed, words, message):
    assert message in failed.run("retry", 1, *words, status=1).stderr
    assert [ad["JobStatus"] for ad in failed.jobs().values()] == [4, 4]


@pytest.mark.parametrize("arguments", [{"changes": "a=b"}, {"changes": {"a": None}}, {"fresh": 1}, {"site": None}])
def test_the_api_checks_its_arguments(failed, arguments):
    with pytest.raises(InputError, match="must be"):
        Gateway(failed.home).retry(1, **arguments)


def test_a_dag_takes_its_changes_from_its_files(user):
    user.script("run.sh", "exit 1")
    user.write("work.dag", "JOB a {\nexecutable = run.sh\n}\n")
    user.run("submit-dag", "work.dag", "--wait", status=1)
    assert "submit files" in user.run("retry", 1, "request_memory=1GB", status=1).stderr
    user.script("run.sh", "")
    user.run("retry", 1, "--fresh")
    user.run("wait", "--check", 1)


def test_the_cure_that_why_gives_for_a_bad_script_runs_the_mended_one(user):
    user.write("run.sh", "#!/no/such/shell\n", mode=0o755)
    user.submit(f"{JOB}queue")
    user.run("wait", "--check", 1, status=1)
    user.script("run.sh", "echo mended")
    user.run(*user.run("why", 1).stdout.rpartition("Next: gridgate ")[2].split())
    user.run("wait", "--check", 1)
    assert user.read("out.0") == "mended\n"
