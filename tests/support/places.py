"""Every kind of site, configured as its user would, for root outside the sites and for `griduser` on the login node."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.forwarder import Forwarder
from tests.support.sites import SCRIPT
from tests.support.user import User

REMOTE = ("arc", "arc-token", "slurm", "ssh", "rest", "condor")
GRID_ENGINE = ("sge", "sge-ssh")
PRODUCTION = (
    "strict",
    "mfa",
    "ce",
    "ce-slurm",
    "arc6",
    "arc-condor",
    "arc-scratch",
    "arc-shared-scratch",
    *GRID_ENGINE,
)
# A file with the settings of a batch cluster of the tester's own. It adds the place `own`.
OWN_CLUSTER = os.environ.get("GRIDGATE_TEST_CLUSTER", "")
REPOSITORY = Path(__file__).parent.parent.parent
PIP = [sys.executable, "-m", "pip", "-qq", "--disable-pip-version-check"]


class LoginNodeUser(User):
    """`griduser`, inside the sites, with gridgate installed from its wheel."""

    def __init__(self, base, program, owner):
        self.program, self._owner = program, owner
        super().__init__(base)
        self.env["PATH"] = "/usr/local/bin:/usr/bin:/bin"

    def as_user(self, command, env):
        subprocess.run(["chown", "-hR", self._owner, self.home.parent], stderr=subprocess.DEVNULL)
        return [SCRIPT, "run", "-u", "griduser", "env", *(f"{name}={value}" for name, value in env.items()), *command]


def install_on_login_node(sites, folder, *others):
    """Gives the path of the `gridgate` there."""
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, REPOSITORY], check=True)
    return environment_on_login_node(sites, folder, *folder.glob("gridgate-*.whl"), *others) / "gridgate"


def environment_on_login_node(sites, folder, *requirements):
    """A virtual environment of the login node's own Python. Gives its `bin`."""
    sites.run("python3", "-m", "venv", "--without-pip", folder / "venv")
    version = sites.run("python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])").stdout.strip()
    packages = folder / "venv" / "lib" / f"python{version}" / "site-packages"
    for_there = ["--upgrade", "--target", packages, "--python-version", version, "--only-binary=:all:", "--no-compile"]
    subprocess.run([*PIP, "install", *for_there, *requirements], check=True)
    sites.run(folder / "venv/bin/python", "-m", "compileall", "-q", packages, user="root", check=False, timeout=600)
    for script in (packages / "bin").glob("*"):
        if script.is_file() and (text := script.read_bytes()).startswith(b"#!"):
            program = folder / "venv" / "bin" / script.name
            program.write_bytes(f"#!{folder}/venv/bin/python\n".encode() + text.partition(b"\n")[2])
            program.chmod(0o755)
    return folder / "venv" / "bin"


def connect(user, sites, extra="", min_poll=0.25):
    """Give the user private copies of all credentials, and a site of each name in REMOTE. `extra` leads the config.

    With `min_poll=None` the sites are polled as a user's would be.
    """
    env = sites.env
    (user.home.parent / "keys").mkdir()
    for folder in (user.home.parent, user.folder, workdir(user)):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
    user.env |= {"X509_CERT_DIR": env["X509_CERT_DIR"], "X509_USER_PROXY": own(user, "proxy", env["X509_USER_PROXY"])}
    if not isinstance(user, LoginNodeUser):
        user.env["PATH"] = f"{env['SLURM_SHIMS']}:{user.env['PATH']}"
    folder, pool = {"workdir": str(workdir(user))}, f"condor {env['CONDOR_SCHEDD']} {env['CONDOR_POOL']}"
    tables = {
        "arc": ("arc localhost:8443", {}),
        "arc-token": (f"arc {env['ARC_URL']}", {"token_file": own(user, "arc.token", env["BEARER_TOKEN_FILE"])}),
        "slurm": ("batch slurm", folder),
        "ssh": ("batch slurm login", {"ssh_config": ssh_config(user, env["SSH_CONFIG"], "ssh_config"), **folder}),
        "rest": (
            f"slurmrest {env['SLURM_REST_URL']}",
            {"token_file": own(user, "slurm.jwt", env["SLURM_JWT_FILE"]), **folder},
        ),
        "condor": (pool, {"token_file": own(user, "condor.token", env["CONDOR_TOKEN_FILE"])}),
    }
    user.configure(extra + "".join(table(name, *rest, min_poll=min_poll) for name, rest in tables.items()))
    return user


def add(user, sites, name, **changes):
    """Add one of PRODUCTION to a connected user's config, or write it anew. A setting of None is left out."""
    env, folder = sites.env, {"workdir": str(workdir(user))}
    if name in ("strict", "mfa"):
        config = ssh_config(user, env[f"{name.upper()}_SSH_CONFIG"], f"{name}_config")
        resource, settings = f"batch slurm {name}", {"ssh_config": config, **folder}
        if name == "strict":
            settings |= {"project": env["STRICT_ACCOUNT"], "extra_args": "--time=10"}
    elif name == "sge-ssh":
        config = ssh_config(user, env["SSH_CONFIG"], "ssh_config")
        resource, settings = "batch sge login", {"ssh_config": config, **folder}
    elif name == "sge":
        resource, settings = "batch sge", folder
        if not isinstance(user, LoginNodeUser):
            user.env["PATH"] = f"{env['SGE_SHIMS']}:{user.env['PATH']}"
    elif name.startswith("ce"):
        resource = f"condor {env['CE_SCHEDD']} {env['CE_POOL']}"
        settings = {"token_file": own(user, "ce.token", env["CE_TOKEN_FILE"])}
    else:
        resource, settings = f"arc {env[name.upper().replace('-', '_') + '_URL']}", {}
    others = re.sub(rf"\n\[sites\.{name}\]\n(.+\n)*", "", (user.home / "config.toml").read_text())
    user.configure(others + table(name, resource, settings, **{"min_poll": 0.5} | changes))


