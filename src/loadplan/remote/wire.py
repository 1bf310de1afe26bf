"""What is sent besides the operations' own reports."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct

from loadplan.model.errors import InvalidError, Mistake
from loadplan.operations.monitoring.reports import Agenda, Overview, RunSteps
from loadplan.operations.project import Project
from loadplan.operations.reports import Deployment, Forecast, RunReport, RunSummary, SessionReport, StepReport

STREAM = "text/event-stream"
RUN_EVENTS, LOG_EVENTS = "/runs/events", "/logs/events"
EVENTS: dict[str, Any] = {
    "run": RunReport,
    "step": StepReport,
    "steps": RunSteps,
    "forecast": Forecast,
    "session": SessionReport,
    "summary": RunSummary,
    "overview": Overview,
    "agenda": Agenda,
}
HEARTBEAT_SECONDS = 10


class ErrorReport(Struct):
    error: str
    mistakes: list[Mistake]


class Started(RunReport, kw_only=True):
    notices: list[str]


def download_bundle(project: Project, version: int | None = None) -> bytes:
    """The project's definitions, or a stored version, as one bundle."""
    with TemporaryDirectory() as scratch:
        return Path(project.export(Path(scratch, "bundle"), version=version).path).read_bytes()


def upload_bundle(project: Project, bundle: bytes) -> Deployment:
    """Store a bundle as the current version."""
    with TemporaryDirectory() as scratch:
        (file := Path(scratch, "bundle")).write_bytes(bundle)
        try:
            return project.import_bundle(file)
        except InvalidError as error:
            raise InvalidError(str(error).replace(str(file), "the upload"), error.mistakes) from None
