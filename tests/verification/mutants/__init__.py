"""Bugs planted in a copy of the package, to show that the simulator finds them."""
