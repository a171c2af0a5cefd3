"""How the modes of one name relate: "mutex", "read", "write" and "semaphore:<limit>"."""


def kind_of(mode: str) -> str:
    """What the key holds, as the scripts call it."""
    return "read-write" if mode in ("read", "write") else mode


def covers(held: str, wanted: str) -> bool:
    """Whether a hold in one mode gives all that the other would."""
    return held == wanted or (held, wanted) == ("write", "read")


def is_counted(mode: str) -> bool:
    """Whether each acquisition takes a permit of its own, and so never re-enters."""
    return mode.startswith("semaphore")
