"""Finds the failures that `restart --accept` lets pass."""

from collections.abc import Collection, Iterable, Mapping

from loadplan.model.errors import Mistakes, Place
from loadplan.model.states import FailedCheck


def accepted_checks(
    names: Collection[str], failed: Mapping[str, Iterable[FailedCheck]], mistakes: Mistakes
) -> dict[str, tuple[FailedCheck, ...]]:
    """By step. `failed` has the checks that failed in the last run, for each step that the restart will run."""
    raised = sorted({check.name for checks in failed.values() for check in checks})
    fix = f"Those that failed are: {', '.join(raised)}." if raised else "Restart without --accept."
    for name in names:
        if name not in raised:
            problem = f"no step that this restart runs has failed a check named '{name}'."
            mistakes.add(Place("--accept", 0), f"{problem} {fix}")
    accepted = {step: tuple(check for check in checks if check.name in names) for step, checks in failed.items()}
    return {step: checks for step, checks in accepted.items() if checks}
