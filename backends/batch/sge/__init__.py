"""Grid Engine, through qsub and its kin."""
