"""The gateway's folder at the site, reached through a shell.

jobs/TOKEN/     a sandbox; `.gridgate/sent` in it names each script that may have been submitted for it
marks/TOKEN     made once: by the batch job that runs the payload, or by us so that none will
logs/ELEMENT    the batch system's own output
inputs/KEY      an input, hard-linked from the sandboxes that use it
incoming/       uploads under way
"""

import os
import re
import secrets
import shlex
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from backends import staging
from backends.base import HoldCode, PermanentError, TransientError
from backends.batch.tasks import JOB_ID, Task
from backends.batch.upload import COMPLETE, Upload
from backends.transport.shell import Reply, Shell, Stream
from translators import runner
from translators.batch.script import shell_path
from translators.runner.record import Record, read_record

MARKER_DAYS = 30

_ELEMENT = r"[0-9a-f]{24}(?:_\d+)?"
_SENT = f"{runner.FOLDER}/sent"
_UNWRITABLE = 73
_RECORD_LINES = 50  # a longer record waits for a poll
_FUNCTIONS = rf"""
export LC_ALL=C
unset TAR_OPTIONS
umask 077
show() {{
    for t; do
        if [ -e marks/$t ]; then line=; read -r line <marks/$t; echo "$t mark $line"; fi
        [ ! -f jobs/$t/{_SENT} ] || while read -r element servers; do
            echo "$t sent $element $servers"
            if [ -n "$logs" ] && [ -s "logs/$element" ]; then tail -n 30 "logs/$element" | sed "s/^/$t log /"; echo; fi
        done <jobs/$t/{_SENT}
    done
}}
close() {{
    set -C
    for t; do [ -e marks/$t ] || echo closed >marks/$t || [ -e marks/$t ] || [ ! -d jobs/$t ] || return; done
}}
erase() {{
    rm -rf "$@" 2>/dev/null && return
    find "$@" -type d ! -perm -700 -exec chmod u+rwx {{}} \; 2>/dev/null
    rm -rf "$@"
}}
logs=
"""
_FETCH = rf"""
cd jobs || exit
lists=
{{
    for t; do
        for f in {runner.RECORD} {runner.USAGE} {runner.STDOUT} {runner.STDERR}; do
            [ ! -f $t/$f ] || printf '%s\0' $t/$f
        done
        [ ! -s $t/{runner.OUTPUT_LIST} ] || lists="$lists $t/{runner.OUTPUT_LIST}"
    done
    [ -z "$lists" ] || grep -azHvxF -e {runner.RECORD} -e {runner.STDOUT} -e {runner.STDERR} $lists |
        sed -z 's|{runner.OUTPUT_LIST}:||'
}} | tar -chf - --null -T -
"""


@dataclass
class Trace:
    """What the folder holds for one token."""

    is_marked: bool = False
    is_closed: bool = False  # we made the marker, so the payload never ran and never will
    owner: Task | None = None  # the job that made the marker
    owner_job_id: str = ""  # as the batch system's own messages give it
    elements: list[str] = field(default_factory=list)
    servers: set[str] = field(default_factory=set)
    log: str = ""


