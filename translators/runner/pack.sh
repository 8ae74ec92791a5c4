#!/bin/sh
# Runs the members of a pack, a few at a time, each through runner.sh in jobs/TOKEN.
# Arguments: how many run at once, the CPUs of each, and the seconds after which none is started.
# `members` has a line for each: token, bytes of memory, seconds, seconds of grace, and its folders of inputs.
# `stop` names those that the gateway no longer wants. Our stdout is the journal; backends/packs/journal.py reads it.
# Our variables start with gg_, since assigning to one that the site has exported would change it for the jobs.
set +efu
gg_lanes=$1 gg_deadline=$3 gg_top=$PWD
gg_running='' gg_count=0 gg_starts=0 gg_closed='' gg_cut='' gg_stopped='' gg_litter='' gg_slots_end=''
unset _CONDOR_MACHINE_AD _CONDOR_JOB_AD
[ -z "${SLURM_CPUS_PER_TASK-}" ] || SLURM_CPUS_PER_TASK=$2
gg_setsid=$(command -v setsid)

read_clock() {
    read -r gg_now gg_line </proc/uptime || gg_now=$(date +%s)
    gg_now=${gg_now%.*}
} 2>/dev/null

# In a session of its own, a member can be stopped whole, and its `kill 0` reaches nobody else.
signal() { kill -s "$1" -- "-$2" || kill -s "$1" "$2"; } 2>/dev/null

# In the background: the token, then the folders. It outlives a signal to the whole pack, to hand in what there is.
run_member() {
    trap : TERM HUP XCPU USR1 USR2
    gg_token=$1
    shift
    if [ $# -gt 0 ] && ! cp -Rpf "$@" "jobs/$gg_token/"; then
        printf 'problem=inputs\nend\n' >"jobs/$gg_token/.gridgate/record"
    elif cd "jobs/$gg_token"; then
        $gg_setsid /bin/sh "$gg_top/runner.sh" 3>&- 4<&- &
        gg_pid=$!
        echo "pid $gg_token $gg_pid" >&3
        until wait $gg_pid || ! kill -0 $gg_pid; do :; done 2>/dev/null
        [ -z "$gg_setsid" ] || kill -s KILL -- "-$gg_pid" 2>/dev/null
    fi
    trap '' TERM HUP XCPU USR1 USR2
    hand_in "$gg_top/jobs/$gg_token.tar"
    echo "ended $gg_token" >&3
}

# The files that the runner has listed; or, if it did not get that far, its own.
hand_in() {
    cd "$gg_top/jobs/$gg_token" || return
    gg_last=''
    while read -r gg_line; do gg_last=$gg_line; done <.gridgate/record
    if [ "$gg_last" = end ] && [ -s .gridgate/outputs ]; then
        tar -chb1 --null -T .gridgate/outputs -f "$1"
        [ $? -gt 1 ] || return # 1 only means that a file changed or a link led nowhere
        printf 'problem=outputs\nend\n' >>.gridgate/record
    fi
    tar -cb1 -f "$1" .gridgate/record .gridgate/usage .gridgate/stdout .gridgate/stderr
} 2>/dev/null

is_stopped() { case " $gg_stopped " in *" $1 "*) ;; *) return 1 ;; esac; }

close() {
    [ -n "$gg_closed" ] || echo closed
    gg_closed=yes
}

# The first member always starts, so that every pack makes some progress.
start_more() {
    read -r gg_stopped <stop
    while [ -z "$gg_closed" ] && [ $gg_count -lt "$gg_lanes" ]; do
        read -r gg_token gg_memory gg_seconds gg_grace gg_folders <&4 || { close; break; }
        eval "gg_seen=\$gg_seen_$gg_token"
        [ -z "$gg_seen" ] || continue
        if is_stopped "$gg_token"; then skip "$gg_token"; continue; fi
        if [ $gg_starts -gt 0 ] && [ $((gg_now + gg_seconds)) -gt "${gg_slots_end:-$((gg_now + gg_seconds))}" ]; then
            close
            break
        fi
        eval "gg_seen_$gg_token=yes gg_since_$gg_token=$gg_now gg_limits_$gg_token='$gg_memory $gg_seconds $gg_grace'"
        echo "start $gg_token $((gg_epoch + gg_now))" || exit 126 # before it runs, so that no run goes untold
        run_member "$gg_token" $gg_folders >&2 &
        gg_running="$gg_running $gg_token" gg_count=$((gg_count + 1)) gg_starts=$((gg_starts + 1))
    done
}

skip() {
    eval "gg_seen_$1=yes"
    echo "skip $1"
}

