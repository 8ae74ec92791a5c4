# Arguments: the nine below, then the job's command line. Values of the job's variables stay off every command line.
gg_runtimes=$1 gg_image=$2 gg_action=$3 gg_names=$4 gg_inside=${5:-$PWD} gg_program=$6
gg_network=$7 gg_pull=$8 gg_gpus=$9
shift 9
gg_folders='_CONDOR_SCRATCH_DIR _CONDOR_JOB_IWD TMPDIR TMP TEMP'
gg_found=''

is_set() { eval "[ -n \"\${$1+set}\" ]"; }

# Sets gg_value to a variable as the job is to see it, with the working folder under its name in the container.
look_up() {
    eval "gg_value=\$$1"
    # The link that keeps TMPDIR short is not there.
    case $1 in TMPDIR | TMP | TEMP) [ ! "$gg_value" -ef "$_CONDOR_SCRATCH_DIR" ] || gg_value=$_CONDOR_SCRATCH_DIR ;; esac
    [ "$gg_value" != "$PWD" ] || gg_value=$gg_inside
}

# Runs "$1" OPTIONS... with the option $2 for each of the job's paths, before the other arguments.
with_mounts() {
    gg_next=$1 gg_option=$2
    shift 2
    for gg_path in "$_CONDOR_SCRATCH_DIR" "$gg_program" "${DISPLAY:+$XAUTHORITY}" "${DISPLAY:+/tmp/.X11-unix}"; do
        [ ! -e "$gg_path" ] || [ "$gg_path" = "$gg_inside" ] || set -- "$gg_option" "$gg_path:$gg_path" "$@"
    done
    exec "$gg_runtime" "$gg_next" "$gg_option" "$PWD:$gg_inside" "$@"
}

by_apptainer() {
    gg_prefix=APPTAINER
    case $("$gg_runtime" --version) in singularity*) gg_prefix=SINGULARITY ;; esac
    export "${gg_prefix}_NO_EVAL=true" "${gg_prefix}_QUIET=true"
    for gg_name in $gg_names $gg_folders; do
        is_set "$gg_name" || continue
        look_up "$gg_name"
        export "${gg_prefix}ENV_$gg_name=$gg_value"
    done
    # Installed without root, it has its helpers beside it.
    case $gg_runtime in /*) PATH=$PATH:${gg_runtime%/*} ;; esac
    # A trial start, since the runtime's own failure would later pass for the job's exit code.
    "$gg_runtime" exec "$gg_image" /bin/sh -c : </dev/null >&2 || return
    set -- --cleanenv --no-home --pwd "$gg_inside" ${gg_gpus:+--nv} "$gg_image" "$@"
    [ "$gg_network" != none ] || set -- --net --network none "$@"
    [ "$gg_action" = run ] || gg_action=exec
    with_mounts "$gg_action" --bind "$@"
}

by_docker() {
    gg_tag=${gg_image#docker://}
    if [ "$gg_pull" = always ] || ! "$gg_runtime" image inspect -- "$gg_tag" >/dev/null 2>&1; then
        "$gg_runtime" pull --quiet -- "$gg_tag" </dev/null >/dev/null || return
    fi
    if [ "$gg_action" = entrypoint ]; then
        gg_entrypoint=$1
        shift
        set -- --entrypoint "$gg_entrypoint" -- "$gg_tag" "$@"
    else
        set -- -- "$gg_tag" "$@"
    fi
    for gg_name in $gg_names; do
        if is_set "$gg_name"; then set -- --env "$gg_name" "$@"; fi
    done
    for gg_name in $gg_folders; do
        look_up "$gg_name"
        set -- --env "$gg_name=$gg_value" "$@"
    done
    # An X server's abstract socket belongs to the host's network.
    gg_network=${gg_network:-${DISPLAY:+host}}
    [ -z "$gg_network" ] || set -- --network "$gg_network" "$@"
    # Podman maps its root to the user. Docker, unless rootless, must be told, or the outputs would be root's.
    case $gg_runtime$gg_info in
    *podman* | *rootless*) ;;
    *) set -- --user "$(id -u):$(id -g)" "$@" ;;
    esac
    case $gg_runtime in
    *podman) set -- ${gg_gpus:+--device nvidia.com/gpu=all} "$@" ;;
    *) set -- --init ${gg_gpus:+--gpus all} "$@" ;;
    esac
    with_mounts run --volume --rm --interactive --workdir "$gg_inside" "$@"
}

while IFS= read -r gg_runtime <&3; do
    command -v "$gg_runtime" >/dev/null || continue
    case $gg_runtime in
    *podman | *docker) gg_info=$("$gg_runtime" info </dev/null 2>/dev/null) && gg_found=yes && by_docker "$@" 3<&- ;;
    *) gg_found=yes && by_apptainer "$@" 3<&- ;;
    esac
done 3<<END
$gg_runtimes
END
[ -z "$gg_found" ] || refuse 123 "the image $gg_image does not start"
refuse 65 "no container runtime works on this node"
