import json

import pytest
from lxml import html

from translators import formats, targets
from translators.audit import html_report, json_report, text_report
from translators.audit.jobs import audit_file
from translators.audit.records import Audit
from translators.classad.jobad import job_from_ad
from translators.reading import ReadContext
from translators.translation import PLACEHOLDER_TOKEN, Order

EVERYDAY = """\
universe = vanilla
executable = run.sh
arguments = $(Process)
log = run.log
output = run.$(Process).out
error = run.$(Process).err
should_transfer_files = YES
when_to_transfer_output = ON_EXIT
transfer_input_files = data.txt
request_cpus = 1
request_memory = 1GB
request_gpus = 0
notification = never
stream_output = false
getenv = false
max_retries = 3
queue 3
"""
ALL = (targets.LOCAL, *targets.SIDE_BY_SIDE)


def audited(text, *names, **context):
    jobs = [job_from_ad(*each) for each in formats.read(text, ReadContext(file="j.sub", cwd="/w", **context))]
    kinds = [
        (job, [targets.write(name, [Order(job, token=PLACEHOLDER_TOKEN)])[0] for name in names], 1) for job in jobs
    ]
    return Audit(files=(audit_file("j.sub", text, kinds),))


def reports(audit):
    return [report.render(audit) for report in (text_report, json_report, html_report)]


@pytest.mark.parametrize("target", ALL)
def test_an_everyday_file_loses_nothing_and_every_line_has_a_fate(target):
    audit = audited(EVERYDAY, target)
    (job,) = json.loads(json_report.render(audit))["jobs"]
    assert (job["file"], job["target"], job["count"]) == ("j.sub", target, 3)
    assert sorted(fate["line"] for fate in job["fates"]) == list(range(1, 18))
    assert [fate["command"] for fate in job["fates"] if fate["fate"] == "dropped"] == []
    assert not audit.has_losses


def test_jobs_with_other_fates_are_not_folded():
    audit = audited("executable = x\nbatch_runtime = $(t)\nqueue t in (60, 120, 90, 180)\n", "slurm")
    assert [(job.job, job.count) for job in audit.files[0].jobs] == [("1.0", 3), ("1.2", 1)]
    assert "90 s is rounded up" in text_report.render(audit)


@pytest.mark.parametrize("names", [("slurm",), ALL])
def test_text_fits_the_terminal(names):
    text = f"executable = x\n+{'Long' * 20} = 1\nrequirements = {'A' * 300} > 1\nbatch_runtime = 90\nqueue\n"
    assert max(map(len, text_report.render(audited(text, *names), 80).splitlines())) <= 80


@pytest.mark.parametrize("names", [("slurm",), ALL])
def test_a_users_text_stays_text(names):
    markup = "</pre></code><script>alert(1)</script><img src=x>\x1b[2J"
    text, _, page = reports(audited(f"# {markup}\nexecutable = x\nbatch_queue = {markup}\nqueue\n", *names))
    assert "\x1b" not in text + page
    tree = html.fromstring(page)
    assert not tree.xpath("//script | //*[@src] | //*[@href]")
    assert "# </pre></code><script>alert(1)" in tree.text_content()


def test_the_page_has_source_and_result_in_one_row():
    page = html.fromstring(html_report.render(audited("executable = x\nrequest_cpus = 4\nqueue\n", "slurm")))
    rows = [[cell.text_content() for cell in row] for row in page.xpath("//tr")]
    assert ["2", "request_cpus = 4", "exact", "--cpus-per-task=4"] in rows


@pytest.mark.parametrize("target", ALL)
def test_no_report_shows_passwords_or_inherited_values(target):
    text = "executable = x\nword = hush1\nMyProxyPassword = $(word) \\\n hush2\ngetenv = true\nqueue\n"
    for report in reports(audited(text, target, environ={"MINE": "hush3"})):
        assert "hush" not in report
