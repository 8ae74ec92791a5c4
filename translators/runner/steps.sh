# The steps that a site's settings put around a job. The runner loads this only for a job that has one.
gg_failed=''

with_changes() { "$@"; }

# Runs a command as the runner's child, so that a signal reaches it, and keeps what it prints.
step() {
    [ -z "$gg_interrupted" ] || return 1
    gg_job_status=$gg_status
    "$@" </dev/null >"$gg_own/said" 2>&1 5<&- 6<&- 7<&- 8<&- 9<&- &
    gg_child=$!
    await_child
    set -- $gg_status
    gg_child='' gg_status=$gg_job_status
    return "$1"
}

step_failed() {
    gg_failed=yes
    refuse "problem=$1" "detail=$(printf '%s' "$2$(tail -c 600 "$gg_own/said")" | tr -s '\n\r\t' '   ')"
}

login_shell() {
    with_variables export_for_waiter
    exec bash -l -c "$gg_login" prologue "$PWD" "$gg_own/variables" "$@"
}

# Arguments: the text, then the names that the job's file sets.
prologue() {
    (umask 077 && : >"$gg_own/variables")
    step login_shell "$@" && . "$gg_own/variables"
    set -- $?
    rm -f "$gg_own/variables"
    [ "$1" -ne 0 ] || return 0
    cat "$gg_own/said" >>"$gg_stderr"
    step_failed prologue "exit code $1: "
}

export_all() { for gg_variable; do command export "$gg_variable" 2>/dev/null; done; }

# Arguments: a command, a source and a destination. It has the job's variables, and so its proxy and token.
transfer() {
    with_variables export_all
    exec /bin/sh -c "$1 \"\$@\"" transfer "$2" "$3"
}

# The same arguments, and a file to remove after each failed try.
transfer_patiently() {
    for gg_pause in 1 4 ''; do
        ! step transfer "$1" "$2" "$3" || return 0
        [ -z "$4" ] || rm -rf -- "$4"
        [ -n "$gg_pause" ] && [ -z "$gg_interrupted" ] && sleep $gg_pause || return 1
    done
}

# Arguments: the kind of way, its command, the path or URL, and the path in the sandbox.
fetch() {
    gg_to=$gg_sandbox/$4
    mkdir -p -- "${gg_to%/*}"
    rm -rf -- "$gg_to" # a requeued job has it
    case $1 in
    path) step cp -RL -- "$3" "$gg_to" ;;
    link) step ls -d -- "$3" && ln -s -- "$3" "$gg_to" ;;
    *) transfer_patiently "$2" "$3" "$gg_to" "$gg_to" ;;
    esac || step_failed fetch "${3%%\?*}: "
}

# Sets gg_to to the path or URL $2 with the name $3 added.
within() {
    case $1:$3 in
    url:*[!A-Za-z0-9._-]*) set -- "$1" "$2" "$(printf '%s' "$3" | od -An -v -tx1 | tr -d '\n' | tr ' ' %)" ;;
    raw:*\?*) set -- "$1" "$2" "$(printf '%s' "$3" | sed 's/?/%3F/g')" ;;
    esac
    case $1:$2 in
    path:*) gg_to=${2%/}/$3 ;;
    *) gg_to=${2%%\?*} gg_to=${gg_to%/}/$3${2#"${2%%\?*}"} ;;
    esac
}

copy_whole() { mkdir -p -- "${2%/*}/" && cp -- "$1" "${2%/*}/.gridgate-$$" && mv -f -- "${2%/*}/.gridgate-$$" "$2"; }

deliver() {
    if [ -d "$4" ]; then
        for gg_each in "$4"/* "$4"/.[!.]* "$4"/..?*; do
            [ -e "$gg_each" ] && [ "${gg_each##*/}" != .gridgate ] || continue
            within "$1" "$3" "${gg_each##*/}"
            deliver "$1" "$2" "$gg_to" "$gg_each" || return
        done
        return 0
    fi
    gg_to=$3
    case ${3%%\?*} in */) within "$1" "$3" "${4##*/}" ;; esac
    case $1 in
    path) step copy_whole "$4" "$gg_to" ;;
    *) transfer_patiently "$2" "$4" "$gg_to" '' ;;
    esac || step_failed send "${gg_to%%\?*}: "
}

# As fetch. After one failure the job is held, so no more are tried.
send() { [ -z "$gg_failed" ] && deliver "$1" "$2" "$3" "$gg_sandbox/$4" && note "sent=${4%%
*}"; }
