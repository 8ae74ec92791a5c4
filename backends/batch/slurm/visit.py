"""A running job's files, read from the shared folder, and a command beside it on its node, through `srun`."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from backends.base import Attempt, Excerpt, PermanentError, Site, TransientError
from backends.batch.slurm.access import Resource
from backends.batch.slurm.commands import path_to
from backends.batch.slurm.scheduler import Task
from backends.transport.shell import Shell
from backends.transport.ssh import SshShell
from translators import runner
from translators.batch.slurm.managed import shell_path

_NO_FILE = 66
_OURS_ALONE = re.compile(r"(SLURM|SRUN|SQUEUE)_")  # they would steer srun

# A job counts as running before its script has made the marker. Slurm reuses numbers, so the job must still have
# the tag that the marker names.
_AT_LOGIN_NODE = r"""
cd {folder} || exit
tries=0
until [ -s marks/{token} ] || [ $((tries += 1)) -gt 120 ]; do sleep 1; done
read -r owner number <marks/{token} && row=$(squeue{cluster} -h -t R -j "$number" -o '%B %j' </dev/null)
case $row in
*."${{owner#*/}}") row=$(printf '%s\n' "$row" | tail -n 1) ;;
*) echo 'ERROR: Slurm is not running the job any more' >&2; exit 1 ;;
esac
exec srun{cluster} --jobid="$number" --nodelist="${{row%% *}}" --overlap -N1 -n1 --mpi=none --quiet {pty} \
    --chdir="$PWD/jobs/{token}" {command}
"""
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


class SlurmVisit:
    def __init__(self, site: Site, login: Mapping[str, str], files: Shell, folder: str, attempt: Attempt) -> None:
        self._site = site
        self._login = login
        self._files = files
        self._folder = folder
        self._attempt = attempt

    def read(self, name: str, start: int | None, most: int) -> Excerpt | None:
        token, job, _ = self._attempt
        in_place = job.shared_filesystem and not name.startswith(f"{runner.FOLDER}/")
        reply = self._files.run(f"""
            file={shell_path(job.path(name) if in_place else f"{self._folder}/jobs/{token}/{name}")}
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
        if Resource.parse(self._site.resource).url:
            raise PermanentError(
                "slurmrestd gives no shell in a job. `gridgate tail` shows its files as it runs, and a site "
                "reached as `batch slurm HOST` gives a shell"
            )
        script = self._script(command, terminal)
        if isinstance(self._files, SshShell):
            return self._files.attend(script, terminal)
        environ = {name: value for name, value in os.environ.items() if not _OURS_ALONE.match(name)}
        environ |= {name.upper(): value for name, value in self._login.items() if name.startswith("slurm_conf")}
        return subprocess.call(["/bin/sh", "-c", script], env=environ)

    def _script(self, command: Sequence[str], terminal: bool) -> str:
        programs = self._site.settings.get("slurm_bin") or self._login.get("slurm_bin", "")
        task = Task.parse(self._attempt.remote_id)
        return path_to("srun", programs) + _AT_LOGIN_NODE.format(
            folder=shell_path(self._folder),
            token=self._attempt.token,
            cluster=f" -M {task.cluster}" if task and task.cluster else "",
            pty="--pty" if terminal else "--unbuffered",
            command=shlex.join(("/bin/sh", "-c", _AT_NODE, "gridgate", _AS_PAYLOAD, *command)),
        )
