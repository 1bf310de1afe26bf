"""Tries a restart before a refusal offers it. If that is refused too, its own choices are offered in its place."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.model.errors import some
from loadplan.operations.runs.commands import ALSO, parts_of, restart_again
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.requests import Restart
from loadplan.operations.workspace import Workspace


class Offer(NamedTuple):
    lines: list[tuple[str, str]]
    obstacle: str = ""  # why those are other commands than the one that was tried; it follows the refusal's cause


def offer_redo(workspace: Workspace, launch: Launch, steps: Collection[str], how: str) -> Offer:
    request = launch.options
    assert isinstance(request, Restart)
    line = restart_again(launch.instance, request, steps), f"run {some(steps)} again, {how}"
    if launch.is_trial or {*steps} <= {*request.redo}:  # nobody reads a trial's refusal, and it may lead back here
        return Offer([line])
    return offer_restart(workspace, replace(request, redo=(*request.redo, *steps)), line)


def offer_restart(workspace: Workspace, request: Restart, line: tuple[str, str]) -> Offer:
    """Adds --force if an append needs that. Call it before the run is registered, which would refuse any restart."""
    from loadplan.operations.runs.all_reasons import all_reasons, merged
    from loadplan.operations.runs.redo import DoublingError

    (reasons, command), repair = all_reasons(workspace, request), ""
    forced, others = f"{command} --force", [str(each) for each in reasons if not isinstance(each, DoublingError)]
    for error in (each for each in reasons if isinstance(each, DoublingError)):
        repair = f", only after you have {error.repair}"
        line = f"{line[0]} --force", line[1] + repair
    cause, lines = parts_of(merged(others, forced)) if others else ("", [])
    lines = [(each, effect + (repair if each == forced else "")) for each, effect in lines]
    lines.sort(key=lambda each: each[0].startswith("loadplan abandon "))  # it does not finish the load
    return Offer(lines or [line], ALSO + cause if others else "")
