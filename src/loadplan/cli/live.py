"""A run as it happens, on a terminal: a tree that redraws itself."""

import time
from collections import Counter
from contextlib import suppress
from datetime import datetime
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from loadplan.cli.describing import LOOKS, counts, duration, forecast, in_tree_order, remark, title
from loadplan.cli.output import safe
from loadplan.model.states import LIVE
from loadplan.operations.reports import Event, Forecast, Notice, RunReport, StepReport

LINES_AT_THE_END = 150
# When the tree is taller than the screen, these stay in view first.
_URGENCY = {"running": 0, "error": 1, "warning": 2, "blocked": 3, "queued": 4, "waiting": 5}


class LiveProgress:
    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream)
        self._live: Live | None = None
        self._steps: dict[str, StepReport] = {}
        self._expected: datetime | None = None
        self._title, self._began = "", time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, StepReport):
            self._steps[event.name] = event
            return
        if isinstance(event, Forecast):
            self._expected = event.expected_end
            return
        with suppress(OSError):  # the terminal has been closed; the run goes on to its stop
            if isinstance(event, Notice):
                self._console.print(Text(safe(event.text)))
                return
            self.close(None)
            self._steps, self._title, self._began = (
                {step.name: step for step in event.steps},
                title(event),
                time.monotonic(),
            )
            # Drawing holds the interpreter's lock, so a large plan is drawn less often.
            rate = min(8, 4000 / len(event.steps))
            self._live = Live(console=self._console, get_renderable=self._draw, refresh_per_second=rate, transient=True)
            self._live.start(refresh=True)

    def close(self, report: RunReport | None) -> None:
        with suppress(OSError):
            if self._live:
                self._live.stop()
                self._live = None
            if report:
                self._console.print(_tree(report.steps, LINES_AT_THE_END), "")

    def _draw(self) -> RenderableType:
        steps = list(self._steps.copy().values())
        leaves = [step for step in steps if step.is_leaf]
        tally = Counter(step.status for step in leaves)
        ended = sum(step.status not in LIVE for step in leaves)
        failed = f", {tally['error']} failed" if tally["error"] else ""
        rows = sum(step.rows or 0 for step in leaves)
        elapsed = duration(round(time.monotonic() - self._began))
        words = f"{ended}/{len(leaves)} steps, {tally['running']} running{failed}, {rows:,} rows, {elapsed}"
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(len(leaves) or 1, ended, width=24), Text(words, no_wrap=True))
        heading = Text.assemble((self._title, "bold"), f", {forecast(self._expected)}" if self._expected else "")
        return Group(heading, _tree(steps, max(self._console.height - 5, 3)), bar)


def _tree(steps: list[StepReport], height: int) -> Table:
    lines = list(in_tree_order(steps))
    hidden = len(lines) - height
    if hidden > 0:
        shown = {
            step.name
            for depth, step in sorted(lines, key=lambda line: (_URGENCY.get(line[1].status, 6), line[0]))[:height]
        }
        lines = [(depth, step) for depth, step in lines if step.name in shown]
    grid = Table.grid(padding=(0, 2), expand=True)
    for justify in ("left", "left", "right", "right"):
        grid.add_column(justify=justify, no_wrap=True)
    grid.add_column(no_wrap=True, ratio=1)
    for depth, step in lines:
        symbol, colour = LOOKS[step.status]
        style = "dim" if colour == "white" else colour
        name = Text.assemble("  " * min(depth, 12), (symbol, style), " ", (step.name, "" if step.is_leaf else "bold"))
        grid.add_row(
            name,
            Text(step.status, style),
            Text(duration(step.seconds)),
            Text(counts(step)),
            Text(safe(remark(step)), "dim"),
        )
    if hidden > 0:
        grid.add_row(Text(f"  and {hidden:,} more", "dim"))
    return grid
