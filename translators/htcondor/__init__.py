"""HTCondor's submit language: its reader, and writers for a submit file and for a remote pool."""
