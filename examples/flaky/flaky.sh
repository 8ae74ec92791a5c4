#!/bin/sh
# Fails on its first two tries, which it counts in the file $1.
echo try >>"$1"
tries=$(wc -l <"$1")
if [ "$tries" -lt 3 ]; then
    echo "try $tries failed" >&2
    exit 1
fi
echo "try $tries succeeded"