end_member() {
    eval "gg_why=\$gg_why_$1; unset gg_why_$1 gg_pid_$1 gg_since_$1 gg_limits_$1 gg_kill_$1 gg_told_$1"
    gg_why=${gg_why:-$gg_cut} gg_size=0
    [ ! -f "jobs/$1.tar" ] || gg_size=$(($(trap '' TERM; wc -c <"jobs/$1.tar")))
    echo "end $1 $gg_size $gg_why"
    [ $gg_size -eq 0 ] || (trap '' TERM HUP XCPU; exec cat "jobs/$1.tar") || exit 126
    [ "$gg_why" = cut ] || echo "$1" >>finished
    gg_running="${gg_running%% $1*}${gg_running#* $1}" gg_count=$((gg_count - 1))
    gg_litter="$gg_litter jobs/$1 jobs/$1.tar"
}

# The token, why it is to stop, and its seconds of grace. A repeat only sees to the end of those.
stop_member() {
    eval "gg_pid=\$gg_pid_$1 gg_kill=\$gg_kill_$1"
    [ -n "$gg_pid" ] || return 0
    if [ -z "$gg_kill" ]; then
        gg_kill=$((gg_now + $3))
        eval "gg_why_$1=$2 gg_kill_$1=$gg_kill"
        signal TERM "$gg_pid"
        signal CONT "$gg_pid"
    fi
    [ "$gg_now" -lt "$gg_kill" ] || signal KILL "$gg_pid"
}

# The member's own runner measures it.
watch_member() {
    eval "gg_since=\$gg_since_$1 gg_told=\$gg_told_$1; set -- $1 \$gg_limits_$1"
    gg_memory=0 gg_disk=0 gg_user=0 gg_system=0
    while IFS='=' read -r gg_key gg_value; do
        case $gg_value in '' | *[!0-9.]*) continue ;; esac
        case $gg_key in memory | disk | user | system) eval "gg_$gg_key=\$gg_value" ;; esac
    done <"jobs/$1/.gridgate/usage"
    gg_memory=${gg_memory%%.*}
    if [ "${gg_memory:-0}" -gt "${gg_told:-0}" ]; then
        eval "gg_told_$1=$gg_memory"
        echo "use $1 $gg_memory $gg_disk $gg_user $gg_system"
    fi
    if [ "$2" -gt 0 ] && [ "${gg_memory:-0}" -gt "$2" ]; then stop_member "$1" memory 0
    elif [ "$3" -gt 0 ] && [ $((gg_now - gg_since)) -gt "$3" ]; then stop_member "$1" time "$4"
    elif is_stopped "$1"; then stop_member "$1" stopped "$4"
    elif [ -n "$gg_cut" ]; then stop_member "$1" cut "$4"
    fi
} 2>/dev/null

tick() {
    read -r gg_stopped <stop
    for gg_token in $gg_stopped; do
        case $gg_token in *[!0-9a-f]*) continue ;; esac
        eval "gg_seen=\$gg_seen_$gg_token"
        [ -n "$gg_seen$gg_closed" ] || skip "$gg_token"
    done
    [ $((gg_now - gg_began)) -lt "$gg_deadline" ] || close
    for gg_token in $gg_running; do watch_member "$gg_token"; done
    [ -z "$gg_litter" ] || rm -rf $gg_litter >/dev/null 2>&1 &
    gg_litter=''
}

trap 'gg_cut=cut' TERM INT HUP QUIT XCPU
trap : USR1 USR2
gg_fifo=$(mktemp -u "${TMPDIR:-/tmp}/fifo.XXXXXX") && mkfifo -m 600 "$gg_fifo" ||
    { gg_fifo=$(mktemp -u /tmp/gg-XXXXXXXX) && mkfifo -m 600 "$gg_fifo"; } || exit 126
exec 3<>"$gg_fifo" 4<members
rm -f "$gg_fifo"
true >finished
# A pool that has evicted us starts us again with our last outputs.
if [ -f .gridgate/before.tar ] && tar -xf .gridgate/before.tar finished 2>/dev/null; then
    tar -xOf .gridgate/before.tar .gridgate/stdout || exit 126
    while read -r gg_token; do eval "gg_seen_$gg_token=yes"; done <finished
fi
# A pool has no way to write `stop`, so the list is in the pack's ad, as that stood when the pack started.
! grep -qs '^GridgateStopped = ' .job.ad || sed -n 's/^GridgateStopped = "\(.*\)"/\1/p' .job.ad >stop
read_clock
gg_began=$gg_now gg_epoch=$(($(date +%s) - gg_now))
[ -z "${SLURM_JOB_END_TIME-}" ] || gg_slots_end=$((SLURM_JOB_END_TIME - gg_epoch - 10))
echo "pack $(uname -n)"
(
    trap '' TERM HUP XCPU USR1 USR2
    while kill -0 $$; do
        sleep 0.5 || sleep 1
        echo tick >&3
    done
) >/dev/null 2>&1 &
gg_ticker=$!

start_more
while [ $gg_count -gt 0 ]; do
    gg_news=''
    read -r gg_news gg_token gg_value <&3
    read_clock
    [ -z "$gg_cut" ] || close
    case $gg_news in
    pid) eval "gg_pid_$gg_token=$gg_value" ;;
    ended) end_member "$gg_token"; start_more ;;
    *) tick ;;
    esac
done
kill -s KILL $gg_ticker
close
echo done
