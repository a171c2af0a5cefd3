"""aiolock.compat, beside the classes of redis-py that it stands in for."""
