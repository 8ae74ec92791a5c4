"""The config, its routes, logins, and the one place that opens a backend."""
