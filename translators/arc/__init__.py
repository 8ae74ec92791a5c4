"""xRSL, the language of ARC CEs, and the request that its writer shares with the ADL writer."""
