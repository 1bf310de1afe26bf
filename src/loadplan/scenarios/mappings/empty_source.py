"""Keeps a source without good rows from replacing a table or a file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.session import Session

NOT_EMPTY = "not_empty"


def refuse_empty(session: Session, target: str, bad_rows: Iterable[str] = ()) -> None:
    """`bad_rows` are lines about the rows that the source does have."""
    problem = "\n".join([f"the source has no good row to replace {target} with.", *bad_rows])
    advice = "Nothing was changed. If the source may be empty, add 'allow_empty: true'. To allow that only this once"
    fail_unless_accepted(session, FailedCheck(NOT_EMPTY, target), problem, advice)


def refuse_empty_parts(session: Session, target: str, files: Sequence[str]) -> None:
    """A file without even a header may be a failed transfer, and the rows that it should hold would be deleted."""
    if files:
        problem = f"{files[0]}:1: the file is empty, without even a header, so {target} would lack its rows."
        advice = "Nothing was changed. Fetch it again, or add 'allow_empty: true'. To allow it only this once"
        fail_unless_accepted(session, FailedCheck(NOT_EMPTY, target), problem, advice)


def not_empty(batches: Iterable[pa.RecordBatch], session: Session, target: str) -> Iterator[pa.RecordBatch]:
    """The same rows. It reads up to the first at once, so that it fails before anything is deleted."""
    filled = (batch for batch in batches if len(batch))
    if (first := next(filled, None)) is None:
        refuse_empty(session, target)
        return filled
    return chain([first], filled)
