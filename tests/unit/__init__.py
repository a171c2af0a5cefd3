"""The safety core: its arithmetic by tables and properties, and the rest in virtual time."""
