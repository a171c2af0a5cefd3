"""The docs and the examples do what they say."""