class Workdir:
    def __init__(self, shell: Shell, folder: str) -> None:
        self._shell = shell
        self.folder = folder
        self._word = shell_path(folder)

    def make(self) -> None:
        self._run("true >incoming/probe$$ && rm incoming/probe$$", make=True)

    def stage(self, upload: Upload, elements: Mapping[str, str]) -> dict[str, Trace]:
        """Put the missing sandboxes in place, each whole or not at all, and note in each its token's new element.

        Gives what was known of the tokens before. A sandbox that is there, or once was, is never touched.
        """
        incoming = f"incoming/{next(iter(elements))}.{secrets.token_hex(4)}"
        present = self._pin(upload.keys, incoming) if upload.keys else None

        def send(stream: IO[bytes]) -> None:
            with tarfile.open(fileobj=stream, mode="w|", bufsize=1 << 16, format=tarfile.GNU_FORMAT) as tar:
                upload.write(tar, present)

        notes = "\n".join(f"note {token} '{element}'" for token, element in elements.items())
        script = f"""
            set -- {" ".join(elements)}
            trap 'erase {incoming}' EXIT
            mkdir -p {incoming} && tar -xpf - --no-same-owner -C {incoming} && [ -e {incoming}/{COMPLETE} ] || exit
            [ ! -d {incoming}/inputs ] || find {incoming}/inputs -type f -exec ln -t inputs {{}} + 2>/dev/null
            new=
            for t; do [ -e jobs/$t ] || [ -e marks/$t ] || new="$new {incoming}/$t"; done
            [ -z "$new" ] || mv $new jobs/ || exit
            show "$@"
            note() {{ [ -e marks/$1 ] || echo "$2" >>jobs/$1/{_SENT} || exit; }}
            {notes}
        """
        return _traces(self._run(script, send, make=True).out)

    def retract(self, tokens: Iterable[str]) -> None:
        """Take back `stage`'s notes, for tokens whose script was surely not submitted."""
        paths = " ".join(f"jobs/{token}/{_SENT}" for token in tokens)
        self._run(f"sed -si '$d' {paths} 2>/dev/null || :")

    def renew(self, token: str, name: str, content: bytes) -> None:
        """Replace a private file in a sandbox that has it."""
        path = shlex.quote(f"jobs/{token}/{name}")
        draft = f"jobs/{token}/{runner.FOLDER}-draft"

        def send(stream: IO[bytes]) -> None:
            stream.write(content)

        whole = f'[ "$(wc -c <{draft})" -eq {len(content)} ]'
        self._run(
            f"if [ -f {path} ]; then cat >{draft} && {whole} && mv -f {draft} {path}; else cat >/dev/null; fi", send
        )

    def records(self, tokens: Iterable[str], name: str = runner.RECORD) -> dict[str, Record | None]:
        """The records of those whose runner has started; None for one that is not whole yet."""
        paths = " ".join(f"{token}/{name}" for token in tokens)
        listing = self._run(f"cd jobs && grep -asH -m {_RECORD_LINES} '' {paths} || :").out
        texts: dict[str, str] = defaultdict(str)
        for token, line in re.findall(r"^([0-9a-f]{24})/[^:]*:(.*\n)", listing, re.MULTILINE):
            texts[token] += line
        return {token: read_record(os.fsencode(text)) for token, text in texts.items()}

    def inspect(self, tokens: Iterable[str]) -> dict[str, Trace]:
        """Read what the folder holds for these tokens."""
        return _traces(self._run(f"show {' '.join(tokens)}").out)

    def close(self, tokens: Iterable[str]) -> dict[str, Trace]:
        """Make the markers that are still missing, so that none of these payloads can start any more."""
        return _traces(self._run(f'set -- {" ".join(tokens)}; close "$@" || exit; logs=yes; show "$@"').out)

    def fetch(self, tokens: Iterable[str], folder: Path) -> PermanentError | None:
        """Unpack each token's record, streams and outputs into `folder/TOKEN`. Gives why some can't be read."""
        # A folder that can't be looked at just now is not a folder that is gone.
        script = f"""{_FUNCTIONS}
            case $(ls -d {self._word}/jobs/ 2>&1 >/dev/null) in
            '') ;;
            *'No such file'*) exec tar -cf - -T /dev/null ;;
            *) ls -d {self._word}/jobs/ >&2; exit 2 ;;
            esac
        """
        script += f"cd {self._word} || exit\nset -- {' '.join(tokens)}{_FETCH}"
        reply = self._shell.run(script, receive=lambda stream: staging.unpack(stream, folder))
        if reply.status == 0 or (reply.status == 1 and "File removed before we read it" in reply.err):
            return None  # the latter is a link that leads nowhere
        cause = f"can't read the outputs in {self.folder}: {reply.complaint}"
        if re.search("Permission denied|No such file|Too many levels|File name too long", reply.err):
            return PermanentError(f"{cause}. Have the job leave its outputs readable.", HoldCode.OUTPUT_TRANSFER)
        raise TransientError(cause)

    def remove(self, tokens: Collection[str], elements: Iterable[str]) -> None:
        paths = [*(f"jobs/{token}" for token in tokens), *(f"logs/{element}" for element in elements)]
        self._run(f"""
            set -- {" ".join(paths)}
            for d in incoming/*.*; do
                case ${{d%.*}} in {" | ".join(f"incoming/{token}" for token in tokens) or "-"}) set -- "$@" "$d" ;; esac
            done
            erase "$@" || exit
            find inputs -ignore_readdir_race -type f -links 1 -delete 2>/dev/null || :
        """)

    def leftovers(self) -> tuple[set[str], set[str], set[str]]:
        """The tokens that have files, the elements that have logs, and the tokens whose markers are old."""
        script = "find logs jobs incoming -mindepth 1 -maxdepth 1 -ignore_readdir_race"
        listing = self._run(f"{script} && find marks -type f -mtime +{MARKER_DAYS}").out
        tokens, elements, old = (
            set(re.findall(f"^{folder}/({_ELEMENT})(?:[.]\\w+)?$", listing, re.MULTILINE))
            for folder in ("(?:jobs|incoming)", "logs", "marks")
        )
        return tokens, elements, old

    def unmark(self, tokens: Iterable[str]) -> None:
        self._run(f"printf 'marks/%s\\n' {' '.join(tokens)} | xargs rm -f")

    def _pin(self, keys: Iterable[str], incoming: str) -> set[str] | None:
        """Link those of these inputs that the site has, so that no clean-up takes them. None: it has no hard links."""
        script = f"""
            mkdir -p {incoming}/inputs && true >{incoming}/probe || exit
            ln {incoming}/probe {incoming}/inputs/probe 2>/dev/null || exit 0
            printf 'inputs/%s\\n' {" ".join(keys)} | xargs ln -t {incoming}/inputs 2>/dev/null
            ls {incoming}/inputs && rm {incoming}/inputs/probe
        """
        return set(self._run(script, make=True).out.split()) or None

    def _run(self, script: str, send: Stream | None = None, *, make: bool = False) -> Reply:
        if make:
            enter = f"mkdir -p {self._word} && cd {self._word} && mkdir -p jobs marks logs inputs incoming"
            enter += f" && [ -w incoming ] || exit {_UNWRITABLE}"
        else:
            enter = f"[ -e {self._word} ] || exit 0; cd {self._word} || exit"
        reply = self._shell.run(f"{_FUNCTIONS}{enter}\n{script}", send)
        if reply.status == _UNWRITABLE and not re.search("No space|quota|Stale|Input/output", reply.err):
            cause = f"can't write in {self.folder}: {reply.complaint}"
            raise PermanentError(f"{cause}. Set the site's `workdir` to a folder of yours that the nodes share.")
        if reply.status:
            raise TransientError(f"can't use {self.folder} at the site: {reply.complaint}")
        return reply


def _traces(listing: str) -> dict[str, Trace]:
    traces: dict[str, Trace] = defaultdict(Trace)
    for token, kind, text in re.findall(r"^([0-9a-f]{24}) (mark|sent|log) (.*)$", listing, re.MULTILINE):
        trace = traces[token]
        first, _, second = text.partition(" ")
        if kind == "log":
            trace.log += f"{text}\n"
        elif kind == "mark":
            trace.is_marked, trace.is_closed, trace.owner = True, first == "closed", Task.parse(first, token)
            trace.owner_job_id = second if re.fullmatch(JOB_ID, second) else ""
        elif re.fullmatch(_ELEMENT, first):
            trace.elements.append(first)
            trace.servers.update(re.findall(r"[\w.-]+", second) or [""])
    return traces


def elements_of(traces: Sequence[Trace]) -> set[str]:
    return {
        element for trace in traces for element in (*trace.elements, *([trace.owner.element] if trace.owner else []))
    }
