"""What commands do with a DAG: read, check, submit and audit it."""
