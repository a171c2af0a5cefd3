"""`python -m aiolock` is the `aiolock` command."""

from ._cli import main

if __name__ == "__main__":
    main()
