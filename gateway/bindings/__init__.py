"""HTCondor's Python bindings, served by gridgate. `client/` runs in the tool's Python, and the rest in ours."""
