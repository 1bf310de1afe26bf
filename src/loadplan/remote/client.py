"""A project that a server holds."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from datetime import date
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from types import NoneType
from typing import Any, NoReturn, Self
from urllib.parse import quote

import msgspec

from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.states import FAILED, REFUSED, StopKind
from loadplan.operations.api.base import listed
from loadplan.operations.backfills.reports import BackfillReport
from loadplan.operations.project import Project
from loadplan.operations.reports import BundleReport, Deployment, Event, Notice, RunReport, SessionReport
from loadplan.operations.runs.signals import STOPPING
from loadplan.operations.versions.bundles import open_bundle, read_bundle, write_bundle
from loadplan.operations.workspace import InstanceRef
from loadplan.remote.backfilling import follow_backfill
from loadplan.remote.declaring import Route
from loadplan.remote.following import follow_run
from loadplan.remote.line import Line, decode
from loadplan.remote.routes import BACKFILL, DOWNLOAD, RESUME_BACKFILL, ROUTES, UPLOAD
from loadplan.remote.wire import LOG_EVENTS, Started


class Client(Project):
    """It has the methods of Project, and raises the same errors. A refused credential is a RefusedError."""

    def __init__(self, url: str, token: str | None = None, context: str | None = None) -> None:
        """`token` defaults to LOADPLAN_TOKEN."""
        self.context, self._line = context, Line(url, token or os.environ.get("LOADPLAN_TOKEN"))
        self.url = self._line.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._line.close()

    @property
    def folder(self) -> NoReturn:  # type: ignore[override]
        raise InvalidError("this works only on the project's own machine. Leave out --server and LOADPLAN_SERVER.")

    @property
    def _anywhere(self) -> Self:
        """For a run of our own starting, which may be in another context than the default."""
        other = copy(self)
        other.context = None
        return other

    def follow(
        self,
        instance: InstanceRef = None,
        step: str | None = None,
        *,
        run: int | None = None,
        keyword: str | None = None,
    ) -> Iterator[SessionReport]:
        if not str(instance).isdecimal():  # after a break, a plan's name might mean a later instance
            instance = self.status(instance).instance
        query = {"instance": instance, "step": step, "run": run, "keyword": keyword, "context": self.context}
        seen: dict[int, int] = {}
        for session in self._line.events(LOG_EVENTS, query, lambda cause: None):
            if seen.get(session.session_id) != (state := hash(msgspec.json.encode(session))):
                seen[session.session_id] = state
                yield session

    def export(self, file: str | os.PathLike[str], *, version: int | None = None) -> BundleReport:
        packed = self._call([DOWNLOAD], {"version": version})
        bundle = open_bundle(packed, "the download")
        write_bundle(file, packed)
        return BundleReport(bundle.project, str(file), bundle.digest(), sorted(bundle.files))

    def import_bundle(self, file: str | os.PathLike[str]) -> Deployment:
        open_bundle(packed := read_bundle(Path(file)), str(file))  # a file given by mistake is not sent
        deployment: Deployment = self._call([UPLOAD], {"bundle": packed})
        return deployment

    def unpack(self, source: int | str | os.PathLike[str], folder: str | os.PathLike[str]) -> BundleReport:
        with TemporaryDirectory() as scratch:
            if isinstance(source, int):
                source = self.export(Path(scratch, "bundle"), version=source).path
            return Project(scratch).unpack(source, folder)

    def backfill(self, plan: str, first: date | str, last: date | str, **options: Any) -> BackfillReport:
        return self._backfill(BACKFILL, options | {"plan": plan, "first": first, "last": last})

    def resume_backfill(self, backfill: int, **options: Any) -> BackfillReport:
        return self._backfill(RESUME_BACKFILL, options | {"backfill": backfill})

    def _backfill(self, route: Route, options: dict[str, Any]) -> BackfillReport:
        on_day, tell = (options.pop(name, None) or (lambda _: None) for name in ("on_day", "on_event"))
        detach = options.pop("detach", False)
        started: BackfillReport = self._call([route], options)
        if not started.backfill:
            for day in started.days:
                on_day(day)
        if detach or not started.backfill:
            return started
        return follow_backfill(self, started, lambda number: self._see_out(self._anywhere.status(number), tell), on_day)

    def _call(self, routes: list[Route], arguments: dict[str, Any]) -> Any:
        key, tell, detach = (arguments.pop(name, None) for name in ("key", "on_event", "detach"))
        defaults = {name: default[0] for name, (_, *default) in routes[0].parameters.items() if default}
        given = {
            name: value
            for name, value in arguments.items()
            if value is not None and (name, value) not in defaults.items()
        }
        if self.context and routes[0].takes_context:
            given.setdefault("context", self.context)
        if "db" in given:
            raise InvalidError("a server works only with the project's own connections. Leave out --db.")
        fitting = (each for each in routes if given.keys() <= {*each.arguments.__struct_fields__, each.upload})
        route = next(fitting, routes[-1])
        if route.starts_a_run:
            return self._run(route, given, key or os.urandom(16).hex(), bool(detach), tell or (lambda event: None))
        return self._send(route, given, route.result, key)

    def _send(self, route: Route, given: dict[str, Any], kind: Any, key: str | None) -> Any:
        headers, content = {"Idempotency-Key": quote(key)} if key else {}, route.upload and given.pop(route.upload)
        given = msgspec.to_builtins(given, enc_hook=str)
        if route.has_json_body:
            headers["Content-Type"], content, given = "application/json", msgspec.json.encode(given), {}
        answer = self._line.ask(route.method, route.path, params=given, content=content, headers=headers)
        return None if kind is NoneType else answer if kind is bytes else decode(answer, kind)

    def _run(
        self, route: Route, given: dict[str, Any], key: str, detach: bool, tell: Callable[[Event], None]
    ) -> RunReport:
        fields = msgspec.structs.asdict(self._send(route, given, Started, key))
        for text in fields.pop("notices"):
            tell(Notice(text))
        report = RunReport(**fields)
        if detach:
            return report
        ended = self._see_out(report, tell)
        if "target" in given and ended.run > 1 and ended.status != "error":
            # The plan had an unfinished instance resumed first. The key finds the new one that follows it.
            return self._run(route, given, key, detach, tell)
        return ended

    def _see_out(self, report: RunReport, tell: Callable[[Event], None]) -> RunReport:
        def stop(kind: StopKind) -> None:
            with suppress(RefusedError):  # it has just ended
                self._anywhere.stop(report.instance, immediate=kind == "immediate")
                tell(Notice(STOPPING[kind]))

        ended = follow_run(self._line, report, tell, stop)
        if ended.return_code == FAILED and (ended.error or "").startswith(REFUSED):
            raise RefusedError((ended.error or "").removeprefix(REFUSED))
        return ended


def _remote(routes: list[Route]) -> Callable[..., Any]:
    @wraps(routes[0].operation)
    def method(self: Client, /, *positional: Any, **named: Any) -> Any:
        bound = routes[0].signature.bind(self, *positional, **named)
        arguments: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            parameter = bound.signature.parameters[name]
            arguments |= value if parameter.kind is parameter.VAR_KEYWORD else {name: value}
        for name in {"select", "exclude", "keywords"} & arguments.keys():
            arguments[name] = listed(arguments[name]) or None
        return self._call(routes, arguments)

    return method


for _name in {route.operation.__name__ for route in ROUTES} & {*dir(Project)} - {*vars(Client)}:
    setattr(Client, _name, _remote([route for route in ROUTES if route.operation.__name__ == _name]))
