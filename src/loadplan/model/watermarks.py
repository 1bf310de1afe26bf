"""What a run tells a step about a watermark table that it writes."""

from typing import Literal

from msgspec import Struct

Rows = list[dict[str, str]]  # SQL literals, by quoted column


class WatermarkTable(Struct, frozen=True):
    connection: str
    name: str  # for messages
    quoted: str
    names: frozenset[str]  # in the readers' code; the columns that they use are among them
    constants: frozenset[str]  # with which the readers may choose their row
    targets: dict[str, str | None]  # that the readers append to, each quoted if it is in the same database
    bound: tuple[str, str] | None  # the column that the watermark limits, and `>` or `>=`
    restart: str  # the instance's command
    has_upper_limit: bool  # so a run for an older date adds no later rows
    is_overtaken: bool  # a later instance has moved it
    on_fall: Literal["fail", "keep"] = "fail"
    earlier: Rows | None = None  # from before the run deleted any
