"""Tries a restart before a refusal offers it. If that is refused too, its own choices are offered in its place."""

import re
from collections.abc import Collection
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.model.errors import InvalidError, RefusedError, some
from loadplan.operations.runs.commands import restart_again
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
    if {*steps} <= {*request.redo}:
        return Offer([line])
    return offer_restart(workspace, replace(request, redo=(*request.redo, *steps)), line)


def offer_restart(workspace: Workspace, request: Restart, line: tuple[str, str]) -> Offer:
    """Adds --force if an append needs that. Call it before the run is registered, which would refuse any restart."""
    from loadplan.operations.runs.admission import Admission
    from loadplan.operations.runs.redo import DoublingError
    from loadplan.operations.runs.restarting import prepare_restart

    workspace, forced, repair = copy(workspace), f"{line[0]} --force", ""  # a restart chooses its own code
    try:
        try:
            launch = prepare_restart(workspace, request)
        except DoublingError as error:
            repair = f", only after you have {error.repair}"
            line = forced, line[1] + repair
            launch = prepare_restart(workspace, replace(request, force=True))
            launch.options, launch.passes_over = request, False  # --force must not pass over other refusals unseen
        Admission(workspace, launch).check_earlier_work()
    except (RefusedError, InvalidError) as error:
        cause, *rest = str(error).split("\n  loadplan ")
        parts = (f"loadplan {each}".partition("   # ") for each in rest)
        if lines := [(command, effect + (repair if command == forced else "")) for command, _, effect in parts]:
            cause = re.sub(r"(?: Choose|,? (?:and )?(?:then )?[Tt]ype):$", "", cause).rstrip(".")
            return Offer(lines, f" Also: {cause}.")
    return Offer([line])
