"""What a run tells a step about a table to which an incremental load appends. SQL may hold placeholders."""

from msgspec import Struct

ColumnKey = str | int  # a name in lower case, or a position, which counts from the end if it is negative


class LimitedRead(Struct, frozen=True):
    """The parts of a statement that takes the rows above a watermark table's value."""

    step: str
    statement: str
    column: str
    bound: str
    rows: str  # its FROM and WHERE clauses, without that bound


class LimitedLoads(Struct, frozen=True):
    """The steps of a run that go by one watermark, or by the load date. A repair has to cover them all."""

    tables: dict[str, bool] = {}  # that keep their rows, each with whether a repeat doubles them
    writers: tuple[str, ...] = ()  # of those tables
    readers: tuple[str, ...] = ()  # of the watermark


class Increment(Struct, frozen=True):
    statement: str  # the text of the one that appends
    name: str  # for messages
    quoted: str
    limited: tuple[ColumnKey, ...]  # the first of these that the table has takes the values that the load limits
    columns: tuple[str, ...]  # that the statement fills; none for all
    stamps: frozenset[ColumnKey]  # whose values may differ when a row is loaded again
    constants: dict[ColumnKey, str]  # that all its rows have
    window: tuple[str, ...]  # comparisons that the limited column passes in all its rows, if any are known
    is_dated: bool  # if not, a watermark limits it
    days: int | None  # by which its rows' date follows the load date, if that is known
    repeats_bound: bool  # it takes the rows at the watermark again by design
    is_shared: bool  # other loads may rightly add equal rows
    watermark: str | None  # the table, for messages
    stagers: tuple[str, ...]  # the steps that would stage other rows if they ran again
    read: LimitedRead | None = None  # if the table gets all the rows that it takes
    loads: LimitedLoads = LimitedLoads()
    is_done: dict[str, bool] = {}  # for the other steps of `loads`, when this one began
