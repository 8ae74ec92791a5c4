# Stands in for scontrol in an sbatch script, whose job Slurm knows only as the gateway's, or not at all.
# The lines above give gg_script, gg_name, gg_folder, gg_output, gg_error, gg_limit, gg_record, gg_task and gg_may_requeue.
gg_own=${0%/*}
PATH=$(printf ':%s:' "$PATH" | awk -v own=":$gg_own:" '{ at = index($0, own); if (at) $0 = substr($0, 1, at) substr($0, at + length(own)); print substr($0, 2, length($0) - 2) }')
gg_mine='' gg_verb='' gg_gap='\n'
for gg_word; do
    shift
    case $gg_word in [Jj]ob=* | [Jj]ob[Ii][Dd]=*) gg_id=${gg_word#*=} ;; *) gg_id=$gg_word ;; esac
    case $gg_id in
    "$SLURM_JOB_ID" | "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID")
        gg_mine=yes
        [ -z "$gg_task" ] || gg_word=${gg_word%"$gg_id"}$gg_task
        ;;
    -o | --oneliner) gg_gap='' ;;
    -*) ;;
    *) gg_verb=${gg_verb:-$gg_word} ;;
    esac
    set -- "$@" "$gg_word"
done

as_submitted() {
    export gg_script gg_name gg_folder gg_output gg_error
    awk 'function put(key, value) {
            if (match($0, " " key "=" (key == "JobName" || / WorkDir=.* StdOut=/ ? "[^ ]*" : ".*")))
                $0 = substr($0, 1, RSTART) key "=" value substr($0, RSTART + RLENGTH)
        }
        { put("JobName", ENVIRON["gg_name"]); put("Command", ENVIRON["gg_script"]); put("WorkDir", ENVIRON["gg_folder"])
          put("StdErr", ENVIRON["gg_error"]); put("StdOut", ENVIRON["gg_output"]); print }'
}

if [ -z "$gg_mine" ]; then
    exec scontrol "$@"
elif [ -z "$gg_record" ]; then
    [ "$gg_verb" = show ] || exec scontrol "$@"
    gg_answer=$(scontrol "$@") || exit
    printf "%s\\n$gg_gap" "$gg_answer" | as_submitted
elif [ "$gg_verb" = show ]; then
    printf "%s${gg_gap:- }" "JobId=$SLURM_JOB_ID JobName=$gg_name" \
        "   JobState=RUNNING Restarts=${SLURM_RESTART_COUNT:-0}" "   TimeLimit=$gg_limit" "   Command=$gg_script" \
        "   WorkDir=$gg_folder" "   StdErr=$gg_error" "   StdOut=$gg_output"
    echo
elif [ "$gg_verb" = requeue ] && [ -n "$gg_may_requeue" ]; then
    echo requeue=1 >>"$gg_record" && kill -s TERM 0
else
    echo "scontrol: the built-in pool can't $gg_verb job $SLURM_JOB_ID" >&2
    exit 1
fi
