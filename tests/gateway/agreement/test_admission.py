"""Every way of asking whether a job may be queued gives the same answer."""

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from gateway.operations import editing, submit, translate
from gateway.operations.admission import Warnings
from tests.support.job_files import SITES, VALUES, rows, text_of, value_of
from translators import targets
from translators.classad import own_attributes
from translators.errors import InputError
from translators.job import FateKind

sites = st.sampled_from(SITES)
resources = st.one_of(
    sites.filter(lambda name: name != "local").map(lambda name: f"site {name}"),
    st.lists(sites, min_size=2, max_size=3, unique=True).map(lambda names: f"auto {' '.join(names)}"),
    st.sampled_from(["arc localhost:3", "batch SLURM", "gt2 localhost", "site nosuch"]),
)
quick = settings(max_examples=120, phases=[Phase.generate])  # shrinking would take minutes


def is_refused(result):
    return isinstance(result, InputError)


def causes(warnings):
    """Without their file and line."""
    return {warning.removeprefix("job.sub:").lstrip("0123456789: ") for warning in warnings}


@quick
@given(rows(), resources, st.one_of(st.just(""), sites))
def test_audit_strict_refuses_what_submit_strict_does(bench, jobs, resource, site):
    home, text = bench.home(), text_of(jobs, f"grid_resource = {resource}")
    try:
        (file,) = translate.audit_text(bench.file(text), site=site, home=home).files
        fails = any(job.refusal or any(fate.kind is FateKind.DROPPED for fate in job.fates) for job in file.jobs)
    except InputError:
        fails = True
    assert fails == is_refused(bench.submit(home, text, site=site, strict=True, checks=False))


@quick
@given(rows(), resources, st.booleans())
def test_each_job_of_a_statement_is_judged_as_it_would_be_alone(bench, jobs, resource, strict):
    home, head = bench.home(), f"grid_resource = {resource}"
    together = bench.submit(home, text_of(jobs, head), strict=strict)
    alone = [bench.submit(home, text_of([job], head), strict=strict) for job in jobs]
    if is_refused(together):
        assert str(together) == str(next(filter(is_refused, alone)))
        return
    assert not any(map(is_refused, alone))
    lines = [{warning.split(": ")[0] for warning in each.warnings} for each in (together, *alone)]
    assert lines[0] == set().union(*lines[1:])
    stored = [comparable(ad, "ProcId") for ad in bench.ads(home)]
    assert stored[: len(jobs)] == stored[len(jobs) :]


@quick
@given(rows(), resources, st.one_of(st.just(""), sites), st.booleans(), st.booleans())
def test_a_dry_run_shows_what_submit_queues(bench, jobs, resource, site, strict, checks):
    assume(checks or strict or site)  # else the file is only read
    home, text = bench.home(), text_of(jobs, f"grid_resource = {resource}")
    options, warnings = {"site": site, "strict": strict, "checks": checks}, Warnings()
    try:
        shown = list(submit.dry_run(home, bench.file(text), warnings, **options))
    except InputError as error:
        assert str(bench.submit(home, text, **options)) == str(error)
        return
    said = bench.submit(home, text, **options).warnings
    assert [each for each in said if not each.startswith("can't write the user log")] == list(warnings)
    assert list(map(comparable, shown)) == list(map(comparable, bench.ads(home)))


@quick
@given(st.data(), st.sampled_from(sorted(VALUES)), resources, st.booleans())
def test_qedit_refuses_and_warns_as_submit_does(bench, data, command, resource, strict):
    home, head = bench.home(), f"grid_resource = {resource}"
    text, attribute = text_of([{command: data.draw(value_of(command))}], head), VALUES[command][0]
    assume(command != "gpus_minimum_capability")  # the reader makes several attributes of it
    plain = bench.submit(home, f"executable = run.sh\n{head}\nqueue", strict=True)
    assume(not is_refused(plain))
    submitted = bench.submit(home, text, strict=strict)
    (as_read,) = submit.dry_run(home, bench.file(text), Warnings(), checks=False)
    try:
        edited = editing.edit(home, [plain.cluster], "", {attribute: as_read[attribute]}, strict=strict)
    except InputError:
        assert is_refused(submitted)
        return
    assert not is_refused(submitted)
    assert causes(edited.warnings) == causes(submitted.warnings)
    notes = (own_attributes.ACCEPTED_LOSSES, own_attributes.UNSUITED, own_attributes.RULED_OUT)
    one, other = ([ad.value(name) for name in notes] for ad in bench.ads(home))
    assert one == other


@quick
@given(rows(), sites, st.booleans())
def test_a_route_to_one_site_admits_what_that_site_does(bench, jobs, site, strict):
    routed = bench.submit(bench.home(f'[[routes]]\nsites = ["{site}"]'), text_of(jobs), strict=strict)
    named = bench.submit(bench.home(), text_of(jobs), site=site, strict=strict)
    assert str(routed) == str(named)


