"""The Python API: `Gateway`, and the records that it returns."""
