"""ARC CEs, over REST."""
