"""The process that Python sessions run in. It imports next to nothing, since each of a run's slots starts one."""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from loadplan.scenarios.connections import FunctionConnections


class CallError(Exception):
    """The function cannot be called as it is written."""


class Session:
    """What a function gets if it has a parameter named `session`."""

    def __init__(self, program: dict[str, Any]) -> None:
        self._program = program
        self._counts: list[int] | None = None
        self._unknown = False
        self._connections: FunctionConnections | None = None

    def log(self, *words: object) -> None:
        """Add a line to the session's output, as `print` does."""
        print(*words)

    def count(self, inserts: int = 0, updates: int = 0, deletes: int = 0, errors: int = 0) -> None:
        """Add to the step's row counts."""
        added = (inserts, updates, deletes, errors)
        self._unknown |= not all(0 <= count < 2**53 for count in added)  # a driver says -1 if it cannot tell
        self._counts = [old + int(new) for old, new in zip(self._counts or [0] * 4, added, strict=True)]

    def connection(self, name: str | None = None) -> Any:
        """The driver's own connection, in a transaction that commits if the function returns."""
        from loadplan.scenarios.connections import FunctionConnections

        self._connections = self._connections or FunctionConnections(self._program["connections"])
        return self._connections.get(name or self._program["connection"])

    def _finish(self, succeeded: bool) -> None:
        connections, self._connections = self._connections, None
        if connections:
            connections.close(commit=succeeded)


def serve() -> None:
    folder, environment = os.getcwd(), dict(os.environ)  # noqa: PTH109
    sys.path.insert(0, root := folder)
    sys.dont_write_bytecode = True  # a stale .pyc could hide a fix that was made within the same second
    programs: dict[int, dict[str, Any]] = {}
    requests, replies = map(int, sys.argv[1:])
    for pipe in (requests, replies):
        os.set_inheritable(pipe, False)
    del sys.argv[1:]
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    untouched = dict(os.environ._data)  # type: ignore[attr-defined]  # 20 times faster to compare than os.environ
    with os.fdopen(requests, "rb") as incoming, os.fdopen(replies, "wb", closefd=False) as outgoing:
        while size := int.from_bytes(incoming.read(8)):
            key, description, values = marshal.loads(incoming.read(size))
            if (program := programs.setdefault(key, description))["root"] != root:
                _forget(f"{root}/")
                sys.path.insert(0, root := program["root"])
            reply = _run(program, values)
            # DuckDB keeps a file locked for as long as any forgotten connection to it lives.
            reply["reusable"] = "duckdb" not in sys.modules
            os.chdir(folder)
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
            if os.environ._data != untouched:  # type: ignore[attr-defined]
                os.environ.clear()
                os.environ.update(environment)
            data = marshal.dumps(reply)
            outgoing.write(len(data).to_bytes(8) + data)
            outgoing.flush()


def _run(program: dict[str, Any], values: dict[str, str | None]) -> dict[str, Any]:
    session, code, message = Session(program), "0", None
    try:
        try:
            _call(_load(program), program, values, session)
        except SystemExit as leaving:
            if leaving.code:
                raise
        session._finish(succeeded=True)
    except BaseException as error:
        exits = isinstance(error, SystemExit) and isinstance(error.code, int)
        code = str(int(error.code)) if exits else getattr(error, "loadplan_return_code", "FAILED")  # type: ignore[attr-defined]
        message = _report(error, program).encode(errors="replace").decode()
        session._finish(succeeded=False)
    return {"code": code, "error": message, "counts": session._counts if code == "0" and not session._unknown else None}


def _forget(folder: str) -> None:
    """The modules of one version, before a step runs another's."""
    from importlib import invalidate_caches

    def is_inside(path: str) -> bool:
        installed = "-packages" in path or path.startswith((f"{sys.prefix}/lib/", f"{sys.base_prefix}/lib/"))
        return path.startswith(folder) and not installed

    for name, module in list(sys.modules.items()):
        known = getattr(module, "__dict__", {})
        places = [known["__file__"]] if known.get("__file__") else getattr(known.get("__path__"), "_path", ())
        if name.partition(".")[0] != "loadplan" and any(map(is_inside, places)):
            del sys.modules[name]
    sys.path[:] = [path for path in sys.path if not is_inside(f"{path}/")]
    invalidate_caches()


def _load(program: dict[str, Any]) -> Callable[..., Any]:
    if path := program["path"]:
        if (beside := os.path.dirname(path)) not in sys.path:  # noqa: PTH120
            sys.path.insert(1, beside)
        found: Any = type(sys)("loadplan_scenario")
        found.__file__, sys.modules[found.__name__], name = path, found, "main"
        exec(compile(program["text"], path, "exec", dont_inherit=True), found.__dict__)
    else:
        module, _, name = program["function"].partition(":")
        __import__(module)
        found = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, part)
    if not callable(found):
        raise CallError(f"{name} is not a function.")
    function: Callable[..., Any] = found
    return function


def _call(
    function: Callable[..., Any], program: dict[str, Any], values: dict[str, str | None], session: Session
) -> None:
    arguments: dict[str, Any] = {}
    for name, optional in _parameters(function).items():
        if name == "session":
            arguments[name] = session
        elif name in program["variables"]:
            type_name, complaint = program["variables"][name]
            if values.get(name) is None and complaint:
                raise CallError(complaint)
            arguments[name] = values.get(name) if type_name == "text" else _parse(values.get(name), type_name)
        elif name.startswith("row_") and name in values:
            arguments[name] = values[name]
        elif not optional:
            from loadplan.model.errors import unknown

            raise CallError(
                f"the function asks for an {unknown('variable', name, program['variables'], 'Declare it.')}"
            )
    result = function(**arguments)
    if hasattr(result, "__await__"):
        import asyncio

        asyncio.run(result)
    elif hasattr(result, "gi_frame") or hasattr(result, "ag_frame"):
        raise CallError("the function is a generator, so calling it runs nothing. Remove its yield.")


def _parameters(function: Any) -> dict[str, bool]:
    """Each parameter, and whether it has a default."""
    if type(function) is type(serve) and not function.__dict__:  # importing inspect would double a worker's start
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        optional = {*names[code.co_argcount - len(function.__defaults__ or ()) : code.co_argcount]}
        return {name: name in optional or name in (function.__kwdefaults__ or ()) for name in names}
    from inspect import signature

    named = (p for p in signature(function).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return {parameter.name: parameter.default is not parameter.empty for parameter in named}


def _parse(text: str | None, type_name: Any) -> object:
    from loadplan.model.values import parse

    return parse(text, type_name)


def _report(error: BaseException, program: dict[str, Any]) -> str:
    """Print the user's part of the traceback, and return the error with the project's line nearest to it."""
    import traceback

    from loadplan.model.errors import LoadplanError

    ours, project = os.path.dirname(os.path.dirname(__file__)) + os.sep, sys.path[0] + os.sep  # noqa: PTH120
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith((ours, "<"))]
    own = [f for f in report.stack if f.filename.startswith(project) and "site-packages" not in f.filename]
    place = f"{own[-1].filename.removeprefix(project)}:{own[-1].lineno}" if own else program["place"]
    if isinstance(error, CallError | LoadplanError):
        return f"{place}: {error}"
    print("".join(report.format()), end="", file=sys.__stderr__)
    return f"{place}: {type(error).__name__}: {error}".removesuffix(": ")
