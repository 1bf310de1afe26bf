"""What each session needs besides a slot."""

from functools import cache

from loadplan.databases.pool import adapter
from loadplan.engine.slots import Claim, Claims
from loadplan.model.specs import MAX_SESSIONS
from loadplan.model.tree import Step
from loadplan.scenarios.program import Program, Programs


class ClaimBook:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._claims = cache(_claims)

    def __call__(self, step: Step, refresh: str | None) -> Claims:
        claims = self._claims(self._programs.of(step, refresh))
        route = self._programs.route(step, refresh)
        return (*claims, Claim(str(route), MAX_SESSIONS)) if route else claims  # the dispatcher rations it


def _claims(program: Program) -> Claims:
    """Its parts' too, all from the start: a session never waits for one claim while it holds another."""
    largest: dict[str, Claim] = {}
    for claim in sorted((claim for each in program.walk() for claim in _own(each)), key=lambda claim: claim.amount):
        largest[claim.resource] = claim
    return tuple(largest.values())


def _own(program: Program) -> Claims:
    if not (connection := program.connection):
        return ()
    script, claims = program.script, []
    if limit := connection.max_sessions:
        claims.append(Claim(f"connection {connection.name} (its limit is {limit})", limit))
    if connection.dialect == "sqlite" and script and script.writes:
        claims.append(Claim(f"its turn to write {connection.path}", 1))
    if connection.dialect == "duckdb":
        # Only one process can have the file open, and some settings reach every session in it.
        alone = program.language in ("shell", "python") or bool(script and adapter("duckdb").needs_it_alone(script))
        claims.append(Claim(f"its turn with {connection.path}", MAX_SESSIONS, MAX_SESSIONS if alone else 1))
    return tuple(claims)
