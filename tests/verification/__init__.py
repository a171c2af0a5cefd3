"""The simulator, the torture run, planted bugs, mutation and the benchmark, with checks that each can fail."""
