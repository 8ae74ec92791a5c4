"""The keeper: the parent of a program that DMTCP checkpoints.

It runs on a node's own Python, which may be 3.6, from a copy of this folder. So it uses only the standard library, and
its imports are relative.
"""
