"""The public lock classes."""
