#!/bin/sh
echo "$1" >>"$3/runs"
while [ "$2" = waits ] && [ ! -e "$3/open" ]; do sleep 0.1; done
cp data "copy.$1"
echo "$1"
[ "$2" != fails ] || [ -e "$3/open" ]
