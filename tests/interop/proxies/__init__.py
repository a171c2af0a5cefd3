"""Real proxies, and servers other than Redis. `nox -s proxies` runs these; they are collected only when named."""
