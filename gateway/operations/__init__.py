"""What each command does: admit and submit jobs, control, query and wait for them, and look after sites."""
