"""Submit files as gridgate and the real condor_submit read them."""

from hypothesis import strategies as st

from translators.ad import Ad
from translators.classad import classads
from translators.classad.jobad import job_from_ad
from translators.htcondor.read import reader
from translators.reading import ReadContext

_PIECES = [*"ab \t\n\r'\"\\$(),;=#@:é\u00a0\u2028\x0c", "$(", "$$(", "$ENV(HOME)", "$(DOLLAR)", "$(Process)", "queue"]
awkward_text = st.lists(st.sampled_from(_PIECES) | st.characters(), max_size=6).map("".join)


def read_job(text, cwd="/work"):
    (description,) = reader.read(text, ReadContext(file="job.sub", cwd=str(cwd), environ={"HOME": "/h", "USER": "me"}))
    return job_from_ad(*description)


def condor_submit_ads(sites, folder, text):
    """The ads that the real tool makes of a file. Nothing is submitted."""
    (folder / "job.sub").write_text(text)
    dry_run = ("/usr/bin/condor_submit", "-disable", "-dry-run:cluster=1,full", "ads", "job.sub")
    sites.run("env", "-i", "CONDOR_CONFIG=ONLY_ENV", *dry_run, cwd=folder)
    blocks = (folder / "ads").read_bytes().decode().strip("\n").split("\n\n")
    lines = ((line.partition("=") for line in block.split("\n")) for block in blocks)
    return [Ad((name.strip(), classads.parse(value)) for name, _, value in block) for block in lines]


def fate_of(translation, command):
    (fate,) = (fate for fate in translation.fates if fate.command == command)
    return fate
