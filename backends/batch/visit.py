"""A running job's files, read from the shared folder, and a command beside it on its node."""

import os
from collections.abc import Callable, Sequence

from backends.base import Attempt, Excerpt, TransientError
from backends.batch.dialect import BatchDialect
from backends.batch.tasks import Task
from backends.transport.shell import Shell
from translators import runner
from translators.batch.script import shell_path

_NO_FILE = 66

# The payload is the oldest process that has this sandbox in its environment. Its variables pass through no command
# line: the inner shell reads them as quoted exports.
_AT_NODE = r"""
find_payload() {
    for file in $(grep -lszx "_CONDOR_SCRATCH_DIR=.*/${PWD##*/}" /proc/[0-9]*/environ); do
        pid=${file%/*}
        began=$(sed 's/.*) //' "$pid/stat" | cut -d ' ' -f 20)
        [ -z "$began" ] || echo "$began ${pid##*/}"
    done 2>/dev/null | sort -k1,1n -k2,2n | sed -n '1s/.* //p'
}
tries=0
until pid=$(find_payload) && [ -n "$pid" ]; do
    [ $((tries += 1)) -le 120 ] || { echo "ERROR: none of the job's processes is left on $(uname -n)" >&2; exit 1; }
    sleep 1
done
inner=$1
shift
exec env -i /bin/sh -c "$inner" gridgate "$pid" "$@"
"""
_AS_PAYLOAD = r"""
gg_exports=$(LC_ALL=C sed -z "s/'/'\\\\''/g; s/^/command export '/; s/\$/' 2>\/dev\/null;/" "/proc/$1/environ" |
    tr -d '\000')
[ -n "$gg_exports" ] || { echo "ERROR: the job's process has just ended" >&2; exit 1; }
shift
eval "$gg_exports"
cd -- "${_CONDOR_JOB_IWD:-.}" || exit
unset OLDPWD
exec "$@"
"""


class BatchVisit:
    def __init__(self, dialect: BatchDialect, files: Shell, folder: Callable[[], str], attempt: Attempt) -> None:
        """`folder` gives the gateway's folder that holds the attempt."""
        self._dialect = dialect
        self._files = files
        self._folder = folder
        self._attempt = attempt

    def read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        token, job, _ = self._attempt
        in_place = job.shared_filesystem and not name.startswith(f"{runner.FOLDER}/")
        reply = self._files.run(f"""
            file={shell_path(job.path(name) if in_place else f"{self._folder()}/jobs/{token}/{name}")}
            [ -f "$file" ] || exit {_NO_FILE}
            size=$(wc -c <"$file") || exit
            start=$(({f"size - {most}" if start is None else start}))
            start=$((start < 0 ? 0 : start > size ? size : start))
            echo $start
            tail -c +$((start + 1)) "$file" | head -c {most}
        """)
        if reply.status == _NO_FILE:
            return None
        if reply.status:
            raise TransientError(f"can't read {name} at the site: {reply.complaint}")
        position, _, data = os.fsencode(reply.out).partition(b"\n")
        return Excerpt(data, int(position) + len(data))

    def enter(self, command: Sequence[str], terminal: bool) -> int:
        token, _, remote_id = self._attempt
        as_payload = ("/bin/sh", "-c", _AT_NODE, "gridgate", _AS_PAYLOAD, *command)
        return self._dialect.enter(self._folder(), token, Task.parse(remote_id, token), as_payload, terminal)
