"""aiolock.blocking: threads, signals, gevent and frameworks."""
