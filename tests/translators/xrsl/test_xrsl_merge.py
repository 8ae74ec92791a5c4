import pytest

from tests.support.xrsl import TOKEN, fates_of, job_with, text_of, written
from translators.arc import adl, writer
from translators.arc.merge import with_arc_rsl
from translators.errors import InputError
from translators.job import MIB, Input
from translators.translation import StagedFile

EVERYTHING = """(executable=run.sh)(arguments=a)(environment=(B 2))(inputfiles=(near /data/n)(far http://example.org/f))
(executables=near)(stdout=log)(outputfiles=(sub/kept "")(sent srm://example.org/s)(log srm://example.org/l))(join=yes)
(runtimeenvironment=APPS/B-1)(count=4)(memory=100)(walltime=7200)(queue=q)(priority=60)(notify="e a@example.org")"""


def test_lists_and_requests_join_the_jobs_own():
    own = {"inputs": (Input("a", "a"),), "outputs": ("b",), "environment": {"A": "1"}, "runtime_environments": ("A",)}
    job = with_arc_rsl(job_with("arc_rsl", extra_xrsl=EVERYTHING, **own))
    assert job.inputs == (Input("a", "a"), Input("/data/n", "near"), Input("http://example.org/f", "far"))
    assert list(map(job.destination, job.outputs)) == ["/jobs/b", "/jobs/sub/kept", "srm://example.org/s"]
    assert (job.environment, job.runtime_environments) == ({"A": "1", "B": "2"}, ("A", "APPS/B-1"))
    assert (job.cpus, job.memory, job.wall_time, job.executable_inputs) == (4, 400 * MIB, 7200, {"near"})


@pytest.mark.parametrize("token", ["", TOKEN])
@pytest.mark.parametrize("outputs", [None, ("b",)])
def test_absorbing_first_changes_no_translation(token, outputs):
    job = job_with("arc_rsl executable", extra_xrsl=EVERYTHING, outputs=outputs)
    assert with_arc_rsl(with_arc_rsl(job)) == with_arc_rsl(job)
    assert written(with_arc_rsl(job), token) == written(job, token)
    assert fates_of(written(job, token))["arc_rsl"].kind != "dropped"


def test_an_input_that_was_not_gathered_is_reported():
    job = job_with("arc_rsl", extra_xrsl='(inputfiles=(near ""))')
    translation = written(job, TOKEN, files=[StagedFile("run.sh", "/jobs/run.sh")])
    assert "near" not in text_of(translation)
    assert "near is not sent" in translation.fates[0].reason


def test_a_kept_file_leaves_a_job_with_no_list_its_other_outputs():
    assert with_arc_rsl(job_with(extra_xrsl='(outputfiles=(a ""))', outputs=None)).outputs is None
    job = job_with("arc_rsl", extra_xrsl='(outputfiles=(a "")(dir/ ""))', outputs=None)
    assert with_arc_rsl(job).outputs == ("a", "dir")
    assert written(job, TOKEN).fates[0].kind == "approximate"


@pytest.mark.parametrize("token", ["", TOKEN])
def test_the_old_executable_workaround_gives_no_duplicate(token):
    translation = written(job_with("arc_rsl", extra_xrsl="&(executable=run.sh)(inputfiles=(run.sh ''))"), token)
    assert text_of(translation) == text_of(written(job_with(), token))
    assert translation.fates[0].kind == "exact"


@pytest.mark.parametrize(
    ("relation", "command", "fields"),
    [
        ("(executable=other)", "executable", {}),
        ("(arguments=run.sh -l)", "arguments", {"arguments": ("-l",)}),
        ("(stdout=other)", "output", {"stdout": "out"}),
        ("(count=2)", "request_cpus", {"cpus": 1}),
        ("(count=4)(countpernode=2)", "request_cpus", {"cpus": 4}),
        ("(memory=400)", "request_memory", {"cpus": 4, "memory": 400 * MIB}),
        ("(walltime=7200)", "batch_runtime", {"wall_time": 120}),
        ("(queue=b)", "batch_queue", {"queue": "a"}),
        ("(environment=(A 2))", "environment", {"environment": {"A": "1"}}),
        ("(inputfiles=(a /other))", "transfer_input_files", {"inputs": (Input("a", "a"),)}),
    ],
)
def test_in_a_conflict_the_submit_command_wins(relation, command, fields):
    translation = written(job_with(f"arc_rsl {command}", extra_xrsl=relation, **fields))
    assert text_of(translation) == text_of(written(job_with(command, **fields)))
    assert translation.fates[0].kind == "dropped"
    assert f"conflicts with `{command}`" in translation.fates[0].reason


@pytest.mark.parametrize("token", ["", TOKEN])
def test_the_old_middleware_workaround_is_obsolete(token):
    translation = written(job_with("arc_rsl", extra_xrsl="(middleware<=0.4.5)"), token)
    assert "middleware" not in text_of(translation)
    assert (translation.fates[0].kind, "obsolete" in translation.fates[0].reason) == ("dropped", True)


def test_bare_times_are_seconds_as_under_htcondor():
    text = text_of(written(job_with(extra_xrsl="(cputime=5400)(lifetime=3600)(benchmarks=(b 1 2))"), TOKEN))
    for relation in ('(cputime="90 minutes")', '(lifetime="1 hour")', '(benchmarks=("b" "1" "2 minutes"))'):
        assert relation in text


@pytest.mark.parametrize(("given", "seconds"), [('"2 days"', 172801), ('"64 minutes"', 3841), ("256", 257)])
def test_no_lifetime_is_sent_that_would_hang_the_job(given, seconds):
    assert f'(lifetime="{seconds} seconds")' in text_of(written(job_with(extra_xrsl=f"(lifetime={given})"), TOKEN))


def test_the_fate_of_a_bare_time_shows_its_unit():
    (fate,) = written(job_with("arc_rsl", extra_xrsl="(walltime=86400)"), TOKEN).fates
    assert fate.result == '(walltime="86400 seconds")'


@pytest.mark.parametrize("language", [writer, adl])
@pytest.mark.parametrize("word", ["yes", "YES", "true"])
def test_a_dry_run_is_not_sent(word, language):
    assert "dryrun" in written(job_with(extra_xrsl=f"(dryrun={word})"), TOKEN, language).refusal


@pytest.mark.parametrize("text", ["(count=", "(count=many)", "+(&(count=1))(&(count=2))", "(ftpthreads=99)"])
def test_a_mistake_names_the_commands_line(text):
    with pytest.raises(InputError, match=r"^job\.sub:2: arc_rsl: "):
        with_arc_rsl(job_with("executable arc_rsl", extra_xrsl=text))
