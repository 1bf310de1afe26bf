"""What a run tells a mapping about a later step that appends the rows which it stages."""

from typing import Literal

from msgspec import Struct


class FileFeed(Struct, frozen=True):
    step: str
    table: str  # that the step appends to
    label: str  # a digest of that table, and of the variables that tell its loads apart
    date_use: Literal["labels", "selects", "deletes"] | None  # what the steps after the mapping do with the load date
    not_appended: tuple[int, ...]  # the latest instances, if their staged rows have not reached the table
    sql_name: str | None  # of the table, if it is in the mapping's database
    is_created: bool  # the step creates the table if it is missing
    is_empty: bool = False
