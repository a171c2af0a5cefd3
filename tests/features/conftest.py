from ..support.sites import group, shared_cluster, site, spawn  # noqa: F401
