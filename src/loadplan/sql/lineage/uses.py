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
    "read_all",  # ANALYZE or GRANT over every table, or a read of the catalog, with its name unless in an EXISTS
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
    "dependents",  # drops what depends on the thing that `inner` names
    "next_value",  # draws from a sequence
    "last_value",  # reads the value that was last drawn from a sequence; with no name, from any
    "set_value",
    "restart",  # sets the sequences behind a table's columns
    "read_file",
    "write_file",
    "view",  # defines one; `inner` is what it reads
    "routine",  # defines one; `inner` is what its body does
    "on_write",  # `inner` is what a write with that `effect` also does: a trigger, a default, a key's check
    "on_read",  # `inner` is what a read of the table also does: a policy
    "key_action",  # like on_write, but part of the definition of the table that `inner` writes
    "trigger",  # puts one on the table
    "references",
    "foreign_key",  # rows are checked against that table
    "partition",  # the table is part of the one in `inner`
    "call",  # CALL: the routine must be known
    "function",  # it may well be built in
    "needs_routine",  # needs it to exist, but does not run it
    "routine_body",  # runs it under another name
    "drop_routine",
    "spellings",  # `name` holds operators, ::types, .columns and names of common functions; any may call a routine
    "hook",  # `inner` is what the spelling in `name` calls; every statement may use the empty one
    "create_schema",
    "ensure_schema",
    "drop_schema",
    "mention_schema",
    "define",  # a type or a sequence
    "extension",
    "search_path",  # `name` holds the schemas; empty for the default
    "attach",  # `name` is the alias and the file
    "commit",
    "rollback",
    "discard",  # drops the temporary tables
    "enforce_keys",  # SQLite's foreign keys are off until then
    "block",  # `inner` happens, and a search path set there ends with it
    "compare",  # looks for the rows of the first block in `inner` that the second lacks, or has with other values
    "examine",  # does more than look values up in the first block in `inner`, in a statement that reads the second
    "lookup",  # joins the second block in `inner` to the rows of the first
    "carry",  # fills columns from a lookup in `inner`; `name` holds the last ColumnTest that counts, and the columns
    "carry_unnamed",  # the same for columns of unknown names; `name` lists those that they are not
    "test",  # `name` holds a ColumnTest, and the columns of `inner` that it is applied to
    "select",  # `name` holds the columns that a query takes from its sources
    "compute",  # `name` holds the columns of a query's result that are more than a copy of one column
    "take",  # `name` holds a ColumnUse, and the columns of `inner` that are used so
    "alias",  # `name` holds a column, and the name under which it is passed on
    "rename",  # gives the table the name in `inner`
    "insert",  # each name in `inner` is a Shape of the rows that it inserts into the table
    "slice",  # `inner` names the table that `select *` copies, then each column with the constants that it is held to
    "columns",  # the first name in `inner` lists those of a new table, and each other name a unique key
    "skips",  # an insert leaves out the rows that the table has; the name in `inner` lists the columns that it matches
    "attributes",  # an insert takes more than a key from its source
    "literals",  # each name in `inner` holds a column of an insert, and the constants that it gets
    "constants",  # an insert takes its rows from no table, file or variable of procedural code
    "guard",  # what `inner` reads decides whether procedural code does its work
    "advance",  # computes new values of the table's rows from their old ones
    "accumulate",  # adds to a stored value or scales it, and would do so again
    "purge",  # its delete removes only rows below a limit, as for retention
    "on_conflict",  # an insert that relies on the table's unique keys
    "unique_key",  # gives the table one
    "strict",  # its CREATE fails if the table exists, or its DROP fails if it does not
    "object",  # `name` holds an ObjectAction, an ObjectKind and the object's name; `inner` names its tables, if known
    "version",  # the name in `inner` holds the routine's signature, and a digest of its text
    "unseen",  # `name` holds the reason, and then the verb if that much is known
]
Purpose = Literal["read", "exclude", "bound"]
# From the surest sign of a search for changes to the weakest: against another column, for null, or any condition.
ColumnTest = Literal["compare", "missing", "filter"]
# In a value, in a value but perhaps of another table, to match a row of another table, or in any other condition.
# A `choice` is the result of a subquery in a filter; "*" if that is one value.
# The last two name no columns: a query picks the table's rows by their order, or stores values with the opposite sign.
ColumnUse = Literal["value", "unclear", "match", "condition", "choice", "ranked", "negated"]
ObjectAction = Literal["create", "ensure", "drop", "alter"]  # to enable is to create a switch, to disable is to drop it
# A unique index is a constraint, and a rule or a policy a trigger. The other objects belong to no table.
ObjectKind = Literal["index", "constraint", "trigger", "switch", "default", "partition", "other"]
READS = frozenset({"read", "exclude", "bound"})
# These say more about uses that are listed too.
COLUMN_NOTES = frozenset({"carry", "carry_unnamed", "test", "select", "compute", "take", "alias"})
_TABLE_NOTES = frozenset({"advance", "purge", "on_conflict", "unique_key", "rename", "insert", "attributes", "strict"})
NOTES = COLUMN_NOTES | _TABLE_NOTES | {"compare", "examine", "lookup", "guard", "slice", "columns", "constants"}
NOTES |= {"accumulate", "object", "version", "literals", "skips"}
CREATES = frozenset({"create", "ensure"})
ROW_WRITES = frozenset({"append", "merge", "change", "delete", "empty"})


class Effect(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """The kinds of change that a write makes, or that a definition reacts to. No columns means any."""

    events: tuple[str, ...]  # INSERT, UPDATE, DELETE, TRUNCATE, REFRESH; DEFAULT if columns may get their defaults
    given: tuple[str, ...] = ()  # the columns that an insert lists, or the one that a default is for
    updated: tuple[str, ...] = ()


ALONE = Effect(())  # of a write that reaches no trigger and no partition


class Use(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    verb: Verb
    name: tuple[str, ...]
    inner: "tuple[Use, ...]" = ()
    purpose: Purpose = "read"  # of a function's result, or of a file's rows
    effect: Effect | None = None
    until_commit: bool = False  # of a temporary table or a search path
    is_lookup: bool = False  # of a read that plainly only looks values up


def unseen(reason: str) -> Use:
    return Use("unseen", (reason,))


def setting(verb: Verb, name: str) -> Use:
    """A setting that outlasts the session is ordered as a table is. SQLite itself shows its settings as such tables."""
    return Use(verb, (name.lower() if name.startswith("pragma_") else f"setting {name.lower()}",))


DROPS_DATABASE = unseen("it drops a database, which another connection of the project may use")
RUNS_PROGRAM = unseen("it copies through a program")
