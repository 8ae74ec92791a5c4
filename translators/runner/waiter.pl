# Starts the job, passes signals on to it, and records how it ended. runner.sh describes the arguments.
my ($record, $in, $out, $err, @command) = @ARGV;
open(my $log, ">>", $record) or exit 126;
binmode $log;
my ($runner, $pid, @early) = getppid;
for my $name (qw(TERM INT HUP QUIT XCPU USR1 USR2)) {
    $SIG{$name} = sub {
        syswrite $log, "interrupted=$name\n" unless $name =~ /USR/;
        $pid ? kill($name, $pid) : push(@early, $name);
    };
}
my @variables = map { delete $ENV{$_} } sort { substr($a, 13) <=> substr($b, 13) } grep { /^GRIDGATE_SET_/ } keys %ENV;
for (@variables) { my ($name, $value) = split /=/, $_, 2; $ENV{$name} = $value }
syswrite $log, "waiter=perl\nlaunched=" . time . "\n" or exit 126;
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
$SIG{ALRM} = sub { kill "ALRM", $runner if getppid == $runner };
alarm 1;
waitpid($pid, 0) == $pid or exit 126;
my ($signal, $code, @times) = ($? & 127, $? >> 8, times);
syswrite $log, ($signal ? "signal=$signal" : "exit=$code") . "\nuser=$times[2]\nsystem=$times[3]\n";
# Perl has no getrusage, so it is called by its number on this kind of processor: x86-64, POWER, ARM or RISC-V.
my $program;
if (open($program, "<", "/proc/self/exe") and sysread($program, my $header, 20)) {
    my ($bits, $machine) = unpack "x4 C x13 S", $header;
    my ($call, $usage) = ({62 => 98, 21 => 77, 183 => 165, 243 => 165}->{$machine}, "\0" x 144);
    syswrite $log, "memory=" . 1024 * unpack("x32 l!", $usage) . "\n" if $bits == 2 and $call and !syscall($call, -1, $usage);
}
exit($signal ? 128 + $signal : $code);
