"""The SSH way, with a stand-in ssh that runs the command in a noisy login shell of this machine."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from backends.base import TransientError, UnsureError
from backends.transport import ssh
from tests.support.attempts import create, finish, pack, send
from tests.support.slurm import FakeSlurm, files_in, script_job
from translators.job import Input


@pytest.fixture
def sockets():
    """A socket's path must be short, and `tmp_path` need not be."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


@pytest.fixture
def slurm(sockets, tmp_path, monkeypatch):
    slurm = FakeSlurm(tmp_path / "site")
    monkeypatch.setenv("PATH", f"{slurm.bin}:{os.environ['PATH']}")
    monkeypatch.setattr(ssh, "SOCKETS", sockets)
    connect(slurm)
    return slurm


def connections(slurm):
    return [call for call in slurm.calls("ssh") if " -G " not in call]


def connect(slurm, line='sh -c "$command"'):
    noise = "printf Welcome123; echo 'Socket timed out' >&2"
    slurm.command("ssh", f"for command; do :; done; {noise}; {line}; printf 'Bye 7'")


@pytest.mark.parametrize("login_shell", ["sh", "bash", "tcsh"])
def test_a_job_gets_through_login_noise_and_any_shell(slurm, tmp_path, login_shell, monkeypatch):
    if not shutil.which(login_shell):
        pytest.skip(f"{login_shell} is not installed")
    connect(slurm, f'{login_shell} -c "$command"')
    monkeypatch.setenv("SQUEUE_STATES", "PENDING")
    slurm.command("squeue", f"[ -n \"$SQUEUE_STATES\" ] || cat '{slurm.folder}/queue'")
    backend, data = slurm.backend("batch slurm me@login"), os.urandom(300_000)
    (tmp_path / "in").write_bytes(data)
    name = f"é! '$(touch {tmp_path}/ran)' `x` \\n"[:100]
    attempts = send(backend, slurm.context, [script_job(tmp_path, "cat in", name=name, inputs=(Input("in", "in"),))])
    assert slurm.name("42").startswith("\"é! '$(touch ")
    slurm.script("42").write_text(slurm.script("42").read_text().replace(slurm.name("42"), f"x.{attempts[0].token}"))
    slurm.run("42")
    assert backend.poll(attempts)[attempts[0].token].detail == "COMPLETED"
    assert finish(backend, attempts)[0].exit_code == 0 and (tmp_path / "out.0").read_bytes() == data
    assert not (tmp_path / "ran").exists()
    assert all("-oBatchMode=yes" in call and "-oStrictHostKeyChecking=yes" in call for call in connections(slurm))


@pytest.mark.parametrize(("resource", "terminal"), [("slurm", False), ("slurm login", False), ("slurm login", True)])
def test_a_visitors_words_reach_srun_as_they_are(slurm, tmp_path, resource, terminal):
    backend = slurm.backend(resource)
    (attempt,) = send(backend, slurm.context, [script_job(tmp_path, "true")])
    slurm.run("42")
    slurm.command("squeue", f"echo 'node1 {slurm.name('42')}'")
    slurm.command("srun", f"for word; do :; done; printf %s \"$word\" >'{tmp_path}/last'")
    word = f"é! '$(touch {tmp_path}/ran)' `x` \\n\n{{}}"
    assert backend.visit(attempt).enter(["echo", word], terminal) == 0
    assert (tmp_path / "last").read_text() == word and not (tmp_path / "ran").exists()
    assert any("-oRequestTTY=force" in call for call in connections(slurm)) == terminal


@pytest.mark.parametrize("blocks", [0, 1, 2, 3, 40])
def test_a_cut_upload_starts_nothing_and_is_repeated(slurm, tmp_path, blocks):
    backend = slurm.backend("batch slurm login")
    parcels = pack(backend, slurm.context, [script_job(tmp_path, "echo whole", n) for n in range(3)])
    cut = f"{{ IFS= read -r line; printf '%s\\n' \"$line\"; head -c {512 * blocks}; }}"
    connect(slurm, f'{cut} | sh -c "$command"')
    with pytest.raises(TransientError):
        backend.create(parcels)
    assert slurm.calls("sbatch") == [] and files_in(slurm.workdir) == []
    connect(slurm)
    attempt = create(backend, parcels)[2].attempt
    slurm.run("42_2")
    assert finish(backend, [attempt])[0].exit_code == 0


@pytest.mark.parametrize("size", [0, 24, 24 + 2048, 50_000])
def test_a_cut_download_delivers_nothing_and_costs_no_rerun(slurm, tmp_path, size):
    backend = slurm.backend("batch slurm login")
    attempts = send(backend, slurm.context, [script_job(tmp_path, "head -c 100000 /dev/zero")])
    slurm.run("42")
    connect(slurm, f'sh -c "$command" | head -c {size}')
    with pytest.raises(TransientError, match=r"dropped.*gridgate sites login hpc"):
        backend.collect(attempts)
    assert not (tmp_path / "out.0").exists()
    connect(slurm)
    assert finish(backend, attempts)[0].exit_code == 0 and (tmp_path / "out.0").stat().st_size == 100_000


def test_a_connection_lost_around_sbatch_is_unsure(slurm, tmp_path):
    backend = slurm.backend("batch slurm login")
    connect(slurm, 'sh -c "$command" | sed -E "/^.{24}42$/,\\$d"')
    results = backend.create(pack(backend, slurm.context, [script_job(tmp_path, "true")]))
    assert [type(error) for error in results.values()] == [UnsureError]


def test_a_socket_folder_that_others_can_enter_is_refused(slurm, sockets):
    folder = Path(sockets, f"gridgate-ssh-{os.geteuid()}")
    folder.mkdir()
    folder.chmod(0o755)
    with pytest.raises(TransientError, match="not a private folder"):
        slurm.backend("batch slurm login").describe()


def test_a_noisy_profile_that_leaves_a_child_gives_the_path_the_config_and_the_libraries(slurm, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("backends.transport.shell.SILENCE", 5)
    (module := tmp_path / "module").mkdir()
    exports = f"PATH={module}:$PATH SLURM_CONF='/a b/slurm.conf' LD_LIBRARY_PATH=/slurm/lib"
    (tmp_path / ".bash_profile").write_text(f"echo Welcome; sleep 8 & set -C; export {exports}\n")
    linker = "[ $LD_LIBRARY_PATH ] || { echo error while loading shared libraries >&2; exit 127; }"
    slurm.answer_submits('echo "$SLURM_CONF" >conf; echo "$n"')
    first, rest = (slurm.bin / "sbatch").read_text().split("\n", 1)
    (slurm.bin / "sbatch").rename(module / "sbatch").write_text(f"{first}\n{linker}\n{rest}")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    (attempt,) = send(slurm.backend("batch slurm login", slurm_bin=""), slurm.context, [script_job(tmp_path, "true")])
    assert attempt.remote_id.startswith("42/") and (slurm.folder / "conf").read_text() == "/a b/slurm.conf\n"
