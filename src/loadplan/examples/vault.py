"""Writes the demo's loaders and source files: a wholesaler's Data Vault."""

from collections.abc import Iterator
from datetime import date, timedelta
from random import Random

# Each source: its rows, the columns of its two satellites, and the sources that it refers to.
MODEL = {
    "region": (4, "name", "status", ""),
    "store": (12, "name city", "status", "region"),
    "employee": (60, "name hired_on", "salary", "store"),
    "customer": (200, "name city", "segment", "region"),
    "contract": (80, "signed_on", "status credit_limit", "customer"),
    "supplier": (20, "name city", "rating", "region"),
    "category": (8, "name", "status", ""),
    "product": (120, "name weight", "price", "category supplier"),
    "depot": (5, "name city", "capacity", "region"),
    "carrier": (6, "name", "rating", ""),
    "campaign": (10, "name starts_on", "budget", ""),
    "purchase": (150, "ordered_on quantity", "status", "supplier product"),
    "stock": (240, "counted_on", "quantity", "depot product"),
    "sale": (500, "ordered_on", "status", "customer employee campaign"),
    "sale_line": (1200, "quantity", "price", "sale product"),
    "shipment": (450, "sent_on weight", "status", "sale carrier"),
    "invoice": (400, "issued_on amount", "status", "sale customer"),
    "payment": (350, "paid_on amount", "status", "invoice"),
    "refund": (30, "paid_on amount", "status", "payment"),
    "ticket": (90, "opened_on", "status rating", "customer employee"),
}
CHOICES = {
    "city": ["Basel", "Ghent", "Graz", "Leeds", "Lyon", "Porto", "Turku"],
    "segment": ["hotel", "restaurant", "retail"],
    "status": ["open", "active", "closed"],
}
MONEY = {"amount", "budget", "credit_limit", "price", "salary"}
BAD_INVOICE, BAD_AMOUNT, MENDED_AMOUNT = 217, '"49,90"', "49.90"

STAGE = """\
-- Keeps each version of a row that inbox/{source}.csv has delivered.
create table if not exists stage_{source} ({declared}, load_timestamp timestamp);

insert into stage_{source}
select *, ${{load_timestamp}} from (
    select {cast}
    from read_csv('inbox/{source}.csv', header = true, all_varchar = true)
    except
    select * exclude (load_timestamp) from stage_{source}
    qualify row_number() over (partition by {source}_id order by load_timestamp desc) = 1
);
"""
HUB = """\
create table if not exists hub_{source} ({source}_key text, {source}_id integer, load_timestamp timestamp);

insert into hub_{source}
select distinct md5({source}_id::text), {source}_id, ${{load_timestamp}}
from stage_{source}
anti join hub_{source} using ({source}_id);
"""
LINK = """\
create table if not exists link_{source}_{other} ({source}_key text, {other}_key text, load_timestamp timestamp);

insert into link_{source}_{other}
select distinct {source}_key, {other}_key, ${{load_timestamp}}
from stage_{source}
join hub_{source} using ({source}_id)
join hub_{other} using ({other}_id)
anti join link_{source}_{other} using ({source}_key, {other}_key);
"""
SATELLITE = """\
create table if not exists sat_{name} ({source}_key text, {declared}, load_timestamp timestamp);

insert into sat_{name}
select *, ${{load_timestamp}} from (
    select {source}_key, {columns}
    from stage_{source} staged join hub_{source} using ({source}_id)
    qualify row_number() over (partition by {source}_key order by staged.load_timestamp desc) = 1
    except
    select {source}_key, {columns} from sat_{name}
    qualify row_number() over (partition by {source}_key order by load_timestamp desc) = 1
);
"""


def files() -> Iterator[tuple[str, str]]:
    """Each path and its text."""
    for source, (rows, details, state, others) in MODEL.items():
        columns = [f"{source}_id", *details.split(), *state.split(), *(f"{other}_id" for other in others.split())]
        cast = ", ".join(f"trim({column})::{_type(column)}" for column in columns)
        yield f"scenarios/stage/{source}.sql", STAGE.format(source=source, declared=_declared(columns), cast=cast)
        yield f"scenarios/hub/{source}.sql", HUB.format(source=source)
        for other in others.split():
            yield f"scenarios/link/{source}_{other}.sql", LINK.format(source=source, other=other)
        for name, own in ((f"{source}_details", details.split()), (f"{source}_state", state.split())):
            text = SATELLITE.format(source=source, name=name, declared=_declared(own), columns=", ".join(own))
            yield f"scenarios/sat/{name}.sql", text
        chance = Random(source)
        lines = [columns, *([_value(source, n, column, chance) for column in columns] for n in range(1, rows + 1))]
        yield f"inbox/{source}.csv", "".join(",".join(line) + "\n" for line in lines)


def _type(column: str) -> str:
    if column in MONEY:
        return "decimal(12, 2)"
    return "date" if column.endswith("_on") else "text" if column == "name" or column in CHOICES else "integer"


def _declared(columns: list[str]) -> str:
    return ", ".join(f"{column} {_type(column)}" for column in columns)


def _value(source: str, number: int, column: str, chance: Random) -> str:
    def one_to(most: int) -> int:
        return int(chance.random() * most) + 1  # random() alone gives the same numbers in every Python

    if column.endswith("_id"):
        return str(number if column == f"{source}_id" else one_to(MODEL[column.removesuffix("_id")][0]))
    if (source, number, column) == ("invoice", BAD_INVOICE, "amount"):
        return BAD_AMOUNT
    if column in MONEY:
        return f"{one_to(500_000) / 100:.2f}"
    if column in CHOICES:
        return CHOICES[column][one_to(len(CHOICES[column])) - 1]
    if column.endswith("_on"):
        return str(date(2026, 1, 1) + timedelta(one_to(300)))
    return f"{source.title()} {number}" if column == "name" else str(one_to(5 if column == "rating" else 90))
