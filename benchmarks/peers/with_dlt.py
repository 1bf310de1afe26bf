"""Loads db.duckdb with dlt, through Arrow and Parquet. Arguments: CSV_OR_URL append|merge [BACKEND]"""

import sys

import dlt

source, disposition, *backend = sys.argv[1:]
if backend:
    from dlt.sources.sql_database import sql_table

    rows = sql_table(source.replace("://", "+psycopg2://"), "s", backend=backend[0], chunk_size=100_000)
else:
    from pyarrow import csv

    @dlt.resource
    def rows():
        yield from csv.open_csv(source, csv.ReadOptions(block_size=16 << 20))


pipeline = dlt.pipeline("bench", pipelines_dir="state", destination=dlt.destinations.duckdb("db.duckdb"))
key = "id" if disposition == "merge" else None
pipeline.run(rows, table_name="t", write_disposition=disposition, primary_key=key, loader_file_format="parquet")
