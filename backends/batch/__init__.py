"""Batch systems: one core, and a small dialect for each system. `dialect.py` says what a new one must supply."""
