"""Runs shell scripts on this machine or over SSH."""
