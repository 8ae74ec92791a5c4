#!/bin/sh
# For an MPI start-up script to source on every node. On node 0 it returns once $_CONDOR_SCRATCH_DIR/contact has a line
# for each node: number, host, port, user, folder, 0. On the others, `wait` then lasts until node 0 has ended.
#
# All nodes are on this machine, so no sshd is started. The node's number comes from the environment and not from $1,
# because dash gives a sourced file its caller's arguments.

sshd_cleanup() {
    [ -z "${sshd_pid-}" ] || kill "$sshd_pid" 2>/dev/null || :
    rm -f "$_CONDOR_SCRATCH_DIR/contact"
}

sshd_fail() {
    printf 'sshd.sh: %s\n' "$1" >&2
    sshd_cleanup
    exit 255
}

sshd_announce() {
    sshd_file=$_CONDOR_REMOTE_SPOOL_DIR/.node-$_CONDOR_PROCNO
    printf '%s\n' "$PWD" "$_CONDOR_SCRATCH_DIR" "${CUDA_VISIBLE_DEVICES-}" >"$sshd_file.place" && # for condor_ssh
        printf '%s\n' "$_CONDOR_PROCNO $(uname -n) 0 $(id -un 2>/dev/null || id -u) $PWD 0" >"$sshd_file.part" &&
        mv "$sshd_file.part" "$sshd_file" || sshd_fail "can't write in $_CONDOR_REMOTE_SPOOL_DIR"
}

sshd_gather() {
    sshd_node=0
    true >"$_CONDOR_SCRATCH_DIR/contact"
    while [ "$sshd_node" -lt "$_CONDOR_NPROCS" ]; do
        sshd_file=$_CONDOR_REMOTE_SPOOL_DIR/.node-$sshd_node
        if [ -e "$sshd_file" ]; then
            cat "$sshd_file" >>"$_CONDOR_SCRATCH_DIR/contact"
            sshd_node=$((sshd_node + 1))
        elif [ -e "$_CONDOR_REMOTE_SPOOL_DIR/.ended-$sshd_node" ] && [ ! -e "$sshd_file" ]; then
            sshd_fail "node $sshd_node ended before it was ready; see its stderr"
        else
            sleep 0.1
        fi
    done
}

if [ -z "${_CONDOR_PROCNO-}" ] || [ ! -d "${_CONDOR_REMOTE_SPOOL_DIR-}" ]; then
    echo "sshd.sh: this is not a node of a parallel job; set universe = parallel" >&2
    exit 255
fi
sshd_announce
if [ "$_CONDOR_PROCNO" -eq 0 ]; then
    sshd_gather
else
    until [ -e "$_CONDOR_REMOTE_SPOOL_DIR/.ended-0" ] || [ ! -d "$_CONDOR_REMOTE_SPOOL_DIR" ]; do sleep 0.5; done &
    sshd_pid=$!
fi
