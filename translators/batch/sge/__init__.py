"""Grid Engine: `#$` scripts, written and read."""
