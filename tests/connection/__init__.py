"""Reaching Redis: clients, logins, topologies, and links and servers that fail."""
