"""Metrics for Prometheus. Those of runs come from the repository, so they count every machine's."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from loadplan.operations.backfills.reports import BackfillSummary
from loadplan.operations.backfills.status import open_summaries
from loadplan.repository.pulse import outcomes, pulse
from loadplan.web.served import Served

_OF_PLANS = {
    "last_run_failed": (
        "1 if the latest run that ended did so in error, and its instance has not been abandoned.",
        lambda run: run.status == "error" and not run.abandoned_by,
    ),
    "last_run_duration_seconds": ("How long it took.", lambda run: run.end - run.start),
    "last_run_end_timestamp_seconds": ("When it ended.", lambda run: run.end),
    "last_success_timestamp_seconds": ("When a run last succeeded, or 0.", lambda run: run.succeeded_at or 0),
}


class Metrics(Collector):
    def __init__(self, served: Served, last_tick: Callable[[], float | None] | None) -> None:
        self._served, self._last_tick = served, last_tick
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "loadplan_http_request_seconds",
            "Time until the answer began.",
            ["method", "route", "status"],
            registry=self.registry,
            buckets=[0.01, 0.03, 0.1, 0.3, 1, 3, 10],
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._served.workspace() as workspace:
            store, project = workspace.repository.store, workspace.project
            live, ended = pulse(store, project).live, outcomes(store, project)
            backfills = open_summaries(workspace)
        yield from _backfill_metrics(backfills)
        runs = GaugeMetricFamily("loadplan_live_runs", "Runs that have not ended.", labels=["status"])
        for status in ("waiting", "running"):
            runs.add_metric([status], sum(run.status == status for run in live))
        yield runs
        for name, (text, value) in _OF_PLANS.items():
            family = GaugeMetricFamily(f"loadplan_{name}", text, labels=["plan", "context"])
            for run in ended:
                family.add_metric([run.plan, run.context], value(run))  # type: ignore[no-untyped-call]
            yield family
        if self._last_tick:
            text = "When the scheduler last looked at its schedules, or 0."
            yield GaugeMetricFamily("loadplan_scheduler_tick_timestamp_seconds", text, self._last_tick() or 0)


def _backfill_metrics(backfills: list[BackfillSummary]) -> Iterator[GaugeMetricFamily]:
    labels = ["backfill", "plan", "context", "state"]
    dates = GaugeMetricFamily("loadplan_backfill_remaining_dates", "Dates that it has yet to load.", labels=labels)
    for each in backfills:
        dates.add_metric([str(each.backfill), each.plan, each.context or "", each.state], each.remaining)
    yield dates
    halted = sum(each.state != "running" for each in backfills)
    yield GaugeMetricFamily("loadplan_halted_backfills", "Backfills that have dates left, and are not running.", halted)
