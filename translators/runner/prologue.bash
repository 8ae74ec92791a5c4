# Run by a login shell. Arguments: the job's folder, a file for the result, the prologue, and the names that the job's
# file sets. The job's variables come as GRIDGATE_SET_n, and are set after the login's and before the prologue's.
gg_result=$2 gg_text=$3 gg_own_names=("${@:4}") gg_own_values=()
cd -- "$1" || exit
set --
for ((gg_count = 1; ; gg_count++)); do
    gg_name=GRIDGATE_SET_$gg_count
    [ -n "${!gg_name+set}" ] || break
    export "${!gg_name}" 2>/dev/null
    unset "$gg_name"
done
for gg_name in "${gg_own_names[@]}"; do gg_own_values+=("${!gg_name}"); done
gg_before=$(compgen -e)

# The job's own value stays, unless the prologue has only added to it, as to a PATH.
gg_report() {
    local gg_index gg_name gg_entry gg_quote="'\\''" IFS=$' \t\n'
    set +eux
    for gg_index in "${!gg_own_names[@]}"; do
        gg_name=${gg_own_names[gg_index]} gg_entry=${gg_own_values[gg_index]}
        case :${!gg_name}: in *:"$gg_entry":*) ;; *) export "$gg_name=$gg_entry" ;; esac
    done
    for gg_name in $gg_before; do [ -n "${!gg_name+set}" ] || printf 'command unset %s\n' "$gg_name"; done
    printf "gg_path='%s'\n" "${PATH//\'/$gg_quote}"
    printf 'with_changes() { "$@"'
    command -p env -0 | while IFS= read -r -d '' gg_entry; do
        case $gg_entry in _=* | SHLVL=* | PWD=* | OLDPWD=*) ;; *) printf " '%s'" "${gg_entry//\'/$gg_quote}" ;; esac
    done
    printf '; }\n'
}

# The first command that fails ends it. What fails within a function or a file that it loads is their own affair.
trap 'gg_code=$?; [ -n "${BASH_SOURCE-}" ] || exit $gg_code' ERR
trap 'gg_code=$?; trap - ERR; [ $gg_code -ne 0 ] || gg_report >|"$gg_result"; exit $gg_code' EXIT
eval "$gg_text"
