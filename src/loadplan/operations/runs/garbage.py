"""Keeps Python's cycle collector from walking a large plan again and again, which doubled the time to read one."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that builds many objects, nearly all of which are kept."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.freeze()
            gc.unfreeze()  # they are now in the oldest generation, which is seldom walked
            gc.enable()
