import pytest

from translators import formats
from translators.classad.jobad import job_from_ad
from translators.classad.known import COMMANDS
from translators.fates.unclaimed import default_claim
from translators.job import Job
from translators.ledger import Ledger
from translators.reading import ReadContext
from translators.translation import Order

TOKEN = "0" * 24
CLAIMED_BY_EVERY_WRITER = {
    *("executable", "transfer_executable", "arguments", "environment", "input", "output", "error"),
    *("when_to_transfer_output", "transfer_input_files", "transfer_output_files", "transfer_output_remaps"),
    *("output_destination", "preserve_relative_paths"),
}


def fate(line, target="slurm", token=TOKEN):
    (description,) = formats.read(f"{line}\nexecutable = x\nqueue\n", ReadContext(file="j.sub", cwd="/w"))
    return Ledger(Order(job_from_ad(*description), token=token), target).fates()[0]


def test_every_command_has_a_reason_of_its_own():
    order = Order(Job(executable="x", iwd="/"), token=TOKEN)
    vague = default_claim("unheard_of", order, "slurm")
    live = {name for name, known in COMMANDS.items() if known.kind != "retired"}
    assert {name for name in live if default_claim(name, order, "slurm") == vague} == CLAIMED_BY_EVERY_WRITER


@pytest.mark.parametrize(
    "line",
    [
        "log = false",
        "hold = true",
        "priority = 3",
        "max_retries = 2",
        "on_exit_remove = false",
        "success_exit_code = 0",
    ],
)
def test_what_the_gateway_does_is_lost_without_it(line):
    assert fate(line).kind == "emulated"
    assert fate(line, token="").kind == "dropped"
    assert "gridgate submit" in fate(line, token="").reason


@pytest.mark.parametrize("token", ["", TOKEN])
@pytest.mark.parametrize(
    "line",
    [
        "notification = Never",
        "stream_output = False",
        "request_gpus = 0",
        "hold = false",
        "rank = 0",
        "on_exit_remove = True",
        "nice_user = no",
        "universe = vanilla",
    ],
)
def test_asking_for_nothing_is_no_loss(line, token):
    assert fate(line, token=token).kind == "exact"


@pytest.mark.parametrize(
    "line",
    ["notification = error", "stream_output = true", "core_size = 0", "transfer_output = false", "request_x = 1"],
)
def test_asking_for_something_is(line):
    assert fate(line).kind == "dropped"


def test_an_attribute_is_a_loss_only_at_a_site():
    assert (fate("+Mine = 0", "local").kind, fate("+Mine = 0", "xrsl").kind) == ("emulated", "dropped")


def test_a_proxy_counts_only_where_it_logs_in():
    assert (fate("x509userproxy = p", "xrsl").kind, fate("x509userproxy = p", "slurm").kind) == ("emulated", "dropped")
