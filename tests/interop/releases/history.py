"""What is wrong with a record of passes through one lock."""

import itertools


def overlaps(history, permits):
    """The passes that began while there was no room for them."""
    found = []
    for each in history:
        inside = [other for other in history if other["entered"] <= each["entered"] < other["left"]]
        if len(inside) > permits and not all(other["reader"] for other in inside):
            found.append(each)
    return found


def falling_fences(history, permits):
    """The pairs of passes with equal fences, or with the lower one on the pass that must have been granted later."""
    found = []
    for one, other in itertools.combinations(sorted(history, key=lambda each: each["entered"]), 2):
        # Holders that may be inside together can hear of their grants in either order.
        exclusive = permits == 1 and not (one["reader"] and other["reader"])
        ordered = exclusive or one["entered"] < other["asked"]
        rises = [other["fences"][name] - fence for name, fence in one["fences"].items()]
        if 0 in rises or (ordered and min(rises) < 0):
            found.append((one, other))
    return found
