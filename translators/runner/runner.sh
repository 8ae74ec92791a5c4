#!/bin/sh
# Runs one gridgate job, as `/bin/sh .gridgate/runner.sh` in its sandbox. What to run is in .gridgate/job.sh.
# Started as .gridgate-runner.sh, it finds its other files beside itself, and leaves its results there.
# Our variables start with gg_, since assigning to one that the site has exported would change it for the job.
set +efu
gg_sandbox=$PWD
gg_own=$PWD/.gridgate
gg_record=$gg_own/record gg_list=$gg_own/outputs gg_tmp=$PWD
gg_child='' gg_pending='' gg_interrupted='' gg_status=126 gg_patience=0
gg_original='' gg_fallback='' gg_shell='' gg_tools='' gg_link='' gg_shared='' gg_sampler='' gg_began=''

note() { printf '%s\n' "$@" >>"$gg_record"; }
list() { printf '%s\0' "$@" >>"$gg_list"; }

# Both waiters take: record, stdin, stdout, stderr, program, arguments. The job's variables come as GRIDGATE_SET_n,
# so they are on no command line, and can't disturb the waiter. A signal is kept back until the child's exec has closed
# a pipe, since before that the child would catch it with the waiter's own handler.
# The gateway puts each file's text in place of its name.
gg_perl='@waiter.pl@'
gg_python='@waiter.py@'
gg_awk='@usage.awk@'
gg_steps='@steps.sh@'
gg_login='@prologue.bash@'

export_for_waiter() {
    gg_count=0
    for gg_variable; do
        gg_count=$((gg_count + 1))
        export "GRIDGATE_SET_$gg_count=$gg_variable"
    done
}

# With no waiter the shell sets the variables. Those that it can't set go through env.
exec_directly() {
    gg_env=$(command -v env)
    gg_count=$#
    for gg_variable; do
        case ${gg_variable%%=*} in
        [0-9]* | *[!A-Za-z0-9_]* | gg_* | _ | BASH* | EUID | GROUPS | IFS | LINENO | OPTIND | PPID | RANDOM | SECONDS | SHELLOPTS | SHLVL | UID)
            set -- "$@" "$gg_variable" ;;
        *) export "$gg_variable" ;;
        esac
    done
    shift "$gg_count"
    exec <"$gg_stdin" >>"$gg_stdout" 2>>"$gg_stderr"
    [ $# -eq 0 ] || with_arguments exec "$gg_env" -- "$@" $gg_shell "$gg_program"
    with_arguments exec $gg_shell "$gg_program"
}

become() {
    exec 5<&- 6<&- 7<&- 8<&- 9<&-
    if [ "$1" = sh ]; then
        note waiter=sh "launched=$(date +%s 2>/dev/null)"
        with_variables exec_directly
    fi
    with_variables export_for_waiter
    case $1 in
    perl) set -- perl -e "$gg_perl" -- ;;
    python3) set -- python3 -I -S -c "$gg_python" ;;
    esac
    with_arguments exec "$@" "$gg_record" "$gg_stdin" "$gg_stdout" "$gg_stderr" $gg_shell "$gg_program"
}

pass_on() {
    case $1 in USR?) ;; *) gg_interrupted=$1 ;; esac
    gg_pending=$1
    [ -z "$gg_child" ] || kill -s "$1" "$gg_child" 2>/dev/null
}

