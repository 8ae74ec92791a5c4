"""What the languages of Grid Engine and PBS share. Both descend from POSIX's qsub."""
