"""Every kind of site, configured as its user would, for root outside the sites and for `griduser` on the login node."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support.sites import SCRIPT
from tests.support.user import User

REMOTE = ("arc", "arc-token", "slurm", "ssh", "rest", "condor")
REPOSITORY = Path(__file__).parent.parent.parent


class LoginNodeUser(User):
    """`griduser`, inside the sites, with gridgate installed from its wheel."""

    def __init__(self, base, program, owner):
        self._program, self._owner = program, owner
        super().__init__(base)
        self.env["PATH"] = "/usr/local/bin:/usr/bin:/bin"

    def command(self, *words):
        subprocess.run(["chown", "-hR", self._owner, self.home.parent], stderr=subprocess.DEVNULL)
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return [SCRIPT, "run", "-u", "griduser", "env", *variables, self._program, *map(str, words)]


def install_on_login_node(sites, folder):
    """Gives the path of the `gridgate` there."""
    sites.run("python3", "-m", "venv", "--without-pip", folder / "venv")
    version = sites.run("python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])").stdout.strip()
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, REPOSITORY], check=True)
    packages = folder / "venv" / "lib" / f"python{version}" / "site-packages"
    for_there = ["--upgrade", "--target", packages, "--python-version", version, "--only-binary=:all:", "--no-compile"]
    subprocess.run([*pip, "install", *for_there, *folder.glob("gridgate-*.whl")], check=True)
    sites.run(folder / "venv/bin/python", "-m", "compileall", "-q", packages, user="root", check=False)
    program = folder / "venv" / "bin" / "gridgate"
    script = (packages / "bin" / "gridgate").read_text().partition("\n")[2]
    program.write_text(f"#!{folder}/venv/bin/python\n{script}")
    program.chmod(0o755)
    return program


def connect(user, sites, extra=""):
    """Give the user private copies of all credentials, and a site of each name in REMOTE. `extra` leads the config."""
    env, base = sites.env, user.home.parent
    keys = base / "keys"
    keys.mkdir()
    ssh = Path(env["SSH_CONFIG"])
    originals = {
        "proxy": env["X509_USER_PROXY"],
        "arc.token": env["BEARER_TOKEN_FILE"],
        "slurm.jwt": env["SLURM_JWT_FILE"],
        "condor.token": env["CONDOR_TOKEN_FILE"],
        "id_ed25519": ssh.with_name("id_ed25519"),
    }
    for name, original in originals.items():
        os.chmod(shutil.copy(original, keys / name), 0o600)
    (keys / "ssh_config").write_text(ssh.read_text().replace(str(originals["id_ed25519"]), str(keys / "id_ed25519")))
    for folder in (base, user.folder, workdir(user)):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
    user.env |= {"X509_CERT_DIR": env["X509_CERT_DIR"], "X509_USER_PROXY": str(keys / "proxy")}
    if not isinstance(user, LoginNodeUser):
        user.env["PATH"] = f"{env['SLURM_SHIMS']}:{user.env['PATH']}"
    user.configure(f"""{extra}
[sites.arc]
resource = "arc localhost:8443"

[sites.arc-token]
resource = "arc {env["ARC_URL"]}"
token_file = "{keys}/arc.token"

[sites.slurm]
resource = "batch slurm"
workdir = "{workdir(user)}"

[sites.ssh]
resource = "batch slurm login"
ssh_config = "{keys}/ssh_config"
workdir = "{workdir(user)}"

[sites.rest]
resource = "slurmrest {env["SLURM_REST_URL"]}"
token_file = "{keys}/slurm.jwt"
workdir = "{workdir(user)}"

[sites.condor]
resource = "condor {env["CONDOR_SCHEDD"]} {env["CONDOR_POOL"]}"
token_file = "{keys}/condor.token"
""")
    return user


def workdir(user):
    return user.home.parent / "slurm-work"


def leftovers(user, sites, place):
    """What the user's gateway still has at a site, besides run-once markers, by the site's own tools."""
    with closing(sqlite3.connect(user.home / "store.sqlite")) as store:
        tokens = [token for (token,) in store.execute("SELECT token FROM attempts")]
    if place == "local":
        return [path for path in (user.home / "sites").rglob("*") if any(token in path.name for token in tokens)]
    if place.startswith("arc"):
        listing = sites.run("grep", "-rhs", "^jobname=", "/var/spool/arc/jobstatus", user="root", check=False).stdout
    elif place == "condor":
        listing = sites.run("condor_q", "-long").stdout
    else:
        listing = sites.run("squeue", "-h", "-o", "%j %k").stdout
        if files := [path for path in workdir(user).rglob("*") if path.is_file() and path.stat().st_size > 100]:
            return files
    return [token for token in tokens if token in listing]
