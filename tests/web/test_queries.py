"""What a user's query on the repository can reach."""

import pytest
from msgspec.structs import replace
from support.server import PASSWORD

from loadplan.repository.store import view_names
from loadplan.web import served

CLOSED = [
    "select * from lp_users",
    'select digest from "lp_credentials"',
    "select count(*) from LP_USERS",
    "with v_runs as (select password from lp_users) select * from v_runs",
    "select 1 from v_runs where exists (select 1 from lp_users where password like '$%')",
    "select password from (select cast(null as text) as password) a full join lp_users using (password)",
    "select * from v_audit",
    "select * from lp_audit",
    "select 1; select * from lp_users",
    "delete from lp_users",
]
CLOSED_ON = {
    "sqlite": [
        "select * from dbstat",
        "select * from pragma_database_list",
        "attach 'x.db' as x",
        "vacuum into 'x.db'",
    ],
    "postgresql": [
        "select query_to_xml('select * from lp_users', true, true, '')",
        "select table_to_xml('lp_users', true, true, '')",
        "select * from ts_stat('select to_tsvector(password) from lp_users')",
        "select pg_read_file('PG_VERSION')",
        "select ('PG_VERSION'::text).pg_read_file",
        "select * from pg_ls_dir('.')",
        "select set_config('statement_timeout', '0', false)",
        "select pg_advisory_lock(1)",
        "select * from pg_stats",
        "select * from pg_authid",
        "select 1) a, (select * from lp_users",
        "with gone as (delete from lp_users returning *) select * from gone",
        "copy lp_users to stdout",
    ],
}
OPEN_ON = {
    "sqlite": "select strftime('%Y', start_time) > '2000' as ok from v_runs",
    "postgresql": (
        "select to_char(max(start_time), 'YYYY') || 1 > '2000' and count(*) over () = 1 as ok from v_runs "
        "where start_time::date > current_date - 2 and date_trunc('day', end_time) > now() - interval '2 days'"
    ),
}


def ask(api, query):
    return api.http("viewer").post("/api/repository/sql", json={"query": query})


def test_it_reads_the_views_and_nothing_of_users(either_repository, api, bench):
    bench.project.change_user("admin", password=PASSWORD)
    bench.run("steps: [{name: a, serial: []}]")
    for query in [*CLOSED, *CLOSED_ON[either_repository]]:
        answer = ask(api, query)
        assert (answer.status_code, "argon2" in answer.text) == (400, False), query
    for view in set(view_names()) - {"v_audit"}:
        assert ask(api, f"select * from {view}").status_code == 200, view
    assert ask(api, OPEN_ON[either_repository]).json() == [{"ok": True}]
    assert ask(api, "-- mine\nselect plan, plan, '100%;--' as p from v_runs; -- all").json() == [
        {"plan": "p", "plan_": "p", "p": "100%;--"}
    ]
    assert len(bench.project.users()) == 4


@pytest.mark.parametrize(
    ("limits", "selected", "words"),
    [({"seconds": 0.2}, "count(*)", "cancelled after 0.2 s"), ({"size": 100_000}, "*", "too large")],
)
def test_it_cannot_go_on_for_ever(either_repository, make_api, monkeypatch, limits, selected, words):
    monkeypatch.setattr(served, "QUERY_LIMITS", replace(served.QUERY_LIMITS, **limits))
    api = make_api()
    endless = f"with recursive n(i) as (select 1 union all select i + 1 from n) select {selected} from n"
    assert words in ask(api, endless).json()["error"]
    assert ask(api, "select 1 as one").json() == [{"one": 1}]
