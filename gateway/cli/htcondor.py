"""`gridgate htcondor`: the command that comes in HTCondor's wheel, with gridgate as its schedd."""

import sys

from backends.interpreter import python_command
from gateway.bindings.client import install
from gateway.cli.flags import Arguments, Verb


def _htcondor(arguments: Arguments) -> int:
    install("htcondor2", python_command(), "")
    from htcondor_cli.cli import main

    sys.argv = ["htcondor", *arguments.words]
    return int(main() or 0)


HTCONDOR = Verb("htcondor NOUN VERB ...", "gridgate htcondor job status 12.0", _htcondor, words_before_command=0)
