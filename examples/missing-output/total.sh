#!/bin/sh
# Adds up the numbers in numbers.txt, and writes total.txt only if there are any.
if [ -s numbers.txt ]; then
    awk '{ total += $1 } END { print total }' numbers.txt >total.txt
else
    echo "numbers.txt is empty" >&2
fi
