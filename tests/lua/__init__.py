"""What the scripts store and decide: the format, the queue, crowds, vanished holders, and calls that run twice."""
