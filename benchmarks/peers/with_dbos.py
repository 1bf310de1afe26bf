"""No-op DBOS steps, checkpointed in SQLite with a write-ahead log. Arguments: chain|fan STEPS [POSTGRESQL_URL]"""

import asyncio
import sqlite3
import sys
from contextlib import closing

from dbos import DBOS

SHAPE, STEPS = sys.argv[1], int(sys.argv[2])
URL = sys.argv[3] if sys.argv[3:] else "sqlite:///dbos.db"

with closing(sqlite3.connect("dbos.db")) as file:
    file.execute("pragma journal_mode = wal")
# The short polling interval keeps its shutdown from waiting a second.
settings = {"log_level": "WARNING", "enable_otlp": False, "notification_listener_polling_interval_sec": 0.02}
DBOS(config={"name": "benchmark", "system_database_url": URL, **settings})


@DBOS.step()
def nothing():
    return True


@DBOS.step()
async def nothing_yet():
    return True


@DBOS.workflow()
def in_series():
    return [nothing() for _ in range(STEPS)]


@DBOS.workflow()
async def on_eight_slots():
    free = asyncio.Semaphore(8)

    async def in_turn():
        async with free:
            return await nothing_yet()

    return await asyncio.gather(*(in_turn() for _ in range(STEPS)))


DBOS.launch()
results = in_series() if SHAPE == "chain" else asyncio.run(on_eight_slots())
DBOS.destroy()
sys.exit(sum(results) != STEPS)
