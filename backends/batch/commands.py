"""The part of a dialect that is the same for every system driven by commands on a login node."""

import getpass
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from typing import ClassVar

from backends.base import CheckStep, Site, SiteError, SiteKind, TransientError, UnsureError
from backends.batch.access import Access, LoginNode, local_file, workdir_of
from backends.batch.dialect import BatchDialect
from backends.batch.profile import NOT_FOUND, LoginProfile
from backends.transport.shell import CutShortError, Reply
from translators.batch.script import shell_path
from translators.errors import InputError
from translators.translation import Translation


class CommandDialect(BatchDialect):
    kind: ClassVar[SiteKind]
    submit_program: ClassVar[str]
    bin_setting: ClassVar[str]  # the site setting that names the folder of the system's programs
    config_variables: ClassVar[tuple[str, ...]] = ()  # by which they find their server; in lower case, site settings
    unconfigured: ClassVar[str] = ""  # a pattern for what they say when they lack those
    prelude: ClassVar[str] = ""  # shell lines to run before each command

    def __init__(self, site: Site, login: Mapping[str, str], gateway_id: str) -> None:
        known = {**login, **site.settings}
        variables = {name: known[name.lower()] for name in self.config_variables if known.get(name.lower())}
        self.access = Access(site, self._login_node(site), gateway_id, login.get("ssh_auth_sock", ""), variables)
        self._exports = "".join(
            f"export {name}={shell_path(value) if value.startswith('~/') else shlex.quote(value)}\n"
            for name, value in variables.items()
        )
        unknown = [name for name in self.config_variables if name not in variables]
        self._profile = LoginProfile(self.access.shell, unknown, self.unconfigured, at_once=bool(self.access.node.host))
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
        for _ in range(3):  # it may need the profile, and then its libraries too
            setup = self.setup_for(self.submit_program)
            reply = self.access.shell.run(self.prelude + setup + command)
            if not self._profile.was_missed(reply) or self.setup_for(self.submit_program) == setup:
                break
        return reply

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
        if reply.status == NOT_FOUND and "shared libraries" not in reply.err:
            return TransientError(f"{program} is not on the PATH. {self._cure}")
        if self.unconfigured and re.search(self.unconfigured, reply.err):
            cure = f"Name its config file in the site's `{self.config_variables[0].lower()}`"
            return TransientError(f"{program} does not find {self.system}: {reply.complaint}. {cure}.")
        return TransientError(f"{program} failed: {reply.complaint}")

    def setup_for(self, program: str) -> str:
        """Shell lines after which one of the system's programs works as it does in a login."""
        first = f"PATH={shell_path(self._programs)}:$PATH\n" if self._programs else ""
        return first + self._profile.lines(program) + self._exports

    @classmethod
    def _login_node(cls, site: Site) -> LoginNode:
        if (node := LoginNode.parse(cls.kind.address(site.resource))) is None:
            usual = cls.kind.spellings[0]
            raise InputError(
                f"`{site.resource}` is not a {cls.system} resource; write `{usual}` or `{usual} [USER@]HOST[:PORT]`"
            )
        return node
