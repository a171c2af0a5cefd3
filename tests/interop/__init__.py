"""Beside other software: earlier releases, other libraries' locks, proxies and fakeredis."""
