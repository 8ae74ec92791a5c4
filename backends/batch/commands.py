"""The part of a dialect that is the same for every system driven by commands on a login node."""

import getpass
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from typing import ClassVar

from backends.base import CheckStep, Site, SiteError, SiteKind, TransientError, UnsureError
from backends.batch.access import Access, LoginNode, local_file, workdir_of
from backends.batch.dialect import BatchDialect
from backends.transport.shell import CutShortError, Reply
from translators.batch.script import shell_path
from translators.errors import InputError
from translators.translation import Translation

NOT_FOUND = 127  # a shell's exit status for a missing program

_LOGIN_PATH = r"""$(bash -lc 'printf "\n%s\n" "$PATH"' </dev/null 2>/dev/null | tail -n 1)"""


class CommandDialect(BatchDialect):
    kind: ClassVar[SiteKind]
    submit_program: ClassVar[str]
    bin_setting: ClassVar[str]  # the site setting that names the folder of the system's programs
    config_variables: ClassVar[tuple[str, ...]] = ()  # the submitter's variables by which they find their server
    prelude: ClassVar[str] = ""  # shell lines to run before each command

    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        variables = {name: login[name.lower()] for name in self.config_variables if name.lower() in login}
        self.access = Access(site, self._login_node(site), gateway_id, login.get("ssh_auth_sock", ""), variables)
        self._programs: str = site.settings.get(self.bin_setting) or login.get(self.bin_setting, "")
        self._cure = f"Set the site's `{self.bin_setting}` to the folder that holds {self.submit_program}."

    @classmethod
    def find_login(cls, site: Site, environ: Mapping[str, str]) -> dict[str, str]:
        node = cls._login_node(site)
        workdir_of(site, node)
        local_file(site, "ssh_config")
        if node.host:
            return {"ssh_auth_sock": environ["SSH_AUTH_SOCK"]} if environ.get("SSH_AUTH_SOCK") else {}
        login = {name.lower(): environ[name] for name in cls.config_variables if environ.get(name)}
        if site.settings.get(cls.bin_setting):
            return login
        if not (program := shutil.which(cls.submit_program, path=environ.get("PATH", os.defpath))):
            raise InputError(
                f"{cls.submit_program} is not on the PATH. Load {cls.system}'s module, set the site's "
                f"`{cls.bin_setting}`, or name a login node as in `{cls.kind.spellings[0]} HOST`."
            )
        return login | {cls.bin_setting: os.path.dirname(os.path.abspath(program))}

    def identity(self) -> str:
        return self.access.node.host or getpass.getuser()

    def check_access(self) -> Iterator[CheckStep]:
        yield from self.access.shell.check()
        program = self.submit_program
        reply = self.run(f"command -v {program} || exit {NOT_FOUND}")
        if reply.status:
            yield CheckStep(program, False, f"{program} is not on the PATH", self._cure)
        else:
            yield CheckStep(program, True, reply.out.strip())

    def run(self, command: str) -> Reply:
        """Run shell text on the login node, with the system's programs on the PATH."""
        return self.access.shell.run(self.prelude + self.path_to(self.submit_program) + command)

    def output_of(self, command: str) -> str:
        """What a command prints. Raises TransientError if it fails."""
        reply = self.run(command)
        if reply.status:
            raise self.failure(command.partition(" ")[0], reply)
        return reply.out

    def pipe_script(self, translation: Translation, command: str) -> Reply:
        """Run a command in the gateway's folder, with the job's script as its stdin."""
        # As a word of the command, a script arrives whole or not at all.
        script = shlex.quote(translation.documents[0].text)
        return self.run(f"printf %s {script} | (cd {shell_path(self.access.folder)} && {command})")

    def submit_script(self, translation: Translation, command: str) -> Reply:
        """As `pipe_script`, for the command that queues the job. Raises UnsureError if its reply is lost."""
        try:
            return self.pipe_script(translation, command)
        except CutShortError as error:
            raise UnsureError(f"a submission to {self.system} ended without an answer: {error}") from None

    def failure(self, program: str, reply: Reply) -> SiteError:
        if reply.status == NOT_FOUND:
            return TransientError(f"{program} is not on the PATH. {self._cure}")
        return TransientError(f"{program} failed: {reply.complaint}")

    def path_to(self, program: str) -> str:
        """Shell lines that put one of the system's programs on the PATH. A bare SSH command lacks a login's PATH."""
        first = f"PATH={shell_path(self._programs)}:$PATH\n" if self._programs else ""
        return f"{first}command -v {program} >/dev/null || PATH=$PATH:{_LOGIN_PATH}\n"

    @classmethod
    def _login_node(cls, site: Site) -> LoginNode:
        if (node := LoginNode.parse(cls.kind.address(site.resource))) is None:
            usual = cls.kind.spellings[0]
            raise InputError(
                f"`{site.resource}` is not a {cls.system} resource; write `{usual}` or `{usual} [USER@]HOST[:PORT]`"
            )
        return node
