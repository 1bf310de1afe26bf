from contextlib import closing

import pytest
from lineage.random_loads.dialects import DIALECTS
from support.workbench import connect_to_mysql


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture
def server_url(request, dialect):
    """Of a new database with a witness, or None for one that lives in a file."""
    url = None if dialect in ("duckdb", "sqlite") else request.getfixturevalue(dialect).new_database()
    if dialect != "mariadb":
        yield url
        return
    with closing(connect_to_mysql(url)) as connection, connection.cursor() as cursor:
        if not cursor.execute("select 1 from mysql.plugin where name = 'metadata_lock_info'"):
            cursor.execute("install soname 'metadata_lock_info'")
        cursor.execute("set global innodb_file_per_table = off")  # to make a file for each table takes long
        yield url
        cursor.execute("set global innodb_file_per_table = default")
