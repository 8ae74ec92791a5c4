"""Conversations with sites. Nothing here uses the database or decides job policy."""
