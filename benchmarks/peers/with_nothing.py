"""The floor: the scripts of each folder named, on four threads, with no orchestrator. Arguments: URL FOLDER..."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

URL, own = sys.argv[1], threading.local()

if URL.startswith("duckdb"):
    import duckdb

    database = duckdb.connect(URL.partition(":///")[2])
    connect = database.cursor
else:
    import psycopg

    def connect():
        return psycopg.connect(URL, autocommit=True)


def execute(script):
    if not hasattr(own, "connection"):
        own.connection = connect()
    own.connection.execute(script.read_text())


with ThreadPoolExecutor(4) as threads:
    for folder in sys.argv[2:]:
        list(threads.map(execute, sorted(Path(folder).glob("*.sql"))))
if URL.startswith("duckdb"):
    database.close()
