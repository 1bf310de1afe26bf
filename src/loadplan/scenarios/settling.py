"""Finding out whether a transaction committed, after a crash or after an error at COMMIT."""

import msgspec

from loadplan.databases.base import Database, DatabaseError, Watcher
from loadplan.model.states import Checkpoint, Receipt
from loadplan.model.topology import Connection


def file_connection(checkpoint: Checkpoint) -> Connection:
    """A file needs no password, so any command can settle it."""
    url = f"{checkpoint.dialect}:///{checkpoint.database}"
    return Connection("receipts", checkpoint.dialect, url, path=checkpoint.database)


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
