"""Whole programs that use aiolock. Each one's docstring says how to run it, from the project's root."""
