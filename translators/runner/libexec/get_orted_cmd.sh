#!/bin/sh
# What mpirun calls in place of ssh, as `get_orted_cmd.sh NODE COMMAND...`. It leaves the command for that node's
# orted_launcher.sh.
case ${1-} in '' | *[!0-9]*)
    echo "get_orted_cmd.sh: '${1-}' is no node's number; the host file must name the nodes 0, 1, ..." >&2
    exit 255
    ;;
esac
file=$_CONDOR_REMOTE_SPOOL_DIR/orted_cmd.$1
shift
umask 077
printf '%s\n' "$*" >"$file.part" && mv "$file.part" "$file"
