#!/bin/sh
# Counts to $1. After every fifth number it writes down how far it is, and exits with 85 to have that saved.
number=0
[ ! -f state ] || read -r number <state

while [ "$number" -lt "$1" ]; do
    number=$((number + 1))
    echo "$number"
    sleep 0.2
    if [ $((number % 5)) -eq 0 ]; then
        echo "$number" >state
        exit 85
    fi
done
rm -f state
