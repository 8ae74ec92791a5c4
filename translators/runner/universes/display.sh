# Arguments: Xvfb, then the job's command line. The payload replaces this shell, so its ending is the job's.
gg_xvfb=$1 gg_program=$2
shift 2
case $gg_program in
*/*) ;;
*) if [ -f "$gg_program" ]; then gg_program=./$gg_program; else gg_program=$(command -v -- "$gg_program"); fi ;;
esac
case $gg_program in
*/*) [ -e "$gg_program" ] || refuse 2 "there is no $gg_program" ;;
'') refuse 2 "the executable is not on the PATH" ;;
esac
[ ! -e "$gg_program" ] || [ -x "$gg_program" ] || refuse 13 "$gg_program is not executable"
command -v "$gg_xvfb" >/dev/null || refuse 19 "virtual_display needs Xvfb, which is not on the PATH"
gg_folder=$(mktemp -d "$_CONDOR_SCRATCH_DIR/.gridgate-display.XXXXXX") || refuse 19 "no room for the display's files"

# The server has only an abstract socket. Binding it is what claims the number, and even SIGKILL leaves nothing behind.
# It is started by a watcher that is no child of the payload's, and that ends it when the payload has gone.
serve() {
    "$gg_xvfb" ":$gg_number" -displayfd 3 -auth "$gg_folder/authority" -nolisten tcp -nolisten unix -noreset \
        -screen 0 1280x1024x24 3>&1 >"$gg_folder/log" 2>&1 &
    exec >/dev/null 2>&1
    while kill -0 $$; do
        kill -0 $! || exit
        sleep 1
    done
    kill $!
    rm -rf "$gg_folder"
}

for gg_try in 0 1 2 3 4 5 6 7 8 9; do
    gg_number=$((10000 + ($$ + gg_try * 1009) % 20000))
    [ ! -e "/tmp/.X11-unix/X$gg_number" ] || continue
    # One Xauthority entry: any host, a number of five digits, and a cookie of 16 bytes.
    {
        printf '\377\377\000\000\000\005%s\000\022MIT-MAGIC-COOKIE-1\000\020' $gg_number
        head -c 16 /dev/urandom
    } >"$gg_folder/authority"
    if [ -n "$(serve </dev/null &)" ]; then
        export DISPLAY=":$gg_number" XAUTHORITY="$gg_folder/authority"
        exec "$gg_program" "$@"
    fi
done
cat "$gg_folder/log" >&2
refuse 19 "Xvfb does not start"
