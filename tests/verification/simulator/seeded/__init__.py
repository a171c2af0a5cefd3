"""The seeded simulation: actors take locks amid faults, and checks watch them and the servers."""
