"""How a run learns which runs it is part of: a step of each has started it, directly or through another run."""

import os

PARENT_RUNS = "LOADPLAN_PARENT_RUNS"


def parent_owners() -> list[str]:
    return os.environ.get(PARENT_RUNS, "").split()
