"""Slurm: sbatch scripts, written and read."""
