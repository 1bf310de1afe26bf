"""The floor: the scripts of each folder named, on four threads, with no orchestrator. Arguments: FOLDER..."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb


def execute(script):
    with database.cursor() as cursor:
        cursor.execute(script.read_text())


with duckdb.connect("vault.duckdb") as database, ThreadPoolExecutor(4) as threads:
    for folder in sys.argv[1:]:
        list(threads.map(execute, sorted(Path(folder).glob("*.sql"))))
