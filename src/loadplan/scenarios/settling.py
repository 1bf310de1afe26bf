"""Finding out whether a transaction committed, after a crash or after an error at COMMIT."""

from contextlib import closing, suppress
from pathlib import Path

import msgspec

from loadplan.databases.base import Database, DatabaseError, Impatient, Watcher
from loadplan.databases.pool import adapter
from loadplan.model.states import UNKNOWN_OUTCOME, Checkpoint, Outcome, Receipt
from loadplan.model.topology import Connection


def file_connection(checkpoint: Checkpoint) -> Connection:
    """A file needs no password, so any command can settle it."""
    url = f"{checkpoint.dialect}:///{checkpoint.database}"
    return Connection("receipts", checkpoint.dialect, url, path=checkpoint.database)


def prune_file(connection: Connection, prefix: str) -> None:
    """For a file that was attached, and by now may not be."""
    if Path(connection.path or "").is_file():
        database = adapter(connection.dialect)(connection)
        with suppress(DatabaseError), closing(database), database.client(Impatient()) as client:
            database.receipts.used.add(database.receipts.locate(client, ()))
            database.receipts.prune(client, prefix)


def cut_off(reason: str, checkpoint: Checkpoint | None) -> Outcome:
    """Of work for which no receipt can speak."""
    message = (
        f"it was cut off, and its work may or may not have taken effect: {reason}. Look at the data before a restart."
    )
    return Outcome(UNKNOWN_OUTCOME, message, progress=checkpoint.progress if checkpoint else None)


def settle(database: Database, checkpoint: Checkpoint, watcher: Watcher) -> Receipt | None:
    """Ends what the session left running on the server. Returns its receipt, or None if that can now never commit.

    Only reading the receipt would not do: the old transaction might commit a moment later.
    Raises DatabaseError if the question cannot be settled now, and NoReceiptError if we may not use the table.
    """
    with database.client(watcher) as client:
        receipts = database.receipts
        try:
            receipts.end_backend(client, checkpoint.token)
        except DatabaseError as error:
            if error.lost or checkpoint.transaction is None:  # with a fence, it need not end for us to be sure
                raise
        if checkpoint.transaction is None:
            return None
        receipts.forget()  # what was true of the table before the trouble may not be now
        outcome = receipts.settle(client, receipts.book(client), checkpoint.receipt_token)
    return None if outcome is None else msgspec.json.decode(outcome, type=Receipt)
