"""Which two versions a test runs on, and in which order."""

import pytest

from .release import NEW, RELEASES


def both_ways(*releases):
    return [pairing for release in releases for pairing in ((release, NEW), (NEW, release))]


def between(*pairings):
    return pytest.mark.parametrize("versions", pairings, ids="-".join)


EVERY_PAIRING = both_ways(*RELEASES)
released_first = between(*((release, NEW) for release in RELEASES))
