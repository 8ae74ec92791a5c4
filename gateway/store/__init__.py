"""The SQLite store, and what lives beside it: the home folder, the spool, user logs and the agent's lock."""
