"""A run as it happens, for a pipe or a log file: one plain line per event."""

import os
import threading
import time
from collections import deque
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TextIO

from loadplan.cli.describing import counts, duration, forecast, remark, title
from loadplan.cli.output import safe
from loadplan.operations.reports import Event, Forecast, Notice, RunReport, StepReport

FLUSH_SECONDS = 0.05


class PlainProgress:
    """Lines go out in batches from a thread of their own, so a slow reader never holds up the load."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self._last: dict[str, tuple[str, str | None]] = {}
        self._expected: datetime | None = None
        self._lines: deque[tuple[int, str]] = deque()
        self._closed = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
        self._writer.start()

    def __call__(self, event: Event) -> None:
        if isinstance(event, StepReport):
            self._step(event)
        elif isinstance(event, Notice):
            self.write(event.text)
        elif isinstance(event, Forecast):
            self._forecast(event.expected_end)
        else:
            self._begin(event)

    def _forecast(self, end: datetime) -> None:
        """Only when it has moved enough to matter."""
        left = end - datetime.now(UTC)
        if not self._expected or abs(end - self._expected) > max(left / 5, timedelta(minutes=1)):
            self._expected = end
            self.write(f"forecast {forecast(end)}")

    def _begin(self, report: RunReport) -> None:
        self.write(f"{title(report)}: {'started' if report.status == 'running' else report.status}")
        self._last = {step.name: (step.status, step.reason) for step in report.steps}
        for step in report.steps:
            if step.is_leaf and step.status == "done_previously":
                self.write(f"{step.status:<8} {step.name}  ({step.reason})")

    def _step(self, step: StepReport) -> None:
        now = step.status, step.reason
        if self._last.get(step.name) == now or (step.status == "waiting" and not step.attempts):
            return
        self._last[step.name] = now
        ended = (duration(step.seconds), counts(step)) if step.end else ()
        details = ", ".join(filter(None, (*ended, remark(step))))
        self.write(f"{step.status:<8} {step.name}{f'  ({details})' if details else ''}")

    def write(self, text: str) -> None:
        self._lines.append((int(time.time()), text))

    def _keep_writing(self) -> None:
        while not self._closed.wait(FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        lines = [self._lines.popleft() for _ in range(len(self._lines))]
        try:
            self.stream.write(safe("".join(f"{_clock(second)} {text}\n" for second, text in lines)))
            self.stream.flush()
        except OSError:
            # Whoever read our output has gone. That is no reason to fail a load.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())

    def close(self, report: RunReport | None) -> None:
        self._closed.set()
        self._writer.join()


@lru_cache(1)
def _clock(second: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(second))
