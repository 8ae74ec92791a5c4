"""The process that runs a DAG, as a job of the scheduler universe. It reaches the queue through `api`."""
