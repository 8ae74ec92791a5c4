#!/bin/sh
# Every node runs this. Node 0 starts one rank for each node; the others only lend their share.
[ "$_CONDOR_PROCNO" -eq 0 ] || exit 0

if [ -n "$SLURM_JOB_ID" ]; then
    exec srun --mpi=pmix "$@"
fi
# The pool has reserved the CPUs, so mpirun need not count cores or pin ranks to them.
exec mpirun --oversubscribe --bind-to none -n "$_CONDOR_NPROCS" "$@"
