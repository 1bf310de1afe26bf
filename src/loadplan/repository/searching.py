"""Finds runs, sessions and loaders by any mix of filters.

A statement is put together from the conditions in use, because one that allowed for them all could use no index.
Values are always parameters.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from loadplan.model.errors import InvalidError
from loadplan.repository.records import Run, SessionRecord, session_from
from loadplan.repository.store import Store

_NEWEST = 2**62
_OF_PLANS = {
    "project": "i.project = :project",
    "plan": "i.plan = :plan",
    # PostgreSQL takes a bare "=" to be rarely true, and would then sort all runs to find the newest.
    "folder": "coalesce(substr(i.plan, 1, length(:folder) + 1) = :folder || '/', false)",
    "context": "i.context = :context",
}
# As a value and not with EXISTS, which PostgreSQL may answer by reading every session.
_HAS_SESSION = "(select 1 from lp_sessions e where e.run_id = r.id and {} limit 1) is not null"
_OF_RUNS = {
    "status": "r.status = :status",
    "since": "r.started_at >= :since",
    "until": "r.started_at < :until",
    "agent": f"(r.agent = :agent or {_HAS_SESSION.format('e.agent = :agent')})",
}
_OF_SESSIONS = {"since": "e.started_at >= :since", "until": "e.started_at < :until"}
_SESSION_STATUS = {"running": "e.return_code is null", "done": "e.return_code = '0'", "error": "e.return_code <> '0'"}
_SESSIONS = """
select e.id, r.number, e.position, s.name, e.attempt, e.place, e.code, e.connection, e.keywords, e.started_at,
    null, e.ended_at, e.return_code, e.error, e.row_count, e.inserts, e.updates, e.deletes, e.errors, e.logged,
    coalesce(e.agent, r.agent), i.id, i.plan, i.context, r.id
from (select * from lp_sessions e where {} order by e.id + 0 desc limit :limit) e
cross join lp_runs r cross join lp_instances i cross join lp_steps s
where r.id = e.run_id and i.id = r.instance_id and i.project = :project
    and s.run_id = e.run_id and s.position = e.position
order by e.id desc
"""  # "+ 0" keeps the planner from walking all runs' sessions in the order of their ids
# Hops from value to value along the column's index, however many sessions have each.
_VALUES = """
with recursive found (value) as (
    select min({0}) from lp_sessions where {0} is not null
    union all
    select (select min({0}) from lp_sessions where {0} > found.value) from found where value is not null
)
select value from found where (
    select 1 from lp_sessions e cross join lp_runs r cross join lp_instances i
    where e.{0} = found.value and r.id = e.run_id and i.id = r.instance_id and i.project = :project
    order by e.run_id desc limit 1
) = 1
"""
_LOADERS = """
select plan, context, load_object, execution_result, number_of_rows_inserted, number_of_rows_updated,
    number_of_rows_deleted, error_description, status, load_timestamp, start_time, end_time, duration_seconds,
    instance_id, run_number, session_id, marked_done_by, db
