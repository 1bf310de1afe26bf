"""The log of a command that runs unattended: lines of text or of JSON, on standard error."""

import json
import logging
from datetime import UTC, datetime

import click

from loadplan.cli.output import safe

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}

log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    envvar="LOADPLAN_LOG_FORMAT",
    help="How to write the log. json is one object a line.",
)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that no text of a user's can pass for an entry.
        return safe(super().format(record)).replace("\n", "\n    ")


def set_up_logs(style: str) -> None:
    """Ours from INFO up, and the libraries' warnings. In JSON, what a call passes as `extra` becomes fields."""
    handler = logging.StreamHandler()
    text = _Text("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if style == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("loadplan").setLevel(logging.INFO)
    logging.captureWarnings(True)
