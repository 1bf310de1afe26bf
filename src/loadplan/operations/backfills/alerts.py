"""Alerts about a backfill itself. A date that fails raises its run's alert."""

from loadplan.model.specs import AlertKind
from loadplan.operations.schedules.alerting import Alerter
from loadplan.repository.alerts import Alert
from loadplan.repository.backfills import Backfill

_HOW = {"error": "was refused", "blocked": "is held back", "incomplete": "is incomplete"}


def add_alert(alerter: Alerter, backfill: Backfill, kind: AlertKind) -> Alert | None:
    """Once for each time that it comes to its state."""
    how = _HOW.get(backfill.state, f"was {backfill.state}")
    at = f" at {backfill.load_date}" if backfill.load_date else ""
    body = f"Backfill {backfill.id}, from {backfill.first} to {backfill.last}, {how}{at}: {backfill.reason}"
    topic = f"backfill {backfill.id} {backfill.owner} {backfill.state}"
    return alerter.add(topic, kind, backfill.plan, backfill.context, f"backfill {backfill.id} {how}", body[:2000])
