#!/bin/sh
# Runs a parallel job from its batch script, as `nodes.sh NODES LINGER GRACE` in its sandbox.
#
# Node 0 runs in the batch script itself, so that its own srun or mpirun has the whole allocation. The others run in one
# overlapping step, each in a copy of the sandbox. They say `ready` or `failed` on srun's stdout, start at a line on
# its stdin, and get LINGER seconds to end once that closes. A LINGER of `all` waits for them.
set +efu
gg_nodes=$1 gg_linger=$2 gg_grace=$3
gg_own=$PWD/.gridgate
gg_runner=''

# Signals pass to the runner, and never end this script before it.
start_runner() {
    _CONDOR_PROCNO=$1 _CONDOR_REMOTE_SPOOL_DIR=$gg_own/nodes/spool /bin/sh .gridgate/runner.sh 3<&- 4<&- &
    gg_runner=$!
    for gg_signal in TERM INT HUP QUIT XCPU USR1 USR2; do
        trap "kill -s $gg_signal $gg_runner 2>/dev/null" $gg_signal
    done
}

await() {
    while
        wait "$1"
        gg_status=$?
        kill -0 "$1"
    do :; done 2>/dev/null
}

copy_sandbox() {
    for gg_file in * .[!.]* ..?* .gridgate/runner.sh .gridgate/job.sh .gridgate/stdin .gridgate/libexec ".gridgate/node-$1"; do
        [ "$gg_file" != .gridgate ] && [ -e "$gg_file" ] || continue
        cp -Rp -- "$gg_file" ".gridgate/nodes/$1/$gg_file" || return
    done
}

has_failed() {
    grep -qE '^(errno|problem)=' .gridgate/record || ! grep -qx end .gridgate/record
}

# Slurm may not know of a process that has lost its parent, but its environment marks it.
kill_payload() {
    for gg_file in $(grep -lsxzF "_CONDOR_SCRATCH_DIR=$PWD" /proc/[0-9]*/environ); do
        gg_file=${gg_file#/proc/}
        kill -s KILL "${gg_file%/*}"
    done 2>/dev/null
}

# A second at a time, so that no sleep outlives the node by long.
pause() {
    gg_left=$1
    while [ $((gg_left -= 1)) -ge 0 ]; do sleep 1; done
}

# The runner is killed last, since it still has the outputs to list.
stop_runner() {
    kill "$gg_runner" && pause "$gg_grace" || return
    kill_payload
    pause 30
    kill -s KILL "$gg_runner"
}

other_node() {
    if ! copy_sandbox "$1" || ! cd ".gridgate/nodes/$1"; then
        printf 'problem=inputs\nend\n' >"$gg_own/nodes/$1/.gridgate/record"
        echo failed
        return
    fi
    echo ready
    read -r gg_line || return
    exec 3<&0
    start_runner "$1" >&2
    { read -r gg_line <&3; pause "$gg_linger"; stop_runner; } >/dev/null 2>&1 &
    gg_timer=$!
    await "$gg_runner"
    kill "$gg_timer" 2>/dev/null
    kill_payload
    if has_failed; then echo failed; fi
}

# These files are made and listed first, so that they come home even if this script is killed.
make_folders() {
    mkdir -p .gridgate/nodes/spool && mkfifo .gridgate/nodes/go .gridgate/nodes/news || return
    for gg_node in $gg_others; do
        mkdir -p ".gridgate/nodes/$gg_node/.gridgate" || return
        for gg_file in record stdout stderr; do
            gg_file=.gridgate/nodes/$gg_node/.gridgate/$gg_file
            true >"$gg_file" && printf '%s\0' "$gg_file" >>.gridgate/others || return
        done
    done
    cp .gridgate/others .gridgate/outputs
}

start_others() {
    SLURM_OVERLAP=1 srun --nodes=$((gg_nodes - 1)) --ntasks=$((gg_nodes - 1)) --ntasks-per-node=1 \
        --exclude="$SLURMD_NODENAME" --mpi=none --cpu-bind=none --kill-on-bad-exit=0 --wait=0 --export=ALL --quiet \
        /bin/sh .gridgate/nodes.sh "$gg_nodes" "$gg_linger" "$gg_grace" other \
        <.gridgate/nodes/go >.gridgate/nodes/news 2>.gridgate/nodes/log &
    gg_srun=$!
    exec 3>.gridgate/nodes/go 4<.gridgate/nodes/news
    for gg_node in $gg_others; do
        read -r gg_line <&4 && [ "$gg_line" = ready ] || return
    done
    echo go >&3
}

list_outputs() {
    for gg_node in $gg_others; do
        gg_folder=.gridgate/nodes/$gg_node
        [ -f "$gg_folder/.gridgate/outputs" ] || continue
        grep -azvxE '\.gridgate/(record|stdout|stderr)' "$gg_folder/.gridgate/outputs" | sed -z "s|^|$gg_folder/|"
    done >>.gridgate/outputs
}

first_node() {
    gg_others=$(seq $((gg_nodes - 1))) gg_srun=''
    if ! make_folders || ! start_others; then
        exec 3>&-
        [ -z "$gg_srun" ] || await "$gg_srun"
        printf 'problem=nodes\ndetail=%s\nend\n' "$(head -n 1 .gridgate/nodes/log)" >.gridgate/record
        exit 1
    fi
    start_runner 0
    # Node 0 may be waiting for a node that could not run.
    { read -r gg_line <&4 && stop_runner; } 3>&- >/dev/null 2>&1 &
    gg_timer=$!
    await "$gg_runner"
    gg_result=$gg_status
    kill "$gg_timer" 2>/dev/null
    kill_payload
    true >"$gg_own/nodes/spool/.ended-0" # for orted_launcher.sh
    if [ "$gg_linger" != all ] || has_failed || grep -q '^interrupted=' .gridgate/record; then exec 3>&-; fi
    await "$gg_srun"
    list_outputs
    exit "$gg_result"
}

if [ "$4" = other ]; then
    [ "$gg_linger" != all ] || gg_linger=0
    other_node $((SLURM_PROCID + 1))
    exit 0
fi
first_node
