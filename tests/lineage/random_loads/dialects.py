"""Each database's spelling of what the generator needs. Most functions return a list of statements."""

DIALECTS = ("duckdb", "sqlite", "postgresql", "mariadb")
WITH_TRIGGERS = WITH_CASCADES = ("sqlite", "postgresql", "mariadb")
WITH_PROCEDURES = WITH_EXECUTE = ("postgresql", "mariadb")
WITH_TABLE_FUNCTIONS = ("duckdb", "postgresql")


def rebuild(dialect, table, query):
    if dialect in ("duckdb", "mariadb"):
        return [f"create or replace table {table} as {query}"]
    return [f"drop table if exists {table}", f"create table {table} as {query}"]


def empty(dialect, table, truncates):
    return [f"truncate table {table}" if truncates and dialect != "sqlite" else f"delete from {table}"]


def merge(dialect, table, query, is_standard):
    rows = f"select id, max(v) as v from ({query}) q group by id"
    if dialect == "mariadb":
        return [f"insert into {table} select * from ({rows}) s on duplicate key update v = s.v"]
    if is_standard and dialect != "sqlite":
        actions = "when matched then update set v = s.v when not matched then insert values (s.id, s.v)"
        return [f"merge into {table} using ({rows}) s on {table}.id = s.id {actions}"]
    return [f"insert into {table} {rows} on conflict (id) do update set v = excluded.v"]


def view(dialect, name, query):
    if dialect == "sqlite":
        return [f"drop view if exists {name}", f"create view {name} as {query}"]
    return [f"create or replace view {name} as {query}"]


def table_function(dialect, name, query):
    if dialect == "duckdb":
        return [f"create or replace macro {name}() as table {query}"]
    body = f"select q.id::integer, q.v::integer from ({query}) q"
    return [f"create or replace function {name}() returns table (id integer, v integer) language sql as $$ {body} $$"]


def procedure(dialect, name, statements):
    body = f"begin {'; '.join(statements)}; end"
    if dialect == "postgresql":
        body = f"language plpgsql as $$ {body} $$"
    return [f"create or replace procedure {name}() {body}"]


def insert_trigger(dialect, name, table, statement):
    head = f"create trigger {name} after insert on {table} for each row"
    if dialect != "postgresql":
        return [f"{head} begin {statement}; end"]
    function = f"create function {name}() returns trigger language plpgsql as $$ begin {statement}; return null; end $$"
    return [function, f"{head} execute function {name}()"]


def execute(dialect, statements):
    """The text is computed, so that only the database knows it."""
    texts = [f"lower('{statement.upper()}')" for statement in statements]
    if dialect == "mariadb":
        return [f"execute immediate {text}" for text in texts]
    return [f"do $$ begin {' '.join(f'execute {text};' for text in texts)} end $$"]
