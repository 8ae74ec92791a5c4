"""Slurm on this machine, over SSH, or through slurmrestd."""
