"""Runs mutmut over the safety core. docs/development.md is the manual.

It works on a temporary copy. A mutant of `x.py` meets the tests in `tests/unit/test_x*.py`, and is killed if one
fails or hangs. Properties and cached functions are mutated too, but constants outside functions are not.
"""
