"""Decides whether a job fits a machine, and which site gets it. Nothing here uses a file, process or network."""
