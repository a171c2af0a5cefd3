"""Waiting, renewal, loss and cancellation. Nothing here imports redis."""
