import errno
import shlex

import pytest

from tests.support.submit_files import fate_of, read_job
from translators import targets
from translators.runner import universes
from translators.translation import Manifest, Order, StagedFile

TOKEN = "0" * 24
JAVA = (
    "universe = java\nexecutable = Counter.class\njar_files = lib/a.jar\njava_vm_args = -Xmx1g\narguments = Counter 1\n"
)
IMAGE = "universe = container\ncontainer_image = images/os.sif\nexecutable = run.sh\narguments = a\n"
DISPLAY = "virtual_display = true\nexecutable = run.sh\n"
SITES = ("local", "slurm", "xrsl", "adl", "condor")


def job_of(text):
    return read_job(text + "queue\n")


def written(text, target, token=TOKEN):
    return targets.write(target, [Order(job_of(text), token=token)])[0]


@pytest.mark.parametrize("target", SITES)
@pytest.mark.parametrize("text", [JAVA, IMAGE, DISPLAY, JAVA + "virtual_display = true\n"])
def test_every_target_takes_the_job_and_drops_nothing(text, target):
    translation = written(text, target)
    assert not translation.refusal
    assert [fate for fate in translation.fates if fate.kind == "dropped"] == []
    once = universes.plain(job_of(text), target)
    assert universes.plain(once, target) is once


def test_a_vanilla_job_is_left_alone():
    job = job_of("executable = x\nvirtual_display = false\njar_files = a.jar\n")
    assert universes.plain(job, "slurm") is job
    assert fate_of(targets.write("slurm", [Order(job, token=TOKEN)])[0], "jar_files").kind == "dropped"


@pytest.mark.parametrize(
    "start", ["universe = java\n", "universe = grid\ngrid_resource = slurm\nremote_universe = java\n"]
)
def test_java_gets_its_class_path(start):
    job = universes.plain(job_of(JAVA + start), "slurm")
    assert (job.executable, *job.arguments) == ("java", "-classpath", ".:a.jar", "-Xmx1g", "Counter", "1")
    assert [item.name for item in job.inputs] == ["Counter.class", "a.jar"]


def test_a_jar_can_be_the_executable():
    job = universes.plain(job_of("universe = java\nexecutable = app.jar\narguments = org.Main\n"), "slurm")
    assert job.arguments == ("-classpath", ".:app.jar", "org.Main")


def test_classes_keep_their_packages():
    text = "universe = java\nexecutable = out/org/a/Main.class\narguments = org.a.Main\n"
    text += "transfer_input_files = out/org/a/Main$1.class, out/org/b/Help.class, data.txt\n"
    names = [item.name for item in universes.plain(job_of(text), "local").inputs]
    assert names == ["org/a/Main$1.class", "org/b/Help.class", "data.txt", "org/a/Main.class"]
    order = Order(job_of(text), Manifest((StagedFile("Main.class", "/work/out/org/a/Main.class"),)))
    assert universes.plain_order(order, "xrsl").manifest.files[0].name == "org/a/Main.class"
    assert universes.plain(job_of(text), "slurm", managed=False).arguments[1] == "/work/out"


@pytest.mark.parametrize(
    ("text", "line", "command"),
    [
        (JAVA, "exec java -classpath /work:/work/lib/a.jar -Xmx1g Counter 1", "universe"),
        (IMAGE, "exec apptainer exec /work/images/os.sif /work/run.sh a", "container_image"),
        (DISPLAY, "exec xvfb-run -a /work/run.sh", "virtual_display"),
    ],
)
def test_standalone_text_is_what_a_person_would_write(text, line, command):
    translation = written(text, "slurm", token="")
    assert line in translation.documents[0].text.splitlines()
    assert fate_of(translation, command).kind == "approximate"


def test_a_pool_starts_images_itself_and_its_own_file_keeps_java():
    managed = written("universe = docker\ndocker_image = debian\nexecutable = run.sh\n", "condor")
    assert "docker_image = debian" in managed.documents[0].text
    assert not any("gridgate-container" in document.text for document in managed.documents)
    assert "universe = java" in written(JAVA, "condor", token="").documents[0].text
    plain = written(DISPLAY, "condor", token="")
    assert "virtual_display" not in plain.documents[0].text
    assert fate_of(plain, "virtual_display").kind == "dropped"


def test_singularity_image_is_never_passed_over_in_silence():
    named = universes.plain(job_of('executable = x\n+SingularityImage = "/cvmfs/os"\n'), "slurm")
    assert "/cvmfs/os" in named.arguments
    computed = written('executable = x\n+SingularityImage = strcat("/cvmfs/", "os")\n', "local")
    assert fate_of(computed, "+singularityimage").kind == "dropped"


def test_an_absolute_executable_is_the_images_own():
    assert not job_of("container_image = docker://os\nexecutable = /bin/cat\n").transfer_executable
    assert job_of(
        "container_image = docker://os\nexecutable = /bin/cat\ntransfer_executable = true\n"
    ).transfer_executable


def test_a_users_text_is_never_part_of_a_script():
    awkward = "x;`id`"
    text = f"executable = {awkward}\narguments = {awkward}\ndocker_image = {awkward}\nvirtual_display = true\n"
    job = universes.plain(job_of(text + f"container_target_dir = /{awkward}\n"), "slurm")
    usual = universes.plain(job_of("executable = a\ndocker_image = b\nvirtual_display = true\n"), "slurm")
    scripts = [[word for word in each.arguments if "refuse()" in word] for each in (job, usual)]
    assert scripts[0] == scripts[1]
    assert len(scripts[0]) == 2
    assert shlex.join(job.arguments[-2:]) == shlex.join([f"./{awkward}", awkward])


@pytest.mark.parametrize(
    ("text", "number", "words"),
    [
        (JAVA, errno.ENOENT, "no JVM"),
        (IMAGE, errno.ENOPKG, "apptainer or singularity"),
        (IMAGE, errno.ENOMEDIUM, "can't start the image os.sif"),
        (DISPLAY, errno.ENODEV, "Xvfb"),
        (DISPLAY, errno.ENOENT, "run.sh"),
    ],
)
def test_a_start_that_failed_is_explained(text, number, words):
    assert words in universes.why_not_started(universes.plain(job_of(text), "slurm"), number).text
    assert not universes.why_not_started(job_of("executable = x\n"), number)
