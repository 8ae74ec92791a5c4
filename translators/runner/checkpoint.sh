# The runner's part for a job that makes checkpoints. The job's spec reads it in, and gives it gg_checkpoint_code,
# gg_save_on_eviction and checkpoint_files, which lists what to save and fails if something is missing.
# For a job that DMTCP is to checkpoint, it also sets gg_keeper to the keeper's settings.
gg_saved='' gg_keeper='' gg_kept=''

# The files get the present time, so they count as the job's own and not as inputs.
resume() {
    [ -f .gridgate/resume.tar ] || return 0
    tar -xmpf .gridgate/resume.tar && rm -f .gridgate/resume.tar
}

# In a subshell, where `list` and `note` write to files of their own.
pack_checkpoint() (
    cd -- "$gg_sandbox" || exit
    gg_list=$gg_own/checkpoint.list gg_record=$gg_own/checkpoint.missing
    : >"$gg_list" && : >"$gg_record" && checkpoint_files && [ ! -s "$gg_record" ] || exit
    tar -ch --hard-dereference --null -T "$gg_list" -f .gridgate/checkpoint.part
    [ $? -le 1 ] && mv -f .gridgate/checkpoint.part .gridgate/checkpoint.tar
)

# It is listed at once, so that it comes home even if the runner is killed.
save() {
    pack_checkpoint || return
    [ -n "$gg_saved" ] || list .gridgate/checkpoint.tar
    gg_saved=yes
}

noted() {
    while read -r gg_line; do
        case $gg_line in $1) return 0 ;; esac
    done <"$gg_record"
    return 1
}

asked_for_checkpoint() { [ -n "$gg_checkpoint_code" ] && noted "exit=$gg_checkpoint_code"; }

# Each start has a fresh record, which keeps only the CPU time so far.
forget_ending() {
    times >"$gg_own/times"
    { read -r gg_line && read -r gg_line; } <"$gg_own/times"
    printf 'host=%s\nspent=%s\n' "$gg_host" "$gg_line" >"$gg_record"
}

write_keeper() (
    mkdir -p "$gg_own/lib/keeper" && cd "$gg_own/lib/keeper" &&
        printf %s '@keeper/__init__.py@' >__init__.py &&
        printf %s '@keeper/dmtcp.py@' >dmtcp.py &&
        printf %s '@keeper/files.py@' >files.py &&
        printf %s '@keeper/folders.py@' >folders.py &&
        printf %s '@keeper/gate.py@' >gate.py &&
        printf %s '@keeper/main.py@' >main.py &&
        printf %s '@keeper/tree.py@' >tree.py
)

# Puts Python, with the keeper, in the program's place. Without them the job runs plainly, unless it has a checkpoint.
use_keeper() {
    gg_file=$(command -v python3)
    if [ -z "$gg_shell" ] && write_keeper &&
        "$gg_file" -I -S -B -c 'import sys; sys.path.append(sys.argv[1]); import keeper.main' "$gg_own/lib"; then
        gg_kept=$gg_program gg_program=$gg_file
        return
    fi 2>/dev/null
    gg_line='the node has no python3 of 3.6 or later'
    [ ! -e "$gg_own/keeper/state.json" ] || refuse problem=restart "detail=$gg_line" || return
    note "unsaved=$gg_line"
}

supervise() {
    [ -z "$gg_keeper" ] || use_keeper || return
    while run; do
        if [ -n "$gg_interrupted" ] || noted 'interrupted=*'; then
            [ ! -e "$gg_own/keeper/request" ] || return # the keeper has saved it
            # A job that had to be killed may have been writing its files.
            if asked_for_checkpoint || { [ -n "$gg_save_on_eviction" ] && [ "$gg_status" -ne 137 ]; }; then save; fi
            return
        fi
        if ! asked_for_checkpoint; then
            [ "$gg_status" -ne 0 ] || : >"$gg_list" # a job that has succeeded needs no checkpoint
            return
        fi
        if ! save; then
            note problem=checkpoint
            ! IFS= read -r gg_line <"$gg_own/checkpoint.missing" || note "detail=${gg_line#*=} is missing"
            return
        fi
        [ -z "$gg_interrupted" ] && forget_ending || return
    done
}
