"""The universes as a user meets them. Tests that need a JDK or Xvfb are marked `sites`, whose set-up installs them."""

import errno
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[3] / "examples"
PLACES = ("local", "ssh", "arc", "condor")

# Stand-in runtimes. Each notes its command line, and runs what follows the image on this machine.
APPTAINER = """
    [ "$1" != --version ] || exit 0
    printf '%s\\n' "$@" >"$0.args"
    until [ "${1%.sif}" != "$1" ]; do shift; done
    [ -s "$1" ] || { echo "FATAL: not an image" >&2; exit 255; }
    shift
    INSIDE=$APPTAINERENV_SECRET exec "$@"
"""
DOCKER = """
    case $1 in info) [ ! -e "$0.down" ]; exit ;; image) exit 0 ;; esac
    printf '%s\\n' "$@" >"$0.args"
    until [ "$1" = -- ]; do shift; done
    shift 2
    INSIDE=$SECRET exec "$@"
"""
IN_IMAGE = """
    executable = run.sh
    arguments = "'a b' '$x'"
    environment = "SECRET='s 1'"
    output = out
    error = err
    queue
"""


@pytest.fixture
def bare_user(user):
    """No tool of this machine is on the PATH, so a test has only those that it puts in bin/."""
    user.env["PATH"] = str(user.folder / "bin")
    user.script("run.sh", 'printf "%s|" "$INSIDE" "$@"; echo made >made; exit 3')
    return user


def held(user, cluster):
    ad = user.await_job(cluster, JobStatus=5)
    return ad["HoldReasonCode"], ad["HoldReasonSubCode"]


