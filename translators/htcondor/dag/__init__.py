"""DAGMan's files: the DAG itself, its settings, rescue files, and what it writes for people and tools."""
