#!/bin/sh
# A script written for HTCondor. It prints the same on a real pool and through gridgate:
#
#   gridgate shims ~/condor-bin
#   PATH=~/condor-bin:$PATH ./run.sh
set -eu

cluster=$(condor_submit -terse squares.sub | cut -d. -f1)
condor_q "$cluster" -af ProcId Number JobStatus HoldReasonCode
condor_qedit "$cluster" Label '"squares"'
condor_prio -p 5 "$cluster.1"
condor_release "$cluster" >/dev/null
condor_wait squares.log "$cluster"

# HTCondor writes the history a moment after the log.
until [ "$(condor_history "$cluster" -limit 3 -af ProcId | wc -l)" -eq 3 ]; do sleep 1; done
condor_history "$cluster" -limit 3 -af ProcId Label JobPrio JobStatus ExitCode | sort
cat square.*.out
