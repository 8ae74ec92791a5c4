"""What `batch_extra_submit_args` says, before it is known which batch system will read it."""

from contextlib import suppress

from translators.batch.pbs.syntax import SYNTAX as PBS
from translators.batch.qsub.asking import COMMANDS
from translators.batch.sge.syntax import SYNTAX as SGE
from translators.batch.slurm import options
from translators.errors import InputError


def commands_in(extra: str) -> set[str]:
    """The submit commands that these options stand for."""
    commands = options.commands_in(extra)
    for syntax in (SGE, PBS):
        with suppress(InputError):
            commands |= {COMMANDS[field] for field in syntax.requests(syntax.read(extra))}
    return commands
