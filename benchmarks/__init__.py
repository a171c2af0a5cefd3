"""aiolock beside other Python locks, on throwaway servers: `python -m benchmarks --help`."""