def add_own(user):
    """The tester's cluster is reached with the tester's own home and SSH agent."""
    user.env |= {name: os.environ[name] for name in ("HOME", "SSH_AUTH_SOCK") if name in os.environ}
    user.configure(f"{user.read(user.home / 'config.toml')}\n[sites.own]\n{Path(OWN_CLUSTER).read_text()}")
    return user


def change(user, name, **settings):
    """Give a configured site some more settings."""
    user.configure((user.home / "config.toml").read_text().replace(f"[sites.{name}]\n", table(name, None, settings)))


@contextmanager
def slow_link(user, sites, place):
    """Give a connected user the site `slow`, which is `ssh`, `arc` or `condor` behind a link of 4 MB a second."""
    config = Path(ssh_config(user, sites.env["SSH_CONFIG"], "slow_config"))
    with Forwarder({"arc": 8443, "condor": 9618, "ssh": 2222}[place]) as link:
        link.rate = 4e6
        config.write_text(config.read_text().replace("Port 2222", f"Port {link.port}\n  HostKeyAlias [127.0.0.1]:2222"))
        if place == "arc":
            site = table("slow", f"arc localhost:{link.port}", {}, min_poll=0.25)
        elif place == "condor":
            socket = re.search(r"sock=\w+", sites.run("condor_status", "-schedd", "-af", "MyAddress").stdout)[0]
            token = {"token_file": own(user, "condor.token", sites.env["CONDOR_TOKEN_FILE"])}
            site = table("slow", f"condor <127.0.0.1:{link.port}?{socket}> {sites.env['CONDOR_POOL']}", token)
        else:
            site = table("slow", "batch slurm login", {"ssh_config": str(config), "workdir": str(workdir(user))})
        user.configure((user.home / "config.toml").read_text() + site)
        yield link


def log_in(user, sites, name):
    """`sites login`, with the next one-time code typed in."""
    askpass = {"SSH_ASKPASS": sites.env["MFA_NEXT_CODE"], "SSH_ASKPASS_REQUIRE": "force"}
    user.env |= askpass
    try:
        return user.run("sites", "login", name)
    finally:
        for variable in askpass:
            del user.env[variable]


def table(name, resource, settings, **changes):
    lines = ({"resource": resource} | settings | changes).items()
    return f"\n[sites.{name}]\n" + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in lines if value is not None
    )


def own(user, name, original):
    """The path of the user's private copy of a credential."""
    copy = shutil.copy(original, user.home.parent / "keys" / name)
    os.chmod(copy, 0o600)
    return str(copy)


def ssh_config(user, original, name):
    key, config = str(Path(original).with_name("id_ed25519")), user.home.parent / "keys" / name
    config.write_text(Path(original).read_text().replace(key, own(user, "id_ed25519", key)))
    return str(config)


def workdir(user):
    return user.home.parent / "slurm-work"


def leftovers(user, sites, place):
    """What the user's gateway still has at a site, besides run-once markers, by the site's own tools."""
    with closing(sqlite3.connect(user.home / "store.sqlite")) as store:
        tokens = [token for (token,) in store.execute("SELECT token FROM attempts")]
    tokens += {ad["GridgatePack"] for ad in user.jobs().values() if "GridgatePack" in ad}
    if place == "local":
        return [path for path in (user.home / "sites").rglob("*") if any(token in path.name for token in tokens)]
    if place == "own":
        return re.findall("[0-9a-f]{24}", user.run("sites", "clean", place).stdout)
    if place.startswith("arc"):
        spool = {"arc-token": "/var/spool/arc", "arc6": "/srv/bookworm/var/spool/arc"}.get(place, f"/var/spool/{place}")
        listing = sites.run("grep", "-rhs", "^jobname=", f"{spool}/jobstatus", user="root", check=False).stdout
    elif place.startswith("ce"):
        listing = sites.run("env", "CONDOR_CONFIG=/etc/condor-ce/condor_config", "condor_q", "-long").stdout
    elif place == "condor":
        listing = sites.run("condor_q", "-long").stdout
    else:
        cluster = ["env", f"SLURM_CONF={sites.env['STRICT_SLURM_CONF']}"] if place == "strict" else []
        lister = ["qstat", "-xml", "-u", "*"] if place in GRID_ENGINE else [*cluster, "squeue", "-h", "-o", "%j %k"]
        listing = sites.run(*lister).stdout
        if files := [path for path in workdir(user).rglob("*") if path.is_file() and path.stat().st_size > 100]:
            return files
    return [token for token in tokens if token in listing]
