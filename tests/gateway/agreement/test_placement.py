"""The agent does with a waiting job what `why` and `-better-analyze` say that it will."""

import contextlib
import time

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from gateway.agent.dispatch import Dispatcher
from gateway.agent.live_config import LiveConfig
from gateway.agent.polling import Budgets
from gateway.agent.postponed import Postponed
from gateway.agent.site_worker import SiteWorker
from gateway.explain import analyze
from gateway.explain.job import why
from gateway.lifecycle.states import JobId
from gateway.placement.health import Health
from gateway.placement.match import advertised
from gateway.placement.prepare import job_at
from gateway.sites import config
from gateway.store.database import open_store
from tests.support.job_files import SITES, rows, text_of
from translators.ad import Ad
from translators.classad import own_attributes
from translators.errors import InputError

JOB = JobId(1, 0)
quick = settings(max_examples=100, phases=[Phase.generate])  # shrinking would take minutes

machine = st.fixed_dictionaries(
    {
        "Queue": st.sampled_from(["main", "long", "gpu"]),
        "Cpus": st.sampled_from([1, 8]),
        "TotalCpus": st.just(16),
        "FreeCpus": st.sampled_from([0, 12]),
    },
    optional={
        "Memory": st.sampled_from([150, 8192]),
        "GPUs": st.sampled_from([0, 4]),
        "Arch": st.sampled_from(["X86_64", "aarch64"]),
        "HasFoo": st.booleans(),
        "MaxWallTime": st.sampled_from([3600, 86400]),
        "IsDefaultQueue": st.just(True),
        "RuntimeEnvironments": st.just(("APPS/A",)),
    },
).map(Ad)
machines = st.lists(machine, min_size=1, max_size=3)
health = st.sampled_from([Health(), Health(), Health(trouble="no route"), Health(rested_until=2**32, last_failure="x")])
queue_lists = st.sampled_from(["", "", "batch_queue = main,long"])


def describe(home, described):
    """Store what the job's sites would have told the agent."""
    with open_store(home) as store, store.transaction():
        for endpoint in store.endpoints.all():
            ads, standing = described[endpoint.site]
            if not endpoint.is_local:
                store.endpoints.set_machine_ads(endpoint.id, time.time(), ads)
                store.endpoints.set_health(endpoint.id, standing)


def dispatch(home):
    """The agent's rounds, which give jobs their attempts and make no call. Gives the job and its stall."""
    with open_store(home) as store, contextlib.ExitStack() as stack:
        live, workers, postponed = LiveConfig(home), {}, Postponed()
        for endpoint in store.endpoints.all():
            workers[endpoint.id] = SiteWorker(store, endpoint, live, Budgets(store), postponed, lambda answer: None)
            stack.callback(workers[endpoint.id].close)
        dispatcher = Dispatcher(store, live, workers.__getitem__, postponed)
        while not dispatcher.due:
            with store.transaction():
                dispatcher.dispatch()
            postponed.catch_up()
        job = store.jobs.get(JOB)
        return job, store.endpoints.stall(job.demand), store.jobs.commands(job)


@quick
@given(
    rows(1), queue_lists, st.dictionaries(st.sampled_from(SITES), st.tuples(machines, health), min_size=1, max_size=3)
)
def test_the_broker_does_what_why_says(bench, jobs, queues, described):
    home = bench.home()
    text = text_of(jobs, f"grid_resource = auto {' '.join(described)}\n{queues}")
    assume(not isinstance(bench.submit(home, text), InputError))
    describe(home, described)
    said = dict(why(home, "1.0").sites)
    job, stall, _ = dispatch(home)
    with_room = {site for site, verdict in said.items() if verdict == "it has room"}
    others = {site: verdict for site, verdict in said.items() if site not in with_room}
    if with_room:
        assert job.ad.text(own_attributes.SITE) in with_room
        assert others.items() <= own_attributes.pairs(job.ad, own_attributes.CHOICE).items()
    else:
        assert job.token is None
        assert stall.text == "; ".join(f"{site}: {verdict}" for site, verdict in others.items())


@quick
@given(rows(1), queue_lists, st.sampled_from(SITES), machines)
def test_the_broker_uses_a_site_exactly_if_the_analysis_says_that_the_job_fits(bench, jobs, queues, name, ads):
    home = bench.home()
    assume(not isinstance(bench.submit(home, text_of(jobs, f"grid_resource = auto {name}\n{queues}")), InputError))
    describe(home, {name: (ads, Health())})
    with open_store(home) as store:
        analyst = analyze.Analyst(store, in_detail=True, site=None)
        if name != "local":
            analyst._machines[name] = advertised(config.load(home).site(name), ads)
        report = list(analyst.report([store.jobs.get(JOB)]))
    job, _, _ = dispatch(home)
    assert any(line.startswith("The job fits") for line in report) == bool(job.token)


@quick
@given(rows(1), st.sampled_from(SITES), machines)
def test_a_route_to_one_site_sends_what_naming_the_site_would(bench, jobs, name, ads):
    sent = []
    for home, site in ((bench.home(f'[[routes]]\nsites = ["{name}"]'), ""), (bench.home(), name)):
        assume(not isinstance(bench.submit(home, text_of(jobs), site=site), InputError))
        describe(home, {name: (ads, Health())})
        job, _, commands = dispatch(home)
        there = job_at(config.load(home).site(name), job.ad, commands)
        # The broker may choose a queue, and see to requirements itself.
        sent.append(job.token and (there.grid_resource, there.cpus, there.gpus, there.inputs, there.shared_filesystem))
    assert sent[0] == sent[1]
