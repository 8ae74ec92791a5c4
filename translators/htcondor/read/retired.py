"""Retired universes that still run, and what they run as."""

SUCCESSORS = {
    "mpi": "the mpi universe is retired, so this runs as parallel, where the executable must start MPI itself",
}
