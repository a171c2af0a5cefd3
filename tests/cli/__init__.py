"""The `aiolock` command."""
