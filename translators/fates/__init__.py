"""The fates of commands that no writer claims."""
