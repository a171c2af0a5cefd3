"""Fixtures for a file that tests TLS. It takes them by assigning them to their names."""

import gc
import os

import pytest

from .certificates import Certificates


@pytest.fixture(autouse=True)
def unfinished_goodbyes():
    """redis-py closes a TLS connection politely, which the loop's end can cut short. Keep that from later tests."""
    yield
    gc.collect()


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    # Each connection would load the system's authorities, which on a busy machine outlasts an acquire's patience.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", os.devnull)
        yield Certificates(tmp_path_factory.mktemp("tls"))
