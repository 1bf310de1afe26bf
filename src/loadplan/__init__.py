"""Load plans for data warehouses. Start from `Project`."""

# Names load on first use: worker processes import this package too, and must start fast.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from loadplan.model.errors import InvalidError, LoadplanError, Mistake, RefusedError
    from loadplan.operations.designing.reports import Edit
    from loadplan.operations.project import Project
    from loadplan.operations.reports import (
        BundleReport,
        CheckReport,
        Deployment,
        Event,
        FileChange,
        Forecast,
        Notice,
        PlanOutline,
        Preview,
        PurgeReport,
        RunReport,
        RunSummary,
        SessionReport,
        StepReport,
        VersionReport,
        WindowReport,
    )
    from loadplan.remote.client import Client
    from loadplan.scenarios.worker import Session

__all__ = [
    "BundleReport",
    "CheckReport",
    "Client",
    "Deployment",
    "Edit",
    "Event",
    "FileChange",
    "Forecast",
    "InvalidError",
    "LoadplanError",
    "Mistake",
    "Notice",
    "PlanOutline",
    "Preview",
    "Project",
    "PurgeReport",
    "RefusedError",
    "RunReport",
    "RunSummary",
    "Session",
    "SessionReport",
    "StepReport",
    "VersionReport",
    "WindowReport",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        from importlib import import_module

        reports = "operations.reports", "operations.designing.reports"
        for home in ("scenarios.worker", "model.errors", *reports, "operations.project", "remote.client"):
            if found := vars(import_module(f"loadplan.{home}")).get(name):
                return found
    raise AttributeError(f"module 'loadplan' has no attribute '{name}'")
