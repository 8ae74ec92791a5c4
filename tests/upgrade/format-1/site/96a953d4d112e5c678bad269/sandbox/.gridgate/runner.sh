#!/bin/sh
# Runs one gridgate job, as `/bin/sh .gridgate/runner.sh` in its sandbox. What to run is in .gridgate/job.sh.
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
gg_perl='
my ($record, $in, $out, $err, @command) = @ARGV;
open(my $log, ">>", $record) or exit 126;
binmode $log;
my ($pid, @early);
for my $name (qw(TERM INT HUP QUIT XCPU USR1 USR2)) {
    $SIG{$name} = sub {
        syswrite $log, "interrupted=$name\n" unless $name =~ /USR/;
        $pid ? kill($name, $pid) : push(@early, $name);
    };
}
my @variables = map { delete $ENV{$_} } sort { substr($a, 13) <=> substr($b, 13) } grep { /^GRIDGATE_SET_/ } keys %ENV;
for (@variables) { my ($name, $value) = split /=/, $_, 2; $ENV{$name} = $value }
syswrite $log, "waiter=perl\n" or exit 126;
pipe(my $started, my $starting) or exit 126;
my $child = fork;
if (!$child) {
    if (defined $child and open(STDIN, "<", $in) and open(STDOUT, ">>", $out) and open(STDERR, ">>", $err)) {
        exec { $command[0] } @command;
    }
    syswrite $log, "errno=" . ($! + 0) . "\n";
    exit 126;
}
close $starting;
1 until defined sysread $started, my $nothing, 1;
$pid = $child;
kill $_, $pid for @early;
waitpid($pid, 0) == $pid or exit 126;
my ($signal, $code, @times) = ($? & 127, $? >> 8, times);
syswrite $log, ($signal ? "signal=$signal" : "exit=$code") . "\nuser=$times[2]\nsystem=$times[3]\n";
exit($signal ? 128 + $signal : $code);
'
gg_python='
import os, signal, sys
record, stdin, stdout, stderr, *command = sys.argv[1:]
log = os.open(record, os.O_WRONLY | os.O_APPEND)
pid, early = 0, []
def note(text):
    os.write(log, text.encode() + b"\n")
def pass_on(number, frame):
    if number not in (signal.SIGUSR1, signal.SIGUSR2):
        note("interrupted=" + signal.Signals(number).name[3:])
    try:
        os.kill(pid, number) if pid else early.append(number)
    except OSError:
        pass
for name in "TERM INT HUP QUIT XCPU USR1 USR2".split():
    signal.signal(getattr(signal, "SIG" + name), pass_on)
with open("/proc/self/environ", "rb") as original:  # Python adds LC_CTYPE to os.environ
    env = dict(entry.split(b"=", 1) for entry in original.read().split(b"\0") if b"=" in entry)
names = sorted((name for name in env if name.startswith(b"GRIDGATE_SET_")), key=lambda name: int(name[13:]))
env.update([env.pop(name).split(b"=", 1) for name in names])
note("waiter=python3")
started, starting = os.pipe()
child = os.fork()
if not child:
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.dup2(os.open(stdin, os.O_RDONLY), 0)
        os.dup2(os.open(stdout, os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(os.open(stderr, os.O_WRONLY | os.O_APPEND), 2)
        os.execve(command[0], command, env)
    except OSError as error:
        note("errno=%d" % error.errno)
    os._exit(126)
os.close(starting)
os.read(started, 1)
pid = child
for number in early:
    os.kill(pid, number)
_, status, usage = os.wait4(pid, 0)
number, code = status & 127, status >> 8
note("signal=%d" % number if number else "exit=%d" % code)
note("user=%f\nsystem=%f\nmemory=%d" % (usage.ru_utime, usage.ru_stime, usage.ru_maxrss * 1024))
sys.exit(128 + number if number else code)
'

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
        if stays "$gg_file"; then continue; fi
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
[ -z "$gg_interrupted" ] || [ $gg_status -ne 0 ] || gg_status=143
exit $gg_status
