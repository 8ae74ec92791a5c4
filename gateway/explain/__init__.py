"""Explains why a job waits or is held, and what to type next."""