def copy_example(user, name):
    shutil.copytree(EXAMPLES / name, user.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("universe", ["local", "scheduler"])
def test_local_and_scheduler_jobs_run_in_place_and_take_no_slot(user, universe):
    user.wait(user.submit(f"universe = {universe}\nshell = pwd\nrequest_cpus = 99\noutput = out\nqueue"))
    assert user.read("out") == f"{user.folder}\n"


def test_a_standard_job_is_compiled_and_runs_as_vanilla(user):
    user.script("cc", 'printf "#!/bin/sh\\necho $1\\n" >"$3" && chmod +x "$3"; exit 4')
    user.run("compile", "./cc", "-help", "-o", "counter", status=4)
    user.write("job.sub", "universe = standard\nexecutable = counter\noutput = out\nqueue")
    user.configure('[pool]\ndmtcp = "/nowhere"')
    assert "no dmtcp_launch in /nowhere, so the job runs as vanilla" in user.run("submit", "job.sub", "--wait").stderr
    assert user.read("out") == "-help\n"
    assert "can't run no-such-cc" in user.run("compile", "no-such-cc", status=1).stderr
    assert "name a compiler" in user.run("compile", status=1).stderr


@pytest.mark.parametrize(
    ("runtime", "script", "image"),
    [("apptainer", APPTAINER, "container_image = os.sif"), ("docker", DOCKER, "universe = docker\ndocker_image = os")],
    ids=["apptainer", "docker"],
)
def test_an_image_is_started_by_a_stand_in_runtime(bare_user, runtime, script, image):
    user = bare_user
    user.script(f"bin/{runtime}", script)
    user.write("os.sif", "image")
    cluster = user.submit(image + IN_IMAGE)
    user.wait(cluster)
    assert (user.read("out"), user.read("made"), user.job(cluster)["ExitCode"]) == ("s 1|a b|$x|", "made\n", 3)
    assert "s 1" not in user.read(f"bin/{runtime}.args")


@pytest.mark.parametrize("image", ["docker_image = os", "container_image = os.sif", '+SingularityImage = "/os"'])
def test_an_image_is_refused_where_no_runtime_works(bare_user, image):
    user = bare_user
    user.script("bin/docker", DOCKER)
    user.write("bin/docker.down")
    user.write("os.sif", "image")
    user.write("job.sub", image + IN_IMAGE)
    assert "this machine has none that works" in user.run("submit", "job.sub", status=1).stderr
    assert user.jobs() == {}


def test_a_docker_with_no_engine_gives_way_to_podman_and_the_images_entry_point(bare_user):
    user = bare_user
    user.script("bin/docker", DOCKER)
    user.write("bin/docker.down")
    user.script("bin/podman", DOCKER)
    text = (
        "universe = docker\ndocker_image = os:1\narguments = echo hi\ndocker_network_type = none\noutput = out\nqueue"
    )
    user.wait(user.submit(text))
    command = " ".join(user.read("bin/podman.args").split())
    assert user.read("out") == "hi\n"
    assert command.endswith(" -- os:1 echo hi")
    assert "--network none" in command
    assert "--user" not in command


def test_an_image_that_does_not_start_is_a_hold(bare_user):
    bare_user.script("bin/apptainer", APPTAINER)
    bare_user.write("os.sif")
    assert held(bare_user, bare_user.submit("container_image = os.sif" + IN_IMAGE)) == (6, errno.ENOMEDIUM)
    assert "not an image" in bare_user.read("err")


def test_a_missing_jvm_or_a_broken_xvfb_is_a_hold(bare_user):
    user = bare_user
    user.write("A.class")
    user.script("bin/Xvfb", "echo no fonts >&2; exit 1")
    java = user.submit("universe = java\nexecutable = A.class\narguments = A\nenvironment = PATH=/nowhere\nqueue")
    display = user.submit("virtual_display = true" + IN_IMAGE)
    assert (held(user, java), held(user, display)) == ((6, errno.ENOENT), (6, errno.ENODEV))
    assert "java" in user.job(java)["HoldReason"]
    assert "no fonts" in user.read("err")


@pytest.mark.sites
def test_the_java_counter_counts_everywhere(grid_user):
    user = grid_user
    copy_example(user, "java")
    user.write("src/Main.java", "package org.a; class Main { public static void main(String[] a) { org.b.Say.it(); } }")
    user.write("src/Say.java", 'package org.b; public class Say { public static void it() {'
               ' System.out.println(System.getProperty("word")); } }')  # fmt: skip
    subprocess.run(["javac", "Counter.java"], cwd=user.folder, check=True)
    subprocess.run(["javac", "-d", "out", "src/Main.java", "src/Say.java"], cwd=user.folder, check=True)
    subprocess.run(["jar", "cf", "say.jar", "-C", "out", "org/b"], cwd=user.folder, check=True)
    packaged = "universe = java\nexecutable = out/org/a/Main.class\narguments = org.a.Main\njar_files = ../say.jar\n"
    packaged += "java_vm_args = \"'-Dword=two words'\"\noutput = word.out\nqueue"
    for place in PLACES:
        (user.folder / place).mkdir()
        user.run("submit", "counter.sub", f"initialdir={place}", "--site", place, "--strict")
        user.submit(packaged, f"initialdir={place}", "--site", place, "--strict")
    user.wait()
    for place in PLACES:
        assert (user.read(f"{place}/first.out") + user.read(f"{place}/second.out")).split() == [*map(str, range(1, 60))]
        assert user.read(f"{place}/word.out") == "two words\n"


@pytest.mark.sites
def test_a_site_with_no_runtime_or_jvm_holds_the_job(grid_user):
    user = grid_user
    user.script("run.sh", "echo bare")
    user.write("os.sif", "image")
    user.write("A.class")
    image = user.submit("container_image = os.sif" + IN_IMAGE, "--site", "ssh")
    text = "universe = java\nexecutable = A.class\narguments = A\nenvironment = PATH=/nowhere\nqueue"
    java = user.submit(text, "--site", "arc")
    assert (held(user, image), held(user, java)) == ((6, errno.ENOPKG), (6, errno.ENOENT))
    assert user.read("out") == ""


@pytest.mark.sites
def test_an_x_program_runs_under_its_own_display_everywhere(grid_user):
    user = grid_user
    copy_example(user, "x11")
    for place in PLACES:
        (user.folder / place).mkdir()
        user.run("submit", "virtual.sub", f"initialdir={place}", "--site", place, "--strict")
    user.wait()
    for place in PLACES:
        report = user.read(f"{place}/virtual.out")
        assert "1280x1024" in report
        assert sorted(os.listdir(user.folder / place)) == ["virtual.err", "virtual.out"]
    displays = [user.read(f"{place}/virtual.out").split()[3] for place in PLACES]
    eventually(lambda: not any(map(is_served, displays)))


@pytest.mark.sites
def test_displays_are_private_and_endings_exact(user):
    user.script("x.sh", 'echo $DISPLAY; xdpyinfo >/dev/null && ! XAUTHORITY=/dev/null xdpyinfo && sleep 1 && eval "$1"')
    cluster = user.submit("""
        executable = x.sh
        virtual_display = true
        output = $(Process).out
        arguments = "'$(end)'"
        queue end from (
            exit 137
            kill -9 $$
            exit 0
        )
    """)
    user.wait(cluster)
    endings = [(ad.get("ExitCode"), ad.get("ExitSignal")) for ad in user.jobs(cluster).values()]
    assert endings == [(137, None), (None, 9), (0, None)]
    displays = {user.read(f"{proc}.out").strip() for proc in range(3)}
    assert len(displays) == 3
    assert not any(map(is_served, displays))


@pytest.mark.sites
def test_getenv_shows_a_window_on_the_users_screen(user):
    copy_example(user, "x11")
    authority = user.write("authority", b"\xff\xff\0\0\0\0\0\x12MIT-MAGIC-COOKIE-1\0\x10" + os.urandom(16))
    command = ["Xvfb", f":{40000 + os.getpid() % 9999}", "-displayfd", "1", "-auth", authority, "-nolisten", "unix"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as screen:
        try:
            user.env |= {"DISPLAY": f":{int(screen.stdout.readline())}", "XAUTHORITY": str(authority)}
            user.run("submit", "window.sub", "-append", "arguments = -timeout 100 hello")
            tree = ["xwininfo", "-root", "-tree"]
            eventually(lambda: "xmessage" in subprocess.check_output(tree, env=user.env, text=True))
        finally:
            screen.terminate()


def is_served(display):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(f"\0/tmp/.X11-unix/X{display[1:]}") == 0
