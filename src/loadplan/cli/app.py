"""The `loadplan` command: its list of commands, and how errors become messages and exit codes."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

import click

from loadplan.cli import options

EXIT_FAILED, EXIT_INVALID, EXIT_REFUSED = 1, 2, 3

# As --help lists them, each with its module. Only that of the command in hand is imported.
_SECTIONS = {
    "Get started": {"demo": "demo", "init": "design", "check": "design", "show": "design"},
    "Run": {"run": "running", "restart": "running"} | dict.fromkeys(("stop", "mark-done", "abandon"), "operating"),
    "Keep values": {"variables": "variables"},
    "See what happened": {
        "status": "reading",
        "logs": "reading",
        "runs": "reading",
        "report": "window",
        "sql": "reading",
    },
    "Run on time": {
        "serve": "serving",
        "schedules": "scheduling",
        "backfill": "backfills",
        "backfills": "backfills",
        "enable": "operating",
        "disable": "operating",
    },
    "Go to production": dict.fromkeys(("deploy", "versions", "export", "import", "unpack", "repository"), "promoting"),
    "Administer": {"users": "users", "audit": "users", "agent": "agents", "agents": "agents", "purge": "operating"},
    "Tools": {"odi": "odi", "schema": "design", "completion": "completing"},
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}
# What other tools call things. By spelling alone, 'start' would be taken for 'restart'.
_ELSEWHERE = {
    **dict.fromkeys(("start", "execute", "exec", "build", "trigger"), "'loadplan run PLAN' starts a plan."),
    **dict.fromkeys(("resume", "retry", "continue", "rerun"), "'loadplan restart PLAN' goes on after a failure."),
    **dict.fromkeys(("cancel", "kill", "abort"), "'loadplan stop PLAN' ends a run."),
    **dict.fromkeys(("list", "ls", "plans"), "'loadplan check' lists the plans, and 'loadplan runs' their runs."),
    **dict.fromkeys(("validate", "lint", "compile", "test"), "'loadplan check' finds mistakes."),
    **dict.fromkeys(("ui", "web", "console", "scheduler"), "'loadplan serve' has the console and fires schedules."),
    "help": "Type 'loadplan --help', or 'loadplan COMMAND --help'.",
    "version": "'loadplan --version' prints loadplan's, and 'loadplan versions' the project's.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        is_completing = ctx is not None and ctx.resilient_parsing
        if cmd_name in _MODULES:
            command = _load(cmd_name)
            if is_completing:
                from loadplan.cli.completing import offer_names

                offer_names(command)
            return command
        if is_completing:
            return None
        from loadplan.model.errors import unknown

        if hint := _ELSEWHERE.get(cmd_name.lower()):
            raise click.UsageError(f"unknown command '{cmd_name}'. {hint}", ctx)
        raise click.UsageError(unknown("command", cmd_name, _MODULES, "'loadplan --help' lists them."), ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _load(name).get_short_help_str(200)) for name in names])


def _load(name: str) -> click.Command:
    function = "import_" if name == "import" else name.replace("-", "_")
    command: click.Command = getattr(import_module(f"loadplan.cli.{_MODULES[name]}"), function)
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="loadplan")
@click.option("--project", hidden=True)
@click.option("--server", hidden=True)
@click.option("--context", hidden=True)
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.pass_context
def loadplan(ctx: click.Context, /, **shared: object) -> None:
    """Run, stop and restart the loads of a data warehouse.

    \b
    New here?              loadplan demo
    Have a folder of SQL?  loadplan run FOLDER --db duckdb:///dw.duckdb
    A command's options:   loadplan COMMAND --help
    """
    options.pass_on(ctx, **shared)


def main() -> None:
    exit_with(lambda: loadplan.main(prog_name="loadplan", standalone_mode=False))


def exit_with(command: Callable[[], int | None]) -> None:
    # A run builds many small objects that all live to its end; frequent collections would only revisit them.
    gc.set_threshold(250_000)
    codes: list[int] = []
    atexit.register(_leave, codes)
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        code = command()
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except Exception as error:
        code = _explain(error)
    codes.append(code or 0)
    sys.exit(code)


def _leave(codes: list[int]) -> None:
    """The last exit handler. Freeing each object first would take a twentieth of a short run, or seconds of a large."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    if codes:
        os._exit(codes[0])


def _explain(error: Exception) -> int:
    from loadplan.cli.output import emit, safe
    from loadplan.model.errors import InvalidError, LoadplanError, RefusedError, plural

    mistakes = error.mistakes if isinstance(error, InvalidError) else []
    if isinstance(error, click.ClickException):
        code, message = EXIT_INVALID, error.format_message()
        error.show()
    elif isinstance(error, LoadplanError):
        code = (
            EXIT_INVALID
            if isinstance(error, InvalidError)
            else EXIT_REFUSED
            if isinstance(error, RefusedError)
            else EXIT_FAILED
        )
        message = str(error)
        label = "Refused" if code == EXIT_REFUSED else "Error"
        text = f"{message}\n{plural(len(mistakes), 'mistake')}. Nothing has run." if mistakes else f"{label}: {message}"
        click.echo(safe(text), err=True)
    elif os.environ.get("LOADPLAN_DEBUG"):
        raise error
    else:
        code, message = EXIT_FAILED, f"{type(error).__name__}: {error}"
        click.echo(
            f"loadplan failed unexpectedly: {message}\nLOADPLAN_DEBUG=1 shows where. Please report it.", err=True
        )
    if "--json" in sys.argv:
        emit({"error": message, "mistakes": mistakes} if mistakes else {"error": message})
    return code
