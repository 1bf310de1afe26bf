"""The load date that went with a load's timestamp."""

from loadplan.repository.store import Store


def load_date_at(store: Store, timestamp: str) -> str | None:
    """None if no instance has that load_timestamp."""
    [(day,)] = store.rows("load_date_at", {"load_timestamp": timestamp})
    return day and str(day)
