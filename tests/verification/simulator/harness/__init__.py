"""Virtual time, and the processes, servers and links that live in it. Nothing here knows about locks."""
