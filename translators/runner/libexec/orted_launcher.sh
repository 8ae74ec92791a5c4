#!/bin/sh
# Every node starts this. It waits for the command that get_orted_cmd.sh leaves, and runs Open MPI's daemon by it.
# It gives up once no command can come, since openmpiscript would otherwise wait for ever after mpirun has failed.
spool=$_CONDOR_REMOTE_SPOOL_DIR
file=$spool/orted_cmd.$_CONDOR_PROCNO
if [ -z "$_CONDOR_PROCNO" ] || [ ! -d "$spool" ]; then
    echo "orted_launcher.sh: this is not a node of a parallel job; set universe = parallel" >&2
    exit 255
fi

# The script that started us is asleep, and has no other child that could be mpirun.
is_left_alone() {
    [ "$(grep -lsx "PPid:.$PPID" /proc/[0-9]*/status | wc -l)" -le 1 ] && grep -qs '^State:.S' "/proc/$PPID/status" &&
        ! grep -qsE 'run$|exec$|prte' "/proc/$PPID/comm"
}

rounds_alone=0
# Listing the folder makes NFS look again.
until ls "$spool" >/dev/null && [ -s "$file" ]; do
    [ -d "$spool" ] && [ ! -e "$spool/.ended-0" ] || exit 0
    if [ "$_CONDOR_PROCNO" = 0 ] && is_left_alone; then rounds_alone=$((rounds_alone + 1)); else rounds_alone=0; fi
    [ $rounds_alone -lt 10 ] || exit 0
    sleep 0.3
done

# A daemon that left us would be killed with the node's other strays, as soon as the script ends.
command=$(sed 's/ --daemonize//' "$file") && rm -f "$file" || exit 255
export HOME="${HOME:-$PWD}"
# Two nodes on one host would give their shared memory the same names.
if shared=$(mktemp -d /dev/shm/gridgate.XXXXXX 2>/dev/null); then
    trap 'rm -rf "$shared"' EXIT
    export OMPI_MCA_btl_sm_backing_directory="$shared" OMPI_MCA_btl_vader_backing_directory="$shared"
fi
/bin/sh -c "$command" &
daemon=$!
trap 'kill $daemon' TERM
wait $daemon
