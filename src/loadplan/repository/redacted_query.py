"""A viewer's query on the repository. It runs on stand-ins for the views, in which errors and code are withheld.

Changing the answer would not do: a `where` clause can spell out a text that it never selects.
"""

import re
from collections.abc import Callable
from typing import Any

from loadplan.model.redaction import WITHHELD
from loadplan.repository.store import ONLY_READ, Store
from loadplan.sql.splitting import split
from loadplan.sql.tokens import SqlError

_WITHHELD = f"case when {{0}} is not null then '{WITHHELD}' end"
_BY_COLUMN = {
    "error_message": _WITHHELD,
    "code": _WITHHELD,
    "error_description": f"case when status in ('blocked', 'skipped', 'not_run') then {{0}} else {_WITHHELD} end",
}


def redacted_query(store: Store, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    text = _one_query(store, sql)
    with store.transaction("read"):
        columns = {
            view: [column[0] for column in store.driver.execute(f"select * from {view} limit 0").description]
            for view in store.open_views
            if view in text.lower()
        }

    def on(stand_in: Callable[[str, list[str]], str]) -> str:
        views = ", ".join(f"{view} as not materialized ({stand_in(view, names)})" for view, names in columns.items())
        return f"{views and 'with'} {views} select * from (\n{text}\n) asked"

    def redacted_view(view: str, names: list[str]) -> str:
        selected = ", ".join(_BY_COLUMN.get(name, "{0}").format(f'"{name}"') + f' as "{name}"' for name in names)
        return f"select {selected} from {store.past_stand_in(view)}"

    # With stand-ins that read nothing, any table that it still reaches is one that it has named past them.
    with store.all_tables_closed():
        store.query(f"{on(store.without_source)} limit 0")
    names, rows = store.query(on(redacted_view))
    return [re.sub(r":\d+$", "", name) for name in names], rows  # SQLite numbers a subquery's equal names


def _one_query(store: Store, sql: str) -> str:
    try:
        (statement,) = split(sql, store.dialect)
    except SqlError as error:
        raise store.query_error(str(error)) from None
    except ValueError:
        raise store.query_error("give one statement.") from None
    if not re.match(r"[( ]*(SELECT|WITH|VALUES|TABLE)\b", statement.outline):
        raise store.query_error(ONLY_READ)
    return statement.text
