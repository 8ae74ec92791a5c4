"""What a site's settings put around a job on its node: the prologue, url_paths and transfer_commands."""

import pytest

from tests.support import places
from tests.support.jobs import hold_of, send, settled, stdout_of

pytestmark = pytest.mark.sites

SITES = ["ssh", *(pytest.param(name, marks=pytest.mark.long) for name in ("arc", "condor", "rest"))]
# It stands for a client such as xrdcp: it fails once for each file, and needs what the prologue has set.
MOVER = """
    from=$1 to=$2
    case $1 in *://*) from=$STORE/${1#*://h//} ;; *) to=$STORE/${2#*://h//}; mkdir -p "${to%/*}" ;; esac
    [ -e "$to.tried" ] || { : >"$to.tried"; echo "busy with $1"; exit 1; }
    rm "$to.tried"; exec cp "$from" "$to"
"""


@pytest.fixture
def user(grid_user):
    (grid_user.folder / "store").mkdir(mode=0o777)
    (grid_user.folder / "store").chmod(0o777)
    return grid_user


def stored(user, folder):
    base = user.folder / "store" / folder
    return {str(path.relative_to(base)): path.read_text() for path in base.rglob("*") if path.is_file()}


@pytest.mark.parametrize("site", SITES)
def test_the_prologue_s_variables_and_programs_reach_the_job(user, site):
    user.script("tools/hello", 'echo "$MINE|$THEIRS|$LIST|$LOGIN|$ODD"; ls')
    text = f"""
        PATH={user.folder}/tools:$PATH; cd /; echo chatter
        export MINE=theirs THEIRS="it's $OMP_NUM_THREADS" LIST=first:$LIST
        shopt -q login_shell && export LOGIN=yes
        fails_within() {{ false; true; }}; fails_within
    """
    places.change(user, site, prologue=text)
    commands = "executable = hello\ntransfer_executable = false\nenvironment = \"MINE=1 LIST=own ODD='a''$b'\""
    said = stdout_of(user, send(user, site, "", commands + "\nshould_transfer_files = YES"))
    assert said.startswith("1|it's 1|first:own|yes|a'$b\n") and "chatter" not in said


@pytest.mark.parametrize("site", SITES)
def test_a_prologue_that_fails_holds_the_job_with_its_output_until_it_is_mended(user, site):
    before = user.read(user.home / "config.toml")
    places.change(user, site, prologue="echo 'no such module' >&2\n(exit 3)\ntrue")
    cluster = send(user, site, "echo ran", "error = err")
    assert "prologue failed (exit code 3: no such module)" in hold_of(user, cluster)[1]
    assert (user.read("err"), user.read(f"out.{cluster}.0")) == ("no such module\n", "")
    assert "gridgate config" in user.run("why", cluster).stdout
    user.configure(before)
    user.run("release", cluster)
    assert stdout_of(user, cluster) == "ran\n"


@pytest.mark.parametrize("way", ["path", "command", "packed path"])
@pytest.mark.parametrize("site", SITES)
def test_the_node_moves_urls_itself(user, site, way):
    store, mover = user.folder / "store", user.script("mover", MOVER)
    table = f'url_paths = {{ "root://h//" = "{store}" }}'
    if way == "command":
        table = f'transfer_commands = {{ root = "{mover}" }}\nprologue = "export STORE={store}"'
    user.configure(user.read(user.home / "config.toml").replace(f"[sites.{site}]\n", f"[sites.{site}]\n{table}\n"))
    user.write("store/in/da ta", "data\n")
    user.write(
        "store/in/run", "#!/bin/sh\ncat 'da ta' - >\"new \\$(x)\"; mkdir d; echo deep >d/e; echo own >home; echo said\n"
    )
    commands = """executable = root://h//in/run\ninput = root://h//in/run\ntransfer_input_files = root://h//in/da ta
        output_destination = root://h//out/$(Process)\ntransfer_output_remaps = "home = home.$(Process)"
        queue\ntransfer_output_files = d, home"""
    cluster = send(user, site, "", commands, 1, *["--pack"] * way.startswith("packed"))
    assert [(ad.get("HoldReason"), ad.get("ExitCode")) for ad in settled(user, cluster)] == [(None, 0)] * 2
    assert stored(user, "out") == {
        "0/new $(x)": "data\n" + user.read("store/in/run"),
        "1/d/e": "deep\n",
        **{f"{proc}/out.{cluster}.{proc}": "said\n" for proc in (0, 1)},
    }
    assert (user.read("home.0"), user.read("home.1")) == ("own\n",) * 2


@pytest.mark.parametrize("site", SITES)
def test_what_the_node_cannot_move_holds_the_job_with_the_cause(user, site):
    table = (
        'url_paths = { "osdf:///" = "/nowhere" }\ntransfer_commands = { root = "sh -c \'echo refused $0 $1; exit 5\'" }'
    )
    user.configure(user.read(user.home / "config.toml").replace(f"[sites.{site}]\n", f"[sites.{site}]\n{table}\n"))
    missing = send(user, site, "true", "transfer_input_files = osdf:///a/b")
    refused = send(
        user,
        site,
        "echo said; echo >made",
        'output_destination = root://h//out\ntransfer_output_remaps = "made = root://h//m?authz=SECRET"',
    )
    code, reason = hold_of(user, missing)
    assert (code, "/nowhere/a/b" in reason and "No such file" in reason) == (13, True)
    code, reason = hold_of(user, refused)
    assert (code, "refused" in reason, user.read(f"out.{refused}.0")) == (12, True, "said\n")
    assert "SECRET" not in reason + user.run("audit", refused, "--format", "json").stdout + user.log
