"""Remote HTCondor pools and HTCondor-CEs."""
