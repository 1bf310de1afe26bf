"""The repository's verbs for alerts and their deliveries, in one project."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import asdict

from loadplan.model.specs import AlertKind
from loadplan.repository.records import Run
from loadplan.repository.scoped import Scoped


class Alert(Struct):
    """In the order of lp_alerts' columns."""

    id: int
    project: str
    topic: str
    kind: AlertKind
    plan: str
    context: str | None
    instance_id: int | None
    run_number: int | None
    title: str
    body: str
    at: float
    may_quote_data: bool = False  # its body is from format 1


class Delivery(Struct):
    alert_id: int
    target: str
    tries: int
    due: float | None
    sent: float | None
    error: str | None


class Watch(Struct):
    since: float
    watched_to: float
    url: str | None


def topic_of(run: Run) -> str:
    """As runs_without_alert spells it."""
    return f"run {run.id}"


class Alerts(Scoped):
    def add(self, alert: Alert, targets: Iterable[str]) -> bool:
        """False if its topic has been raised before."""
        with self.store.transaction():
            added = self._rows("add_alert", **asdict(alert))
            for target in targets if added else ():
                self._change("add_delivery", alert_id=added[0][0], target=target, at=alert.at)
        return bool(added)

    def recent(self, plan: str | None, context: str | None, limit: int) -> list[Alert]:
        return [Alert(*row) for row in self._rows("recent_alerts", plan=plan, context=context or "", limit=limit)]

    def deliveries(self, alert: Alert) -> list[Delivery]:
        return [Delivery(*row) for row in self._rows("deliveries_of_alert", id=alert.id)]

    def due(self, now: float, topic: str | None = None) -> list[tuple[Delivery, Alert]]:
        return [(Delivery(*row[:6]), Alert(*row[6:])) for row in self._rows("due_deliveries", now=now, topic=topic)]

    def claim(self, delivery: Delivery, until: float) -> bool:
        """False if someone else has since it was read."""
        return self._change("claim_delivery_if_due", until=until, **asdict(delivery))

    def end(self, delivery: Delivery) -> None:
        self._change("end_delivery_unless_sent", **asdict(delivery))

    def drop_older(self, before: float) -> None:
        self._change("drop_old_alerts", before=before)

    def begin_watch(self, at: float, url: str | None) -> None:
        self._change("begin_watch", at=at, url=url)

    def watch(self) -> Watch | None:
        return next((Watch(*row) for row in self._rows("watch")), None)

    def advance_watch(self, at: float) -> None:
        self._change("advance_watch", at=at)

    def runs_without_alert(self, since: float) -> list[Run]:
        """Those that have ended since, and not `done`."""
        return [Run(*row) for row in self._rows("runs_without_alert", since=since)]
