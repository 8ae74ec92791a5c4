"""The background process: one for each home, with a worker for each site."""
