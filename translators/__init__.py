"""Text to job, job to text. Nothing here uses the network, a process, the clock or a database."""
