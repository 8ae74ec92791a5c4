"""The languages of batch systems."""
