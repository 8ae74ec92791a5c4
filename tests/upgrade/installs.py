"""The released gridgate and today's, each installed in a virtual environment that borrows the tests' libraries."""

import compileall
import shutil
import subprocess
import sysconfig
import tempfile
import venv
from pathlib import Path

RELEASE = "beffbd18c15d8b000538f4f0720f540374719e5c"  # 0.1.0
TODAY = Path(__file__).parents[2]
PLUGIN = Path(__file__).with_name("plugin")
PACKAGES = ("gateway", "backends", "translators")


def export_release(folder):
    """Write the release's source into the folder, from this repository's history."""
    wanted = [*PACKAGES, "pyproject.toml", "README.md", "LICENSE"]
    archive = subprocess.run(["git", "archive", RELEASE, *wanted], cwd=TODAY, capture_output=True)
    assert archive.returncode == 0, f"these tests need a clone with its whole history: {archive.stderr.decode()}"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder


class Install:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        (self.packages,) = folder.glob("lib/*/site-packages")
        (self.packages / "libraries.pth").write_text(sysconfig.get_path("purelib") + "\n")

    def command(self, *words):
        """Assign this to `User.command`."""
        return [self.python, "-P", "-m", "gateway.cli", *map(str, words)]

    def pip_install(self, source):
        """Needs a package index, for the build backend."""
        subprocess.run([self.python, "-m", "pip", "install", "--quiet", "--no-deps", source], check=True)
        return self

    def uninstall(self):
        """Move the packages aside, which is pip's first step."""
        stash = tempfile.mkdtemp(dir=self.packages.parent)
        for package in filter(Path.exists, map(self.packages.joinpath, PACKAGES)):
            shutil.move(package, stash)

    def copy_in(self, source):
        """What `pip_install` does to the files, with no index."""
        self.uninstall()
        for package in PACKAGES:
            shutil.copytree(source / package, self.packages / package)
        return self


def add_plugin_site(user, name, kind="toy"):
    user.env["PYTHONPATH"] = str(PLUGIN)
    site = f'[sites.{name}]\nresource = "{kind} {user.home.parent / "site"}"\ncpus = 2\n'
    user.configure(f"{user.read(user.home / 'config.toml')}\n{site}")
