"""Load plans for data warehouses. Start from `Project`."""

# Names load on first use: worker processes import this package too, and must start fast.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from loadplan.model.errors import InvalidError, LoadplanError, Mistake, RefusedError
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
    from loadplan.scenarios.worker import Session

__all__ = [
    "BundleReport",
    "CheckReport",
    "Deployment",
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

        for home in ("scenarios.worker", "model.errors", "operations.reports", "operations.project"):
            if found := vars(import_module(f"loadplan.{home}")).get(name):
                return found
    raise AttributeError(f"module 'loadplan' has no attribute '{name}'")
