"""Retired universes that still run, and what they run as."""

SUCCESSORS = {
    "standard": "the standard universe is retired, so this runs as vanilla, with no automatic checkpoints or remote "
    "system calls; use checkpoint_exit_code and transfer_input_files",
    "mpi": "the mpi universe is retired, so this runs as parallel, where the executable must start MPI itself",
}
