"""What a statement does to a named thing. Names are as written; `compiler` resolves them."""

import re
from typing import Literal

from msgspec import Struct

FILE = re.compile(r".*(?:/|\.(?:csv|tsv|txt|parquet|jsonl?|ndjson|xlsx|gz|zst)$)", re.IGNORECASE)

Verb = Literal[
    "read",
    "exclude",  # reads it only to leave out rows that it holds: NOT EXISTS, NOT IN, an anti join, EXCEPT
    "bound",  # reads it only for a limit that other rows are compared with, as a watermark is read
    "annotate",  # an index, grant, comment or ANALYZE: it goes with the readers, but takes no rows anywhere
    "read_all",  # ANALYZE or GRANT over every table, or a list of them
    "mention",  # needs it to exist, but not its rows
    "append",
    "merge",  # adds rows and may change or replace others: MERGE with an INSERT, an upsert, REPLACE
    "change",  # only updates rows
    "delete",  # removes some rows
    "alter",
    "empty",
    "cascade",  # empties the tables whose foreign keys lead to this one
    "drop",
    "create",
    "ensure",  # CREATE ... IF NOT EXISTS
    "temporary",
    "read_file",
    "write_file",
    "view",  # defines one; `inner` is what it reads
    "routine",  # defines one; `inner` is what its body does
    "on_write",  # `inner` is what any write to the table also does: a trigger, or a foreign key's check
    "trigger",  # puts one on the table
    "references",
    "foreign_key",  # rows are checked against that table
    "partition",  # the table is part of the one in `inner`
    "call",  # CALL: the routine must be known
    "function",  # it may well be built in
    "create_schema",
    "ensure_schema",
    "drop_schema",
    "define",  # a type or a sequence
    "extension",
    "search_path",  # `name` holds the schemas; empty for the default
    "attach",  # `name` is the alias and the file
    "block",  # `inner` happens, and a search path set there ends with it
    "unseen",  # `name` holds the reason
]
Purpose = Literal["read", "exclude", "bound"]
READS = frozenset({"read", "exclude", "bound"})
CREATES = frozenset({"create", "ensure"})
ROW_WRITES = frozenset({"append", "merge", "change", "delete", "empty"})


class Use(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    verb: Verb
    name: tuple[str, ...]
    inner: "tuple[Use, ...]" = ()
    purpose: Purpose = "read"  # of a function's result, or of a file's rows


def unseen(reason: str) -> Use:
    return Use("unseen", (reason,))
