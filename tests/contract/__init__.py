"""The guarantees, tested through the public API on every kind of lock and every topology."""
