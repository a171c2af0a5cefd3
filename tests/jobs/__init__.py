"""AsyncLocks and its blocking twin."""
