"""Looks up instances by their load dates."""

from loadplan.repository.store import Store


def load_date_at(store: Store, timestamp: str) -> str | None:
    """None if no instance has that load_timestamp."""
    [(day,)] = store.rows("load_date_at", {"load_timestamp": timestamp})
    return day and str(day)


def accepted_before_date(store: Store, project: str, check: str, day: str) -> list[tuple[int, str]]:
    """The instances for earlier dates in which this check was accepted, each with the step."""
    rows = store.rows("accepted_before_date", {"action": f"accept {check}", "project": project, "load_date": day})
    return [(instance, step) for instance, step in rows]
