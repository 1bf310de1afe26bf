"""Runs a version's shell or Python step."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext

from msgspec.structs import replace

from loadplan.model.errors import RefusedError, some
from loadplan.model.states import OK, UNKNOWN_OUTCOME, Outcome
from loadplan.model.version_cache import VersionCache
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session
from loadplan.scenarios.stored_code.references import referenced
from loadplan.scenarios.stored_code.working_copies import lent


def run_from_version(
    run: Callable[[Program, Session], Outcome], program: Program, cache: VersionCache, session: Session
) -> Outcome:
    """A write to the version's folder would be lost to later steps and runs, so the step does not succeed."""
    names = referenced(cache, program.text) if program.language == "shell" else []
    try:
        with lent(cache, names, session) if names else nullcontext():
            start = time.time_ns()
            outcome = run(program, session)
        rescued = cache.rescued_since(start)
    except OSError as error:
        raise RefusedError(f"cannot write {error.filename} for version {cache.number}: {error.strerror}.") from None
    if not rescued:
        return outcome
    written = [os.path.relpath(path, cache.home) for folder in rescued for path in folder.rglob("*") if path.is_file()]
    message = (
        f"{program.place}: the folder of version {cache.number} was changed while this step ran, and is restored. "
        + (f"What was written there is now in {some(written)}. " if written else "")
        + "Write to the working folder, by a relative path, and not below $LOADPLAN_CODE or beside the script."
    )
    if outcome.return_code != OK:
        return replace(outcome, error=f"{outcome.error}\n{message}" if outcome.error else message)
    # Its other work has taken effect, so no retry may repeat it unasked.
    return replace(outcome, return_code=UNKNOWN_OUTCOME, error=f"{message} Look at its other work before a restart.")
