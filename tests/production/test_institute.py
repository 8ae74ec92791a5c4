"""Files in the styles of CERN, CHTC and LIGO, unedited, at the strict Slurm with an admin's config."""

import secrets
from pathlib import Path

import pytest

from tests.support import places
from tests.support.director import federation
from tests.support.jobs import settled

pytestmark = pytest.mark.xdist_group("strict")

ADMINS = """
profiles = ["cern", "desy", "osg", "igwn"]

[[rules]]
default = { batch_runtime = 1800 }

[[rules]]
when = 'regexp("^(ligo[.]|OSG_)", BatchProject)'
set = { batch_project = "proj1" }

[sites.strict]
prologue = "module load hello; PATH=$PATH:FOLDER/bin"
shared_paths = ["FOLDER"]
attributes = { OpSysAndVer = "AlmaLinux9", HasCHTCStaging = true }
transfer_commands = { root = "xrdcp -f -p" }

[[routes]]
sites = ["strict"]
"""
REPORT = 'echo $(squeue -h -j "$SLURM_JOB_ID" -o "%l %a %m") $(hello) "$@"'
# No runtime is installed on the nodes. This one shows the image that it is given, and starts the program.
APPTAINER = """
    [ "$1" != --version ] || exit 0
    while case $1 in *.sif) false ;; esac; do shift; done
    IMAGE=$(cat "$1") && shift && export IMAGE && exec "$@"
"""
# Each file's own lines, what its script adds to the report, and the report.
FILES = {
    "flavour": ('+JobFlavour = "espresso"\ntransfer_output_files = ""', "$(touch junk)", "20:00 proj1 100M hello 1.0"),
    "runtime": (
        '+MaxRuntime = 7200\nrequirements = (OpSysAndVer =?= "AlmaLinux9")',
        "",
        "2:00:00 proj1 100M hello 1.0",
    ),
    "eos": (
        '+JobFlavour = "workday"\nuse_x509userproxy = true\noutput_destination = root://{xrootd}//data/{name}/',
        "",
        "",
    ),
    "osdf": (
        "container_image = osdf:///public/{name}.sif\ntransfer_input_files = osdf:///public/hello.txt\n"
        '+ProjectName = "OSG_a"',
        '"$IMAGE" $(cat hello.txt)',
        "30:00 proj1 100M hello 1.0 an image hello",
    ),
    "lab": (
        '+WantGPULab = true\n+GPUJobLength = "short"\nmax_idle = 10\nrequirements = (Target.HasCHTCStaging == true)',
        "",
        "12:00:00 proj1 100M hello 1.0",
    ),
    "memory": (
        "request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 3 / 2, 300)",
        "",
        "30:00 proj1 300M hello 1.0",
    ),
    "proxy": (
        "accounting_group = ligo.dev.o4.cbc\nuse_x509userproxy = true\ngetenv = LANG\n"
        "stream_output = true\nshould_transfer_files = NO",
        "$(xrdcp -s root://{xrootd}//data/secret.txt -)",
        "30:00 proj1 100M hello 1.0 secret",
    ),
    "token": (
        "accounting_group = ligo.dev.o4.cbc\nuse_oauth_services = igwn\ntransfer_input_files = igwn+osdf:///data/secret.txt",
        '$(cat secret.txt; cmp "$_CONDOR_CREDS/igwn.use" "$BEARER_TOKEN_FILE" 2>&1)',
        "30:00 proj1 100M hello 1.0 secret",
    ),
}


def test_they_get_their_limits_accounts_modules_and_data(grid_user, sites, scratch):
    user, words = grid_user, {"xrootd": sites.env["XROOTD_HOST"], "name": secrets.token_hex(6)}
    store = Path(sites.env["XROOTD_FILES"])
    (store / "public" / f"{words['name']}.sif").write_text("an image")
    places.add(user, sites, "strict", extra_args=None)
    user.script("bin/apptainer", APPTAINER)
    certificates = f'prologue = "export X509_CERT_DIR={sites.env["X509_CERT_DIR"]}; '
    user.write(
        "etc/gridgate/config.toml", ADMINS.replace("FOLDER", str(user.folder)).replace('prologue = "', certificates)
    )
    with federation(scratch / "federation", words["xrootd"]) as (host, certificate):
        user.env |= {
            "XDG_CONFIG_DIRS": str(user.folder / "etc"),
            "REQUESTS_CA_BUNDLE": str(certificate),
            "PELICAN_FEDERATION_DISCOVERYURL": host,
            "BEARER_TOKEN_FILE": places.own(user, "storage.token", sites.env["XROOTD_TOKEN_FILE"]),
        }
        clusters = []
        for name, (lines, more, _) in FILES.items():
            user.script(f"{name}.sh", REPORT.replace('"$@"', more.format(**words)))
            text = f"executable = {name}.sh\noutput = {name}.out\nerror = {name}.err\n{lines.format(**words)}\nqueue"
            clusters.append(user.submit(text, "--strict"))
        endings = [(ad.get("HoldReason"), ad.get("ExitCode")) for cluster in clusters for ad in settled(user, cluster)]
    assert endings == [(None, 0)] * len(FILES)
    expected = {name: report for name, (*_, report) in FILES.items() if report}
    assert {name: user.read(f"{name}.out").strip() for name in expected} == expected
    assert (store / "data" / words["name"] / "eos.out").read_text() == "8:00:00 proj1 100M hello 1.0\n"
    assert not (user.folder / "junk").exists()
