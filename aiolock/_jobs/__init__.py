"""The jobs that people take a lock for, built on the public API alone.

`locks.py` and `blocking/_jobs.py` hold the twins' `with` blocks and calls. What they decide is in the other files here.
"""
