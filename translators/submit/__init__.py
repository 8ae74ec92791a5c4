"""HTCondor's submit language."""
