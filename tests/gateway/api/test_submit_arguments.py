import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway import Gateway, InputError

HELD = "executable = /bin/true\nhold = true\nqueue 2"


@pytest.fixture
def gate(user):
    return Gateway(user.home)


def test_threads_submit_from_their_own_folders_with_their_own_variables(gate, user):
    names = ["a", "b", "c", "d"]
    for name in names:
        user.script(f"{name}/run.sh", f'echo {name} "$1" "$WORD" "$(cat data)"')
        user.write(f"{name}/data", name)
        user.write(f"{name}/common", "getenv = WORD\ntransfer_input_files = data")
        user.write(
            f"{name}/job.sub", "include : common\nexecutable = run.sh\narguments = $ENV(WORD)\noutput = out\nqueue"
        )
    with ThreadPoolExecutor(len(names)) as threads:
        made = list(
            threads.map(lambda name: gate.submit("job.sub", cwd=user.folder / name, environ={"WORD": name}), names)
        )
    gate.wait(*(each.cluster for each in made), timeout=120)
    assert [user.read(f"{name}/out").split() for name in names] == [[name] * 4 for name in names]


def test_a_dry_run_gives_the_ads_of_the_command_and_of_a_submit(gate, user):
    user.write("job.sub", "executable = /bin/echo\narguments = $(word)\npriority = 1\nqueue 2")
    given = {
        "cwd": user.folder,
        "environ": user.env,
        "macros": {"word": "x"},
        "append": ["priority = 2", "hold = true"],
    }
    dry = gate.dry_run("job.sub", **given)
    assert list(gate.query()) == []
    gate.submit("job.sub", **given)
    user.run("submit", "job.sub", "word=x", "-append", "priority = 2", "-append", "hold = true")
    names = ("Args", "JobPrio", "JobStatus", "Iwd")
    ads = [*(job.ad for job in dry.jobs), *json.loads(user.run("q", "-json").stdout)]
    assert [[ad[name] for name in names] for ad in ads] == [["x", 2, 5, str(user.folder)]] * 6


def test_a_submit_with_a_key_happens_once_however_many_race(gate, user):
    with ThreadPoolExecutor(6) as threads:
        made = list(threads.map(lambda _: gate.submit(text=HELD, key="node 'é'"), range(6)))
    assert {tuple(each.ids) for each in made} == {tuple(job.id for job in gate.query())}
    assert gate.submit(text=HELD, key="other").cluster != made[0].cluster


def test_a_key_holds_when_the_file_is_gone_and_the_cluster_pruned(gate, user):
    file = user.write("job.sub", HELD)
    first = gate.submit(file, key="once")
    file.unlink()
    gate.remove(first.cluster)
    assert gate.prune(older_than=0) == {first.cluster: 2}
    assert gate.submit(file, key="once").ids == first.ids
    assert list(gate.query()) == []


def test_a_refused_submit_leaves_its_key_free(gate):
    with pytest.raises(InputError):
        gate.submit(text="executable = /missing\nqueue", key="once")
    assert gate.submit(text=HELD, key="once").size == 2
