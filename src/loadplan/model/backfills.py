"""The states of a backfill, and what it does about a date."""

from typing import Literal

BackfillState = Literal["running", "interrupted", "error", "blocked", "stopped", "done", "incomplete", "abandoned"]
BACKFILL_ENDED = frozenset({"done", "incomplete", "abandoned"})
# skip: it was loaded before. wait: another instance is loading it. leave: a schedule has yet to fire it.
# abandoned: its instance was, after loading some rows. partial: only some of its loaders have run.
BackfillAction = Literal["run", "restart", "skip", "wait", "leave", "abandoned", "partial"]
INCOMPLETE = frozenset({"abandoned", "partial"})  # the backfill passes over such a date, and ends incomplete
