import json
import re

import pytest

from translators import runner
from translators.batch.script import JobArray
from translators.batch.slurm.facts import SlurmFacts
from translators.batch.slurm.managed import write
from translators.job import MIB, Command, FateKind, Job
from translators.translation import Order


def order(number=0, command="executable", **fields):
    commands = (Command(command, "", "job.sub", 1, (command,)),)
    return Order(Job(executable="a", iwd="/in", commands=commands, **fields), token=f"0badc0de{number:016x}")


def test_like_jobs_share_a_script_whatever_their_clusters():
    orders = [order(0), order(1, cpus=2), order(2, arguments=("x",), cluster=3), order(3, cluster=2), order(4)]
    translations = write(orders, SlurmFacts(), max_array_size=3)
    scripts = [translation.documents[0].text for translation in translations]
    members = [[int(token[8:], 16) for token in translation.group.tokens] for translation in translations]
    assert members == [[0, 2, 3], [1], [0, 2, 3], [0, 2, 3], [4]]
    assert all(f"\nset -- {' '.join(each.group.tokens)}\n" in each.documents[0].text for each in translations)
    assert "#SBATCH --array=0-2\n" in scripts[0] and "--array" not in scripts[1]
    assert f"#SBATCH --job-name=gridgate.{orders[1].token}\n" in scripts[1]
    assert all("#SBATCH --no-requeue\n" in script for script in scripts)


def test_another_grouping_has_another_tag_of_the_same_gateway():
    a, b, c = (order(n).token for n in range(3))
    tags = {JobArray(tokens).tag for tokens in ((a,), (a, b), (b, a), (a, c), (a, b, c))}
    assert len(tags) == 5 and {(tag[:8], len(tag)) for tag in tags} == {("0badc0de", 24)}


@pytest.mark.parametrize(
    ("name", "cleaned"), [("fit(a,b) $HOME #1", False), ("a|b\nset -- x", True), ("n" * 999, True)]
)
def test_any_cleaning_of_a_name_shows_in_the_audit(name, cleaned):
    (translation,) = write([order(command="batch_name", name=name)], SlurmFacts())
    assert re.findall("^set -- (.*)", translation.documents[0].text, re.MULTILINE) == [order().token]
    assert ("is cut" in translation.fates[0].reason) is cleaned


def test_rest_gets_the_options_as_fields():
    needs = {"memory": 512 * MIB, "wall_time": 7200, "gpus": 2, "extra_sbatch": "-x 'n[1,3],m' --mail-type=END"}
    (translation,) = write([order(**needs)], SlurmFacts(queue="main"), workdir="/w%j", rest=True)
    script, description, *others = translation.documents
    assert [document.name for document in others] == [runner.SCRIPT, runner.SPEC]
    expected = {
        "script": script.text,
        "partition": "main",
        "memory_per_node": 512,
        "time_limit": 120,
        "tres_per_node": "gres/gpu:2",
        "excluded_nodes": ["n[1,3]", "m"],
        "mail_type": ["END"],
        "requeue": False,
        "current_working_directory": "/w%j/0badc0de",
        "standard_output": f"/w%%j/0badc0de/logs/{order().token}",
    }
    job = json.loads(description.text)["job"]
    assert {field: job[field] for field in expected} == expected


@pytest.mark.parametrize("option", ["--spread-job", "--begin=noon", "--mail-type=SOMETIMES", "--time=soon"])
def test_what_rest_cannot_say_is_reported_as_dropped(option):
    orders = [order(command="batch_extra_submit_args", extra_sbatch=option)]
    (by_rest,), (by_sbatch,) = (write(orders, SlurmFacts(), rest=rest) for rest in (True, False))
    assert by_rest.fates[0].kind is FateKind.DROPPED and option.partition("=")[0] in by_rest.fates[0].reason
    assert option not in by_rest.documents[0].text and option in by_sbatch.documents[0].text
