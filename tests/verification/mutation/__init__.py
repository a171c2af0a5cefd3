"""Runs mutmut over the safety core. docs/development.md is the manual."""
