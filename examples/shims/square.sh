#!/bin/sh
# Prints the square of $1, and exits with 1 if it is odd.
echo "$(($1 * $1))"
exit "$(($1 % 2))"