from v_lastload i where {}
order by plan, coalesce(context, ''), coalesce(db, ''), load_object limit :limit offset :offset
"""


class Filter(Struct, frozen=True):
    project: str
    plan: str | None = None
    folder: str | None = None  # with the folders inside it
    context: str | None = None
    status: str | None = None
    agent: str | None = None
    keyword: str | None = None
    since: float | None = None  # of the start
    until: float | None = None


class PlanRun(NamedTuple):
    plan: str
    context: str | None
    run: Run


class PlanSession(NamedTuple):
    instance: int
    plan: str
    context: str | None
    run_id: int
    session: SessionRecord


def plan_runs(rows: Iterable[Any]) -> list[PlanRun]:
    return [PlanRun(plan, context, Run(*run)) for plan, context, *run in rows]


class Search:
    def __init__(self, store: Store) -> None:
        self.store = store

    def runs(self, wanted: Filter, before: int | None, limit: int) -> list[PlanRun]:
        """Newest first."""
        keyworded, values = self._keyworded(wanted)
        conditions = [*_used(_OF_RUNS, wanted), *map(_HAS_SESSION.format, keyworded)]
        return self._runs(wanted, conditions, values | {"before": before or _NEWEST, "limit": limit})

    def sessions(self, wanted: Filter, before: tuple[int, int] | None, limit: int) -> list[PlanSession]:
        """Run by run, newest first. `before` is a run's id and a session's."""
        first_run, first_session = before or (_NEWEST, 0)
        conditions, values = self._keyworded(wanted)
        conditions += ["e.logged", *_used(_OF_SESSIONS, wanted)]
        conditions += [_SESSION_STATUS[wanted.status]] if wanted.status else []
        found: list[PlanSession] = []
        for run in self._runs_with(wanted, conditions, values | {"before": first_run + 1, "limit": limit}):
            own = ["e.run_id = :run", "e.id < :before", *conditions]
            if wanted.agent:
                own.append("coalesce(e.agent, :agent) = :agent" if run.agent == wanted.agent else "e.agent = :agent")
            page = {"before": first_session if run.id == first_run else _NEWEST, "limit": limit - len(found)}
            found += self._sessions(own, values | page | {"run": run.id})
            if len(found) == limit:
                break
        return found

    def session(self, project: str, number: int) -> PlanSession | None:
        return next(iter(self._sessions(["e.id = :id"], {"project": project, "id": number, "limit": 1})), None)

    def attempts(self, project: str, instance: int, step: str, position: int, limit: int) -> list[PlanSession]:
        """A step's sessions in all runs of its instance, newest first."""
        conditions = ["e.run_id in (select id from lp_runs where instance_id = :instance)", "e.position = :position"]
        found = self._sessions(
            conditions, {"project": project, "instance": instance, "position": position, "limit": limit}
        )
        return [each for each in found if each.session.step == step]  # handlers' places differ from run to run

    def values(self, project: str, column: Literal["keywords", "agent"]) -> list[str]:
        """Those that the project's sessions have."""
        return [value for (value,) in self._rows(_VALUES.format(column), {"project": project})]

    def last_load(self, wanted: Filter, text: str | None, offset: int, limit: int) -> tuple[dict[str, int], list[Any]]:
        """How many loaders have each result, and a page of those whose result is `wanted.status`."""
        conditions = _used(_OF_PLANS, wanted)
        conditions += ["replace(lower(load_object), lower(:text), '') <> lower(load_object)"] if text else []
        values = asdict(wanted) | {"text": text, "offset": offset, "limit": limit}
        totals = self._rows(
            f"select execution_result, count(*) from v_lastload i where {_all(conditions)} group by 1", values
        )
        conditions += ["execution_result = :status"] if wanted.status else []
        return dict(totals), self._rows(_LOADERS.format(_all(conditions)), values)

    def _keyworded(self, wanted: Filter) -> tuple[list[str], dict[str, Any]]:
        """The condition on a session, if any, and the values of all conditions."""
        if not wanted.keyword:
            return [], asdict(wanted)
        lists = [
            each
            for each in self.values(wanted.project, "keywords")
            if wanted.keyword.lower() in each.lower().split(",")
        ]
        named = {f"keywords{number}": each for number, each in enumerate(lists)}
        return [f"e.keywords in (:{', :'.join(named)})" if named else "1 = 0"], asdict(wanted) | named

    def _runs(self, wanted: Filter, conditions: list[str], values: dict[str, Any]) -> list[PlanRun]:
        where = _all(["i.id = r.instance_id", "r.id < :before", *_used(_OF_PLANS, wanted), *conditions])
        sql = f"select i.plan, i.context, r.* from lp_runs r cross join lp_instances i where {where}"
        return plan_runs(self._rows(f"{sql} order by r.id desc limit :limit", values))

    def _runs_with(self, wanted: Filter, of_session: list[str], values: dict[str, Any]) -> Iterator[Run]:
        """Those that may have such a session."""
        conditions = _used(_OF_RUNS, replace(wanted, status=None, since=None))
        conditions += ["(r.ended_at is null or r.ended_at >= :since)"] if wanted.since is not None else []
        conditions += ["r.ended_at is null"] if wanted.status == "running" else []
        conditions += [_HAS_SESSION.format(_all(of_session))]
        while found := self._runs(wanted, conditions, values):
            yield from (each.run for each in found)
            values = values | {"before": found[-1].run.id}

    def _sessions(self, conditions: list[str], values: dict[str, Any]) -> list[PlanSession]:
        rows = self._rows(_SESSIONS.format(_all(conditions)), values)
        return [PlanSession(row[21], row[22], row[23], row[24], session_from(row)) for row in rows]

    def _rows(self, sql: str, values: dict[str, Any]) -> list[Any]:
        for name, value in values.items():
            if isinstance(value, str) and ("\0" in value or value.encode(errors="replace").decode() != value):
                raise InvalidError(f"{name} holds a character that is not text. Type it again.")
        with self.store.transaction("read"):
            return list(self.store.driver.execute(self.store.bind_style(sql), values))


def _used(conditions: dict[str, str], wanted: Filter) -> list[str]:
    return [condition for name, condition in conditions.items() if getattr(wanted, name) not in (None, "")]


def _all(conditions: list[str]) -> str:
    return " and ".join(conditions)
