"""Keeps Python's cycle collector from walking a large plan again and again, which doubled the time to read one."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that builds many objects, nearly all of which are kept.

    The collector is the whole process's. Only a thread that found it on switches it off, and that thread switches it
    on again. So it ends as it began, and threads that keep overlapping cannot keep it off.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # they are now in the oldest generation, which is seldom walked
        gc.enable()
