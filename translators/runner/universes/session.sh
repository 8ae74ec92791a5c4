# Holds an interactive job's place until the user's shell has come and gone. The shell leaves its pid in this file.
gg_file=$_CONDOR_SCRATCH_DIR/.gridgate/session
gg_waited=0
until [ -s "$gg_file" ]; do
    [ $((gg_waited += 1)) -le 600 ] || exit 1
    sleep 1
done
read -r gg_shell <"$gg_file"
while kill -0 "$gg_shell" 2>/dev/null; do sleep 1; done
