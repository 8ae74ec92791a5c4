#!/bin/sh
# Runs one gridgate job, as `/bin/sh .gridgate/runner.sh` in its sandbox. What to run is in .gridgate/job.sh.
# Started as .gridgate-runner.sh, it finds its other files beside itself, and leaves its results there.
# Our variables start with gg_, since assigning to one that the site has exported would change it for the job.
set +efu
gg_sandbox=$PWD
gg_own=$PWD/.gridgate
gg_record=$gg_own/record gg_list=$gg_own/outputs
gg_child='' gg_pending='' gg_interrupted='' gg_status=126

note() { printf '%s\n' "$@" >>"$gg_record"; }
list() { printf '%s\0' "$@" >>"$gg_list"; }

# Both waiters take: record, stdin, stdout, stderr, program, arguments. The job's variables come as GRIDGATE_SET_n,
# so they are on no command line, and can't disturb the waiter. A signal is kept back until the child's exec has closed
# a pipe, since before that the child would catch it with the waiter's own handler.
# The gateway puts each file's text in place of its name.
gg_perl='@waiter.pl@'
gg_python='@waiter.py@'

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
    [ $# -eq 0 ] || with_arguments exec "$gg_env" -- "$@" "$gg_program"
    with_arguments exec "$gg_program"
}

become() {
    if [ "$1" = sh ]; then
        note waiter=sh
        with_variables exec_directly
    fi
    with_variables export_for_waiter
    case $1 in
    perl) set -- perl -e "$gg_perl" -- ;;
    python3) set -- python3 -I -S -c "$gg_python" ;;
    esac
    with_arguments exec "$@" "$gg_record" "$gg_stdin" "$gg_stdout" "$gg_stderr" "$gg_program"
}

pass_on() {
    case $1 in USR?) ;; *) gg_interrupted=$1 ;; esac
    gg_pending=$1
    [ -z "$gg_child" ] || kill -s "$1" "$gg_child" 2>/dev/null
}

was_started() {
    while read -r gg_line; do
        case $gg_line in waiter=*) return 0 ;; esac
    done <"$gg_record"
    return 1
}

# A waiter that is installed but broken has started nothing, so the next one is tried.
run() {
    for gg_waiter in perl python3 sh; do
        [ -z "$gg_interrupted" ] || return 1
        [ $gg_waiter = sh ] || command -v $gg_waiter >/dev/null || continue
        become $gg_waiter &
        gg_child=$!
        [ -z "$gg_interrupted" ] || kill -s "$gg_interrupted" $gg_child
        while
            gg_pending=''
            wait $gg_child
            gg_status=$?
            [ -n "$gg_pending" ] && [ $gg_status -gt 128 ]
        do :; done 2>/dev/null
        gg_child=''
        [ $gg_waiter != sh ] || note "exit=$gg_status"
        if was_started; then return; fi
    done
}

# A job that makes checkpoints brings its own.
supervise() { run; }

find_program() {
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
    *) refuse errno=8 ;;
    esac
}

# One "/identity name/" for each top-level entry. A name can hold anything but a slash.
take_stock() {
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

list_new_files() {
    take_stock
    set -f
    IFS=/
    set -- $gg_stock
    unset IFS
    set +f
    for gg_entry; do
        gg_file=${gg_entry#* }
        [ "$gg_file" != "$gg_entry" ] && [ -f "$gg_file" ] && [ -r "$gg_file" ] || continue
        case $gg_file in .gridgate-*) continue ;; esac
        if stays "$gg_file" || is_site_log "$gg_file"; then continue; fi
        for gg_theirs in "${X509_USER_PROXY-}" "${BEARER_TOKEN_FILE-}" /proc/$$/fd/1 /proc/$$/fd/2; do
            [ ! "$gg_file" -ef "$gg_theirs" ] || continue 2
        done
        if [ "$gg_file" -ot "$gg_own/marker" ]; then
            case $gg_before in *"/$gg_entry/"*) continue ;; esac
        fi
        list "$gg_file"
    done
}

# The job's own `finish` calls these three.
expect() { { [ -f "$1" ] || [ -d "$1" ]; } && [ -r "$1" ] || refuse "missing=${2-$1}"; }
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

read_clock() {
    gg_clock=''
    [ ! -r /proc/uptime ] || read -r gg_clock gg_line </proc/uptime
}

for gg_signal in TERM INT HUP QUIT XCPU USR1 USR2; do
    trap "pass_on $gg_signal" $gg_signal
done
gg_top_level=''
if [ "${0##*/}" = .gridgate-runner.sh ]; then
    gg_top_level=yes
    mkdir -p .gridgate && rm -f .gridgate-out.tar || exit 126
    for gg_file in job.sh checkpoint.sh in.tar; do
        [ ! -e .gridgate-$gg_file ] || mv -f .gridgate-$gg_file .gridgate/$gg_file || exit 126
    done
fi
gg_host=''
[ ! -r /proc/sys/kernel/hostname ] || read -r gg_host </proc/sys/kernel/hostname
printf 'host=%s\n' "$gg_host" >"$gg_record" || exit 126
[ ! -e .gridgate/out.tar ] || rm -f .gridgate/out.tar
gg_unpacked=yes
if [ -f .gridgate/in.tar ]; then
    tar -xpf .gridgate/in.tar && rm -f .gridgate/in.tar || gg_unpacked=''
fi
. "$gg_own/job.sh"
: >"$gg_stdout"
: >"$gg_stderr"
: >"$gg_list"
lift_outputs # the streams, so that the site has them even if we are killed

if [ -z "$gg_unpacked" ] || ! prepare; then
    note problem=inputs
elif [ -n "$gg_directory" ] && ! cd -- "$gg_directory"; then
    note problem=directory
elif [ ! -r "$gg_stdin" ]; then
    note problem=stdin
elif find_program; check_program; then
    read_clock
    gg_started=$gg_clock
    supervise
    read_clock
    note "started=$gg_started" "ended=$gg_clock"
    cd -- "$gg_sandbox" && finish
fi

cd -- "$gg_sandbox" || exit 126
with_streams list .gridgate/record .gridgate/outputs
[ -z "$gg_directory" ] || note in_place=1
[ -z "$gg_interrupted" ] || note "interrupted=$gg_interrupted"
note end
if [ -n "$gg_pack" ] && ! pack; then
    note problem=outputs end
    : >.gridgate/outputs
    with_streams list .gridgate/record
    pack
fi
lift_outputs
[ -z "$gg_top_level" ] || mv -f .gridgate/out.tar .gridgate-out.tar || cp .gridgate/record .gridgate-record
[ -z "$gg_interrupted" ] || [ $gg_status -ne 0 ] || gg_status=143
exit $gg_status