@pytest.mark.parametrize("order", ["0, 2", "2, 0"])
def test_strict_finds_a_loss_in_any_job_of_a_statement(bench, order):
    text = f"executable = run.sh\nrequest_gpus = $(g)\nqueue g in ({order})"
    assert "job.sub:2: `request_gpus` is dropped at ce" in str(bench.submit(bench.home(), text, site="ce", strict=True))


def test_strict_asks_a_plug_in(bench):
    text = "executable = run.sh\nwant_io_proxy = true\nqueue"
    assert "dropped at plug-in" in str(bench.submit(bench.home(), text, site="plug-in", strict=True))


@pytest.mark.parametrize(("url", "able"), [("box://a/t", "a remote HTCondor pool"), ("srm://h/t", "an ARC CE")])
def test_audit_refuses_a_url_and_names_a_site_that_takes_it(bench, url, able):
    text = f"executable = run.sh\ntransfer_input_files = {url}\nqueue"
    (job,) = translate.audit_text(bench.file(text), "slurm", home=bench.home()).files[0].jobs
    assert job.refusal.endswith(f"or send the job to {able}")


def test_without_its_client_a_storage_url_is_refused_with_both_cures(bench, monkeypatch):
    monkeypatch.setattr("backends.staging.urls.can_move", lambda scheme: False)
    text = "executable = run.sh\ntransfer_input_files = osdf:///a/t\nqueue"
    (job,) = translate.audit_text(bench.file(text), "slurm", home=bench.home()).files[0].jobs
    assert "gridgate[storage]" in job.refusal and "transfer_commands" in job.refusal


def test_a_big_cluster_is_written_only_a_few_times(bench, monkeypatch):
    calls, write = [], targets.write
    monkeypatch.setattr(targets, "write", lambda *arguments: calls.append(1) or write(*arguments))
    text = "executable = run.sh\n+Index = $(Process)\narguments = -n $(Process)\noutput = out.$(Process)\nqueue 3000"
    (job,) = translate.audit_text(bench.file(text), site="hpc", home=(home := bench.home())).files[0].jobs
    assert job.count == bench.submit(home, text, site="hpc").size == 3000
    assert len(calls) <= 4


def comparable(ad, *unlike):
    skipped = ("ClusterId", "GlobalJobId", "QDate", "EnteredCurrentStatus", own_attributes.EXECUTABLE_COPY, *unlike)
    return {name: value for name, value in ad.pairs() if value is not None and name not in skipped}


@pytest.mark.parametrize(("inputs", "status"), [("a/x, b/x", 1), ("a/folder, b/folder", 0), ("a/x, ./a/x", 0)])
def test_audit_and_submit_agree_on_inputs_of_one_name(user, inputs, status):
    for name in ("a/x", "b/x", "a/folder/1", "b/folder/2"):
        user.write(name)
    job = f"grid_resource = batch slurm login\nexecutable = /bin/true\ntransfer_input_files = {inputs}"
    user.write("job.sub", f"{job}\nhold = true\nqueue")
    for verb in ("audit", "submit"):
        done = user.run(verb, "job.sub", "--strict", status=status)
        assert ("both" in done.stdout + done.stderr) == bool(status)


def test_the_built_in_pool_is_no_site_for_a_windows_job_that_has_another(bench):
    home, text = bench.home(), 'executable = run.sh\nrequirements = OpSys == "WINDOWS"\nload_profile = true\nqueue'
    assert not bench.submit(home, f"grid_resource = auto\n{text}", strict=True).warnings
    (file,) = translate.audit_text(bench.file(f"grid_resource = auto local pool\n{text}"), home=home).files
    assert not any(fate.kind is FateKind.DROPPED for job in file.jobs for fate in job.fates)
    assert "can never start" in file.warnings[0]
    assert not is_refused(bench.submit(home, f"grid_resource = auto local hpc\n{text}"))


@pytest.mark.parametrize(("system", "fate"), [("WINDOWS", FateKind.APPROXIMATE), ("LINUX", FateKind.EXACT)])
def test_audit_says_that_a_windows_job_cannot_start_in_the_built_in_pool(bench, system, fate):
    home, text = bench.home(), f'executable = run.sh\nrequirements = OpSys == "{system}"\nqueue'
    (job,) = translate.audit_text(bench.file(text), site="local", home=home).files[0].jobs
    assert (job.fates[1].kind, "can never start" in job.fates[1].reason) == (fate, system == "WINDOWS")
    assert not job.refusal and not is_refused(bench.submit(home, text, strict=True))


def test_a_site_s_bare_name_is_told_how_to_write_it(bench):
    home, text = bench.home(), "executable = run.sh\ngrid_resource = hpc\nqueue"
    assert "write `site hpc`" in str(bench.submit(home, text))
    assert "write `site hpc`" in translate.audit_text(bench.file(text), home=home).files[0].jobs[0].fates[1].reason
