#!/bin/sh
# Counts from $1 up to, but not including, $2.
seq "$1" "$(($2 - 1))"
