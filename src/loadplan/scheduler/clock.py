"""Protects schedules from a system clock that is set wrongly, and later corrected."""

import logging
import time
from datetime import UTC, datetime

from loadplan.model.errors import some
from loadplan.model.schedules import DAY
from loadplan.model.values import format_duration
from loadplan.repository.fires import Fire
from loadplan.scheduler.board import Board

log = logging.getLogger("loadplan.scheduler")
SKEW_SECONDS = 600  # by which the clocks of two machines may differ, or a run's end be seen late
JUMP_SECONDS = 2 * DAY  # a smaller jump is usual: a virtual machine was paused
HOLD_SECONDS = 300  # after which a clock that has jumped is believed


class JumpGuard:
    """Compares the clock with elapsed time. It cannot tell that a clock was already wrong at the start."""

    def __init__(self) -> None:
        self.elapsed = time.monotonic
        self._trusted_at: float | None = None
        self._held_since: float | None = None

    def holds(self, now: float, trusted: float) -> bool:
        """Whether nothing may fire. `trusted` is the last `now` for which this was false."""
        elapsed = self.elapsed()
        jump = 0 if self._trusted_at is None else now - trusted - (elapsed - self._trusted_at)
        if jump > JUMP_SECONDS:
            if self._held_since is None:
                self._held_since = elapsed
                pause = format_duration(HOLD_SECONDS)
                log.warning("The clock has jumped ahead to %s. Schedules wait %s for a correction.", _utc(now), pause)
            if elapsed < self._held_since + HOLD_SECONDS:
                return True
        self._trusted_at, self._held_since = elapsed, None
        return False


def rewind(board: Board, key: tuple[str, str, str], recorded_to: float, back_to: float) -> None:
    """A schedule whose fire times are recorded into the future fires again from `back_to`."""
    plan, _, context = key
    early = board.fires.rewind(*key, back_to)
    lines = [f"A scheduler's clock showed {_utc(recorded_to)}, which is in the future. Schedules fire again from now."]
    if early:
        loads = some(f"{fire.load_date} (instance {fire.instance_id or 'purged'})" for fire in early)
        lines.append(f"These loads started too early, and do not start again by themselves: {loads}.")
    topic = f"clock {key} {recorded_to}"
    board.alerter.add(topic, "warning", plan, context, "was scheduled by a wrong clock", "\n".join(lines))
    log.warning("%s: %s", plan, " ".join(lines))


def refuse_if_started_early(board: Board, fire: Fire) -> None:
    """Its time has really come. To start it again could double rows, and to say nothing could lose some."""
    reason = (
        "it was started too early, while a clock was ahead, so rows may be missing. "
        f"Look at the data. To load the date again, start a run with --var load_date={fire.load_date}."
    )
    if board.fires.refuse_early(fire, reason):
        body = f"The load for {fire.load_date} did not start: {reason}"
        topic = f"early {fire.plan} {fire.schedule} {fire.context} {fire.load_date}"
        board.alerter.add(topic, "refused", fire.plan, fire.context, "was refused", body)
        log.error("%s was refused: %s", fire.plan, reason)


def _utc(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
