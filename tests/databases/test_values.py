"""No value changes a statement, wherever it stands."""

import random

PIECES = [
    *"'\"`\\;\n\r\t %?é😀\u00a0\u2028",
    "$$",
    "$a$",
    "$_$",
    "$",
    "--",
    "/*",
    "*/",
    "${v0}",
    "\\'",
    "\\n",
    "''",
    "x",
]
SHARED = ["@", "'@'", "substr('<''@>', 3, length(@))", "/* @ */ @ -- @\n"]
QUOTES = ["E'@'", "$$@$$", "$a$@$a$"]
PLACES = {"sqlite": SHARED, "duckdb": SHARED + QUOTES, "postgresql": [*SHARED, *QUOTES, "E''\n'@'"]}


def test_hostile_values_come_back_exactly(psql_like):
    chance = random.Random(7)
    texts = [*PIECES, *("".join(chance.choices(PIECES, k=chance.randint(2, 7))) for _ in range(40))]
    values = {f"v{number}": text for number, text in enumerate(texts)}
    psql_like.configure(f"variables: {{{', '.join(f'{name}: {{}}' for name in values)}}}")
    statements, expected = ["create table t (n int, v text)"], []

    def add(value, statement):
        statements.append(statement.replace("#", str(len(expected))).replace("@", f"${{{name}}}"))
        expected.append(value)

    for name, value in values.items():
        for place in PLACES[psql_like.dialect]:
            insert = f"insert into t values (#, {place})"
            add(value, insert)
            if psql_like.dialect == "postgresql":
                add(value, f"do $b$ begin {insert}; end $b$")
                quoted = insert.replace("'", "''")
                add(value, f"create procedure p#() language sql as '{quoted}'; call p#()")
        add(value, f'create table {name} ("c@" int)')
        columns = f"pragma_table_info('{name}')"
        if psql_like.dialect == "postgresql":
            columns = f"(select attname as name from pg_attribute where attrelid = '{name}'::regclass and attnum = 1) a"
        statements.append(f"insert into t select {len(expected) - 1}, substr(name, 2) from {columns}")
    report = psql_like.script(";\n".join(statements), variables=values)
    assert report.status == "done", report.error
    assert psql_like.column("select v from t order by n") == expected


def test_values_keep_their_types(psql_like):
    psql_like.configure("""
        variables:
          n: {type: number, default: -5}
          day: {type: date, default: 2027-03-01}
          flag: {type: boolean, default: true}
          nothing: {nullable: true}
    """)
    report = psql_like.script("""
        create table t as select 10-${n} as a, cast(${day} as text) as b, '${day:%Y%m}' as c, ${nothing} is null as d
        where ${flag}
    """)
    assert report.status == "done", report.error
    assert psql_like.query("select * from t") == [(15, "2027-03-01", "202703", True)]
    assert "is null" in psql_like.script("select '${nothing}'").error


def test_a_negative_number_where_brackets_are_not_allowed(psql_like):
    psql_like.configure("variables: {n: {type: number, default: -5}}")
    text = "create sequence s increment by ${n} minvalue -9 maxvalue ${n}; create table t as select nextval('s')"
    if psql_like.dialect == "sqlite":
        text = "pragma cache_size=${n}; create table t as select * from pragma_cache_size"
    assert psql_like.script(text).error is None
    assert psql_like.column("select * from t") == [-5]


def test_safe_places_in_plpgsql_are_not_refused(on):
    bench = on("postgresql", "variables: {n: {type: number, default: 2}}")
    report = bench.script("""
        create function f(language text) returns setof int language plpgsql
          as $$ begin return query (select ${n} * 10); end $$;
        create table t as select f('');
        do $$ begin for i in 1..${n} loop execute 'insert into t values ($1)' using i * ${n}; end loop; end $$
    """)
    assert report.status == "done", report.error
    assert bench.column("select * from t order by 1") == [2, 4, 20]
