"""Reports as viewers get them. The server passes every answer and every event for a viewer through `redacted`.

It goes by the names of fields, so a new report is covered if it calls its error `error` and its output `output`.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from loadplan.model.redaction import WITHHELD, redacted_error
from loadplan.operations.monitoring.reports import Loader, SessionOutput
from loadplan.operations.reports import TaskReport
from loadplan.operations.schedules.reports import AlertReport, DeliveryReport, FireReport

T = TypeVar("T")
_NESTED = (Struct, list, tuple, dict)


def redacted(report: T) -> T:
    """What it is given stays as it is, since callers of all roles share cached reports."""
    found: Any = report
    if isinstance(report, Struct):
        fields = zip(report.__struct_fields__, astuple(report), strict=True)
        changes: dict[str, object] = {name: redacted(value) for name, value in fields if isinstance(value, _NESTED)}
        changes.update(_withheld(report))
        found = replace(report, **changes) if changes else report
    elif isinstance(report, dict):
        found = {key: redacted(value) for key, value in report.items()}
    elif isinstance(report, list):
        found = list(map(redacted, report))
    elif isinstance(report, tuple):
        found = tuple(map(redacted, report))
    return found  # type: ignore[no-any-return]


def _withheld(report: Struct) -> Iterator[tuple[str, object]]:
    if (error := getattr(report, "error", None)) and not isinstance(report, DeliveryReport | TaskReport):
        yield "error", redacted_error(error, getattr(report, "return_code", None))
    for name in ("output", "last_output"):
        if getattr(report, name, None):
            yield name, WITHHELD + "\n"
    match report:
        case TaskReport():  # its code is as it was sent, with the values of a source's row
            yield from {"code": WITHHELD, "error": report.error and WITHHELD}.items()
        case SessionOutput():
            yield from {"text": "", "withheld": report.next > 0}.items()
        case Loader(error_description=str(error)) if report.status not in ("blocked", "skipped", "not_run"):
            yield "error_description", redacted_error(error, None)
        case FireReport(reason=str(reason), state="failed" | "refused") if report.instance or report.resumes:
            yield "reason", redacted_error(reason, None)
        case AlertReport(may_quote_data=True):
            yield "body", WITHHELD
