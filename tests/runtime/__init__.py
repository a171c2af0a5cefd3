"""Locks in a process: tasks, loops, cancellation, forks, hooks, and what is left behind."""
