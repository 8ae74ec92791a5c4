from translators import local
from translators.job import MIB, NODE, Command, FateKind, Input, Job
from translators.translation import Order

COMMANDS = tuple(Command(name, "x", "f", 1, (name,)) for name in ("request_memory", "transfer_input_files", "arc_rte"))


def order(**fields):
    return Order(Job(executable="bin/run", iwd="/w", commands=COMMANDS, **fields), token="0" * 24)


def test_the_document_says_what_runs_and_masks_what_was_inherited():
    fields = {"environment": {"A": "1 2", "B": "secret"}, "inherited": frozenset("B"), "inputs": (Input("d/x", "x"),)}
    [translation] = local.write([order(arguments=("a b",), memory=5 * MIB, stdout="o", outputs=("y",), **fields)])
    assert translation.documents[0].shown.splitlines() == [
        "run       run 'a b'",
        "in        a sandbox",
        "cpus      1",
        "memory    5 MiB",
        "stdout    o",
        "copy in   x",
        "copy out  y",
        "set       'A=1 2'",
        "set       'B=***'",
    ]


def test_jobs_with_the_same_commands_can_have_different_fates():
    copied, in_place = local.write([order(), order(shared_filesystem=True)])
    assert [fate.kind for fate in copied.fates] == [FateKind.EXACT, FateKind.EXACT, FateKind.DROPPED]
    assert [fate.kind for fate in in_place.fates] == [FateKind.EXACT, FateKind.APPROXIMATE, FateKind.DROPPED]


def test_a_parallel_job_is_run_and_its_document_shows_the_nodes():
    [translation] = local.write([order(universe="parallel", nodes=3, stdout=f"o.{NODE}")])
    assert not translation.refusal
    assert {"nodes     3", "stdout    'o.$(Node)'"} <= set(translation.documents[0].text.splitlines())
