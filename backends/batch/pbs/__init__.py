"""OpenPBS and PBS Professional, through qsub and its kin."""
