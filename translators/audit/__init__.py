"""Audits: what becomes of every command of a job file at each target, and reports of that."""
