"""One workload a file: the job that its child processes run, and the table made of their results."""