# Also sets gg_began, to the time of the first start.
was_started() {
    while read -r gg_line; do
        case $gg_line in launched=*) gg_began=${gg_began:-${gg_line#*=}} && return ;; esac
    done <"$gg_record"
    return 1
}

# The job may remove, rename or chmod anything in its sandbox. So our files are held open, to be put back afterwards.
hold_files() {
    for gg_file in stdout stderr marker usage; do true >>"$gg_own/$gg_file"; done
    command exec 5<"$gg_record" 6<"$gg_own/stdout" 7<"$gg_own/stderr" 8<"$gg_own/marker" 9<"$gg_own/usage"
}

put_back() {
    gg_held=/proc/$$/fd/$1 gg_file=$gg_own/$2
    [ -f "$gg_held" ] && [ ! -L "$gg_file" ] || return 0
    [ -r "$gg_held" ] && [ -w "$gg_held" ] || chmod u+rw "$gg_held"
    [ "$gg_file" -ef "$gg_held" ] || { rm -rf -- "$gg_file" && cp -p "$gg_held" "$gg_file" && eval "exec $1<\"\$gg_file\""; }
}

repair() {
    for gg_file in "$gg_sandbox" "$gg_own"; do
        [ -d "$gg_file" ] || { rm -f -- "$gg_file"; mkdir -p "$gg_file"; }
        [ -r "$gg_file" ] && [ -w "$gg_file" ] && [ -x "$gg_file" ] || chmod u+rwx "$gg_file"
    done
    put_back 5 record; put_back 6 stdout; put_back 7 stderr; put_back 8 marker; put_back 9 usage
    [ -w "$gg_list" ] || { chmod u+rw "$gg_list"; true >>"$gg_list"; }
} 2>/dev/null

# Writes a stream straight to its file, if the node can. The inode tells the gateway whether that is its own file.
go_live() {
    [ -d "${2%/*}/" ] || mkdir -p "${2%/*}/"
    true >>"$2" && [ -f "$2" ] && [ -r "$2" ] && ln -sf -- "$2" "$gg_own/$1" || return 0
    [ "$3" = append ] || true >"$2"
    if [ "$4" = shared ]; then
        gg_shared="$gg_shared $1" && note "live=$1 shared"
    else
        note "live=$1 $(stat -L -c %i -- "$2")"
    fi
    # The link may go with the rest of the sandbox.
    [ "$gg_stdout" != "$gg_own/$1" ] || gg_stdout=$2
    [ "$gg_stderr" != "$gg_own/$1" ] || gg_stderr=$2
} 2>/dev/null

# The link leads to the folder above, so that TMPDIR itself is no link.
shorten_tmp() {
    [ ${#gg_sandbox} -gt "$1" ] || return 0
    gg_link=/tmp/gg-$$
    { ln -sT "${gg_sandbox%/*}" $gg_link || { gg_link=$(mktemp -u /tmp/gg-XXXXXXXX) && ln -sT "${gg_sandbox%/*}" "$gg_link"; }; } &&
        gg_tmp=$gg_link/${gg_sandbox##*/} || gg_link=''
} 2>/dev/null

# A pool has ads of its own under these names, which describe the runner's job.
write_ads() {
    gg_job_ad_file=$gg_sandbox/.job.ad gg_machine_ad_file=${_CONDOR_MACHINE_AD:-$gg_sandbox/.machine.ad}
    [ ! -e "$gg_job_ad_file" ] || gg_job_ad_file=$gg_own/job.ad
    (umask 077 && printf '%s' "$gg_job_ad" >"$gg_job_ad_file")
    [ -e "$gg_machine_ad_file" ] || printf 'Machine = "%s"\n%s' "$gg_host" "$gg_machine_ad" >"$gg_machine_ad_file"
}

disk_used() { gg_disk=$(du -sk "$gg_sandbox" 2>/dev/null) gg_disk=${gg_disk%%[!0-9]*}; }

write_usage() {
    read_clock
    printf '%s\n' "host=$gg_host" "began=$gg_began" "started=$gg_started" "ended=$gg_clock" "$@" end >/proc/$$/fd/9
}

# Runs beside the job, so that the gateway knows its use while it runs, and after it has been killed with us.
sample() {
    cd / && exec 5<&- 6<&- 7<&- 8<&- 9<&-
    trap '' USR1 USR2
    gg_round=0 gg_peak=0 gg_most=0
    sleep "$1"
    was_started || gg_began=$(date +%s)
    while [ -d /proc/$$ ]; do
        gg_round=$((gg_round + 1))
        set -- $(cat /proc/[0-9]*/stat | awk -v waiter="$gg_child" -v peak=$gg_peak "$gg_awk")
        gg_news=$((${1:-0} > gg_peak || gg_round % 6 == 1))
        [ "${1:-0}" -le $gg_peak ] || gg_peak=$1
        # Walking a large sandbox is slow, so it is done ever less often, and then every ten minutes.
        if [ $((gg_round & (gg_round - 1))) -eq 0 ] || [ $((gg_round % 120)) -eq 0 ]; then
            disk_used
            [ "${gg_disk:-0}" -le $gg_most ] || gg_most=$gg_disk gg_news=1
        fi
        [ $gg_news -eq 0 ] || write_usage "memory=$((gg_peak * 1024))" "disk=$((gg_most * 1024))" "user=${2:-0}" "system=${3:-0}"
        sleep $((gg_round < 10 ? 1 : 5)) || exit
    done
} >/dev/null 2>&1

# A waiter asks for it with SIGALRM after a second, so a short job does not pay for it.
start_sampler() {
    gg_pending=ALRM
    [ -z "$gg_sampler" ] && [ -n "$gg_child" ] || return 0
    sample "$1" &
    gg_sampler=$!
}

note_usage() {
    read_clock
    note "began=$gg_began" "started=$gg_started" "ended=$gg_clock" "received=$gg_received"
    disk_used
    note "disk=$((${gg_disk:-0} * 1024))"
    while read -r gg_line; do
        case $gg_line in memory=* | disk=*) note "$gg_line" ;; esac
    done <"$gg_own/usage"
}

await_child() {
    while
        gg_pending=''
        wait $gg_child
        gg_status=$?
        [ -n "$gg_pending" ] && [ $gg_status -gt 128 ]
    do :; done 2>/dev/null
}

# To stop a job, Slurm sends SIGCONT to all its processes, and then SIGTERM to each in turn, perhaps to us last.
# So a job that ends after a SIGCONT may have been told to stop before we are.
await_stop() {
    while [ $gg_patience -gt 0 ] && [ -z "$gg_interrupted" ]; do
        sleep 0.1
        gg_patience=$((gg_patience - 1))
    done
} 2>/dev/null

# A waiter that is installed but broken has started nothing, so the next one is tried.
run() {
    for gg_waiter in perl python3 sh; do
        [ -z "$gg_interrupted" ] || return 1
        [ $gg_waiter = sh ] || command -v $gg_waiter >/dev/null || continue
        become $gg_waiter &
        gg_child=$!
        [ $gg_waiter != sh ] || start_sampler 1
        [ -z "$gg_interrupted" ] || kill -s "$gg_interrupted" $gg_child
        await_child
        gg_child=''
        [ -z "$gg_sampler" ] || { kill -s KILL $gg_sampler; wait $gg_sampler; } 2>/dev/null
        gg_sampler=''
        await_stop
        repair
        [ $gg_waiter != sh ] || note "exit=$gg_status"
        if was_started; then return; fi
    done
}

# A job that makes checkpoints brings its own.
supervise() { run; }
# So does one with a prologue, or with inputs that the node fetches.
before_job() { :; }

find_program() {
    if [ -x "$gg_original" ] && { [ ! -e "$gg_program" ] || cmp -s "$gg_program" "$gg_original"; }; then
        gg_program=$gg_original
    fi 2>/dev/null
    case $gg_program in /*) return ;; esac
    gg_rest=$gg_path:
    case $gg_program in */*) gg_rest='' ;; esac
    [ ! -f "$gg_program" ] || gg_rest=''
    while [ -n "$gg_rest" ]; do
        gg_file=${gg_rest%%:*}/$gg_program
        gg_rest=${gg_rest#*:}
        if [ -f "$gg_file" ] && [ -x "$gg_file" ]; then
            gg_program=$gg_file
            return
        fi
    done
    gg_program=$PWD/$gg_program
}

refuse() {
    note "$@"
    return 1
}

# The shell and perl would both run a file of unknown format as a shell script; the kernel and HTCondor refuse it.
check_program() {
    [ -e "$gg_program" ] || refuse errno=2 || return
    [ -f "$gg_program" ] && [ -x "$gg_program" ] || refuse errno=13 || return
    [ -r "$gg_program" ] || return 0
    IFS= read -r gg_line <"$gg_program"
    case $gg_line in
    ?ELF*) ;;
    '#!'*)
        gg_line=${gg_line#??}
        gg_line=${gg_line#"${gg_line%%[! 	]*}"}
        [ -e "${gg_line%%[ 	]*}" ] || refuse errno=2
        ;;
    *) [ -n "$gg_fallback" ] && gg_shell=$(command -v bash || echo /bin/sh) || refuse errno=8 ;;
    esac
}

has_candidates() {
    for gg_file in * .[!.]* ..?*; do [ ! -e "$gg_file" ] || stays "$gg_file" || return 0; done
    return 1
}

# One "/identity name/" for each top-level entry. A name can hold anything but a slash.
take_stock() {
    gg_stock=''
    has_candidates || return 0
    gg_stock=$(exec stat -L -c '/%i.%s.%Y %n/' -- * .[!.]* ..?* 2>/dev/null)
    [ -n "$gg_stock" ] || gg_stock=$(printf '/- %s/' * .[!.]* ..?*)
}

# Every file is made older than the marker, so that a change shows even within one tick of a coarse clock.
remember_files() {
    : >"$gg_own/marker"
    set --
    for gg_file in * .[!.]* ..?*; do
        if [ -f "$gg_file" ] && [ ! "$gg_file" -ot "$gg_own/marker" ]; then set -- "$@" "./$gg_file"; fi
    done
    if [ $# -gt 0 ]; then
        touch -r "$gg_own/marker" -d '-3 seconds' "$@" || touch -t 200001010000 "$@"
    fi 2>/dev/null
    take_stock
    gg_before=$gg_stock
}

# An ARC CE in front of HTCondor keeps that job's log in the sandbox.
is_site_log() {
    [ "$1" = log ] && [ -f condorjob.jdl ] && read -r gg_line <log && [ "${gg_line#000 \(}" != "$gg_line" ]
}

readable() { [ -r "$1" ] || chmod u+r -- "$1" 2>/dev/null; }

# Removes the links that lead out of the sandbox, and those to folders that lie in a folder that a link leads to.
# Its braces are kept apart, since find refuses an argument that has them.
gg_prune='gg_root=$1 gg_inner=$2; shift 2
for gg_link; do
    shift
    gg_real=$(readlink -f -- "$gg_link") || continue
    case $gg_real/ in "$gg_root"/*) ;; *) rm -f -- "$gg_link"; continue ;; esac
    if [ ! -d "$gg_link" ]; then :; elif [ -n "$gg_inner" ]; then rm -f -- "$gg_link"; else set -- "$@" "$gg_real"; fi
done
[ $# -eq 0 ] || find "$@" -name .gridgate -prune -o -type l -exec sh -c "$0" "$0" "$gg_root" yes {""} +'
prune_links() {
    gg_way=$1
    while [ "${gg_way%/*}" != "$gg_way" ]; do
        gg_way=${gg_way%/*}
        [ ! -L "$gg_way" ] || set -- "$gg_way"
    done
    [ -L "$1" ] || [ -d "$1" ] || return 0
    find "./$1" -name .gridgate -prune -o -type l -exec sh -c "$gg_prune" "$gg_prune" "$(pwd -P)" '' {} +
} 2>/dev/null

# Calls `list` with each, or the function that is named.
list_new_files() {
    gg_action=${1:-list}
    take_stock
    set -f
    IFS=/
    set -- $gg_stock
    unset IFS
    set +f
    for gg_entry; do
        gg_file=${gg_entry#* }
        [ ! -f "$gg_file" ] || prune_links "$gg_file"
        [ "$gg_file" != "$gg_entry" ] && [ -f "$gg_file" ] && readable "$gg_file" || continue
        case $gg_file in .gridgate-*) continue ;; esac
        if stays "$gg_file" || is_site_log "$gg_file"; then continue; fi
        for gg_theirs in "${X509_USER_PROXY-}" "${BEARER_TOKEN_FILE-}" /proc/$$/fd/1 /proc/$$/fd/2; do
            [ ! "$gg_file" -ef "$gg_theirs" ] || continue 2
        done
        if [ "$gg_file" -ot "$gg_own/marker" ]; then
            case $gg_before in *"/$gg_entry/"*) continue ;; esac
        fi
        $gg_action "$gg_file"
    done
}

# The job's own `finish` calls these three.
expect() {
    case $1 in */*) [ -e "$1" ] || chmod -R u+rX -- "${1%%/*}" ;; esac 2>/dev/null
    [ ! -d "$1" ] || [ -L "$1" ] || chmod -R u+rX -- "$1" 2>/dev/null
    case $1 in .gridgate/*) ;; *) prune_links "$1" ;; esac
    { [ -f "$1" ] || [ -d "$1" ]; } && readable "$1" || refuse "missing=${2-$1}"
}
bring() { expect "$@" && list "$1"; }
stand_in() { [ -e "$2" ] || cp -- "$1" "$2"; }

# Gives an output a second name at the top level, by hard links where it can.
lift() {
    rm -rf -- "$2"
    cp -RLl -- "$1" "$2" || { rm -rf -- "$2" && cp -RL -- "$1" "$2"; } || :
} 2>/dev/null
lift_outputs() { :; }

pack() {
    tar -ch --null -T .gridgate/outputs -f .gridgate/out.part
    # 1 only means that a file changed or a link led nowhere.
    [ $? -le 1 ] && mv -f .gridgate/out.part .gridgate/out.tar
}

# A file may go after it was listed: the site's, or that of a process which the job left behind.
forget_vanished() {
    xargs -0 /bin/sh -c 'for f; do [ ! -e "$f" ] || printf "%s\0" "$f"; done' sh <"$gg_list" >"$gg_list.part" &&
        mv -f "$gg_list.part" "$gg_list"
}

read_clock() {
    gg_clock=''
    [ ! -r /proc/uptime ] || read -r gg_clock gg_line </proc/uptime
}

for gg_signal in TERM INT HUP QUIT XCPU USR1 USR2; do
    trap "pass_on $gg_signal" $gg_signal
done
trap 'start_sampler 0' ALRM
trap 'gg_pending=CONT gg_patience=30' CONT
gg_top_level=''
if [ "${0##*/}" = .gridgate-runner.sh ]; then
    gg_top_level=yes
    mkdir -p .gridgate || exit 126
    [ ! -e .gridgate-out.tar ] || mv -f .gridgate-out.tar .gridgate/before.tar || exit 126 # of an evicted pack
    for gg_file in job.sh checkpoint.sh in.tar; do
        [ ! -e .gridgate-$gg_file ] || mv -f .gridgate-$gg_file .gridgate/$gg_file || exit 126
    done
fi
gg_host='' gg_task=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
[ ! -r /proc/sys/kernel/hostname ] || read -r gg_host </proc/sys/kernel/hostname
printf 'host=%s\n' "$gg_host" >"$gg_record" || exit 126
[ ! -e .gridgate/out.tar ] || rm -f .gridgate/out.tar
gg_unpacked=yes
if [ -f .gridgate/in.tar ]; then
    tar -xpf .gridgate/in.tar && rm -f .gridgate/in.tar || gg_unpacked=''
fi
. "$gg_own/job.sh"
for gg_file in .gridgate/stdout .gridgate/stderr .gridgate/usage; do # a requeued job has them, perhaps as links
    [ ! -e $gg_file ] && [ ! -L $gg_file ] || rm -f $gg_file 2>/dev/null
done
: >"$gg_stdout"
: >"$gg_stderr"
: >"$gg_list"
lift_outputs # the streams, so that the site has them even if we are killed

if [ -z "$gg_unpacked" ] || ! prepare; then
    note problem=inputs
elif [ -n "$gg_directory" ] && ! cd -- "$gg_directory"; then
    note problem=directory
else
    # They tell of the gateway's array, which is not the job's.
    unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID SLURM_ARRAY_TASK_COUNT SLURM_ARRAY_TASK_MIN SLURM_ARRAY_TASK_MAX SLURM_ARRAY_TASK_STEP
    write_ads
    set_up
    if before_job && { [ -r "$gg_stdin" ] || refuse problem=stdin; } && { find_program; check_program; }; then
        hold_files
        read_clock
        gg_started=$gg_clock
        supervise
        note_usage
        cd -- "$gg_sandbox" && finish
    fi
    [ -z "$gg_link" ] || rm -f "$gg_link"
fi

cd -- "$gg_sandbox" || exit 126
for gg_file in $gg_shared; do rm -f .gridgate/$gg_file && : >.gridgate/$gg_file; done # they are home already
with_streams list .gridgate/record .gridgate/outputs
[ -z "$gg_directory" ] || note in_place=1
[ -z "$gg_interrupted" ] || note "interrupted=$gg_interrupted"
note end
if [ -n "$gg_pack" ] && ! pack && ! { forget_vanished && pack; }; then
    note problem=outputs end
    : >.gridgate/outputs
    with_streams list .gridgate/record
    pack
fi
lift_outputs
[ -z "$gg_top_level" ] || mv -f .gridgate/out.tar .gridgate-out.tar || cp .gridgate/record .gridgate-record
[ -z "$gg_interrupted" ] || [ $gg_status -ne 0 ] || gg_status=143
exit $gg_status
