import json
import shutil
import subprocess
import sys

import pytest

from tests.support import credentials
from tests.support.waiting import eventually

ARC_JOB = "universe = grid\ngrid_resource = site arc\nexecutable = run.sh\noutput = out.$(Cluster).$(Process)\n"


def test_info_names_the_sites_of_each_credential_and_shows_no_secret(user):
    fresh, expired = credentials.token(lifetime=7000), credentials.token(lifetime=-1)
    user.env["BEARER_TOKEN_FILE"] = str(user.write("fresh", fresh, 0o600))
    user.run("sites", "add", "one", "arc localhost:1")
    shown = user.run("credentials", "info").stdout
    assert (" min left" in shown, "one" in shown, fresh in shown) == (True, True, False)
    user.run("sites", "add", "two", "arc localhost:2", f"token_file={user.write('old', expired, 0o600)}")
    entries = json.loads(user.run("credentials", "info", "--json", status=1).stdout)["credentials"]
    assert [(entry["sites"], bool(entry["problem"])) for entry in entries] == [(["one"], False), (["two"], True)]


def test_refresh_command_renews_at_submit_and_again_before_expiry(user):
    user.write("first", credentials.token(lifetime=8))
    refresh = f"cd {user.folder}; umask 077; echo >>refreshed; cat first >token"
    user.run("sites", "add", "ce", "arc localhost:1", f"token_file={user.folder}/token", f"refresh_command={refresh}")
    user.submit("grid_resource = site ce\nexecutable = /bin/true\nqueue")
    user.write("first", lasting := credentials.token(lifetime=3600))
    eventually(lambda: user.read("token") == lasting)
    assert user.read("refreshed") == "\n\n"


def test_a_flag_of_another_subcommand_is_refused_and_destroys_nothing(user):
    user.env |= credentials.user_credentials(user.folder)
    user.run("credentials", "init")
    for words in (["destroy", "--out", "other"], ["info", "--cert", "other"], ["--voms", "atlas"], ["init", "--json"]):
        assert "takes no --" in user.run("credentials", *words, status=1).stderr
    assert (user.folder / "proxy").exists()


@pytest.mark.parametrize("stdin", ["<&-", "</dev/null"])
def test_init_asks_for_a_passphrase_that_it_cannot_read(user, stdin):
    env = user.env | credentials.user_credentials(user.folder, b"secret")
    command = ["sh", "-c", f'"$@" {stdin}', "sh", *user.command("credentials", "init")]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("ERROR") and "needs a passphrase" in done.stderr


def test_a_failing_refresh_command_is_part_of_the_reason_to_wait(user):
    token = user.write("token", credentials.token(lifetime=3600), 0o600)
    user.run("sites", "add", "ce", "arc localhost:1", f"token_file={token}", "refresh_command=exit 4")
    user.submit("grid_resource = site ce\nexecutable = /bin/true\nqueue")
    user.write("token", credentials.token(lifetime=-1), 0o600)
    eventually(lambda: "refresh_command of ce exited with 4" in user.run("why", "1.0").stdout, pause=0.5)


@pytest.fixture
def certified(grid_user, sites):
    """With the test user's own certificate and key."""
    for name in ("X509_USER_CERT", "X509_USER_KEY"):
        grid_user.env[name] = shutil.copy(sites.env[name], grid_user.home.parent / "keys")
    return grid_user


@pytest.mark.sites
def test_an_expired_or_open_proxy_is_refused_at_submit_and_destroy_removes_it(certified):
    user, proxy = certified, certified.home.parent / "keys" / "proxy"
    user.script("run.sh", "true")
    user.write("job.sub", ARC_JOB + "queue")
    proxy.chmod(0o644)
    assert "chmod 600" in user.run("submit", "job.sub", status=1).stderr
    make = "import os; from backends.credentials.signing import make_proxy; make_proxy(os.environ, input, lifetime=1)"
    subprocess.run([sys.executable, "-c", make], env=user.env, check=True)
    eventually(lambda: user.run("credentials", "info", status=None).returncode)
    assert "expired" in user.run("submit", "job.sub", status=1).stderr
    user.run("credentials", "destroy")
    assert "credentials init" in user.run("submit", "job.sub", status=1).stderr
    assert user.jobs() == {}


@pytest.mark.sites
@pytest.mark.timeout(500)
def test_a_run_longer_than_its_proxy_pauses_and_finishes_once_the_file_is_renewed(certified, sites):
    user, proxy = certified, certified.home.parent / "keys" / "proxy"
    user.run("credentials", "init", "--valid", "0:01")
    assert proxy.stat().st_mode & 0o777 == 0o600
    assert "CN=Test User" in sites.run("arcproxy", "-P", proxy, "-i", "identity", user="root").stdout
    short_lived = proxy.read_text()
    wait = f"for tick in $(seq 400); do [ -e {user.folder}/go ] && break; sleep 1; done"
    user.script("run.sh", f'{wait}\nopenssl x509 -in "$X509_USER_PROXY" -noout -subject')
    user.submit(ARC_JOB + "arc_rte = ENV/PROXY\nqueue")
    eventually(lambda: "expired" in user.run("q").stdout, timeout=150, pause=2)
    assert user.job(1)["JobStatus"] in (1, 2)
    assert "credentials init" in user.job(1)["GridgateWaitReason"]
    user.write("go")
    user.run("credentials", "init")
    user.wait(1)
    assert (user.job(1)["ExitCode"], user.job(1)["NumJobStarts"]) == (0, 1)
    assert "Test User" in user.read("out.1.0")
    assert {path.name for path in user.folder.iterdir()} == {"run.sh", "job.sub", "go", "out.1.0"}
    assert_no_secret(user, short_lived, proxy.read_text())


@pytest.mark.sites
def test_no_token_reaches_the_store_the_logs_or_an_audit(grid_user):
    user, keys = grid_user, grid_user.home.parent / "keys"
    secrets = [(keys / name).read_text().strip() for name in ("arc.token", "slurm.jwt", "condor.token")]
    user.env |= {"BEARER_TOKEN": secrets[0], "SLURM_JWT": secrets[1]}
    job = "executable = /usr/bin/env\ngetenv = true\noutput = out.$(Process)\nlog = log\ngrid_resource = site $(Item)\n"
    user.submit(job + "queue in (arc-token, rest, condor, ssh)", "--wait")
    assert_no_secret(user, *secrets, (keys / "id_ed25519").read_text())


def assert_no_secret(user, *secrets):
    files = [path.read_bytes() for top in (user.home, user.folder) for path in top.rglob("*") if path.is_file()]
    audits = [user.run("audit", 1, "--format", form).stdout.encode() for form in ("text", "json", "html")]
    for secret in secrets:
        # A line from inside a key, or the signature of a token.
        key = secret.partition("PRIVATE KEY-----")[2]
        telling = key.split()[3] if key else secret.rpartition(".")[2]
        assert len(telling) > 30
        assert not any(telling.encode() in content for content in files + audits)
