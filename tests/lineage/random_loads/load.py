"""A load as its author knows it. Every table has the columns `id` and `v`."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Table:
    name: str
    rows: list  # yesterday's
    columns: str = "id integer, v integer"
    is_parent: bool = False  # of a foreign key


@dataclass(eq=False)
class Script:
    """`kind` is one of define, rebuild, reload, empty, append, hub, total, merge and change."""

    kind: str
    statements: list  # as the plain driver runs them
    reads: set  # tables, also those behind views, routines and triggers
    writes: set
    name: str = ""
    bounds: set = field(default_factory=set)  # those of its reads that only leave rows out
    is_clean_up: bool = False  # it goes after the readers of its table
    readers: str | None = None  # in its header
    needs: list = field(default_factory=list)  # scripts that the header names
    variables: set = field(default_factory=set)  # tables whose names the file takes from variables
    declaration: str | None = None  # of dynamic SQL: right, missing, or one of WRONG_DECLARATIONS


WRONG_DECLARATIONS = ("nothing", "no reads", "no writes", "other reads", "no readers")


@dataclass
class Load:
    seed: int
    dialect: str
    is_numbered: bool
    tables: list = field(default_factory=list)  # each before those that its triggers and foreign keys change
    definitions: list = field(default_factory=list)  # statements for the views, routines and triggers in the catalog
    scripts: list = field(default_factory=list)  # in the author's order
    deliveries: list = field(default_factory=list)  # for each night, the rows of each source table
    features: set = field(default_factory=set)
