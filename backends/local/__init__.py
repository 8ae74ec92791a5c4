"""The built-in pool: jobs on this machine."""
