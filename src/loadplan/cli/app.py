"""The `loadplan` command: its list of commands, and how errors become messages and exit codes."""

import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module

import click

from loadplan.cli import options

EXIT_FAILED, EXIT_INVALID, EXIT_REFUSED = 1, 2, 3

# Only the module of the command in hand is imported.
_COMMANDS = {
    "design": ("init", "check", "show", "schema"),
    "running": ("run", "restart"),
    "operating": ("stop", "mark-done", "enable", "disable", "purge"),
    "reading": ("status", "runs", "logs", "sql"),
    "window": ("report",),
    "promoting": ("export", "import", "deploy", "versions", "unpack", "repository"),
    "scheduling": ("schedules", "backfill"),
    "serving": ("serve",),
    "users": ("users", "audit"),
    "agents": ("agent", "agents"),
    "odi": ("odi",),
    "demo": ("demo",),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in _COMMANDS.items():
            if cmd_name in names:
                function = "import_" if cmd_name == "import" else cmd_name.replace("-", "_")
                command: click.Command = getattr(import_module(f"loadplan.cli.{module}"), function)
                return command
        if ctx.resilient_parsing:
            return None
        from loadplan.model.errors import unknown

        raise click.UsageError(unknown("command", cmd_name, self.list_commands(ctx)), ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="loadplan")
@click.option("--project", hidden=True)
@click.option("--server", hidden=True)
@click.option("--context", hidden=True)
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.pass_context
def loadplan(ctx: click.Context, /, **shared: object) -> None:
    """Run, stop and restart the loads of a data warehouse. New here? Try 'loadplan demo'."""
    options.pass_on(ctx, **shared)


def main() -> None:
    exit_with(lambda: loadplan.main(prog_name="loadplan", standalone_mode=False))


def exit_with(command: Callable[[], int | None]) -> None:
    # A run builds many small objects that all live to its end; frequent collections would only revisit them.
    gc.set_threshold(100_000)
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        code = command()
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except Exception as error:
        code = _explain(error)
    gc.freeze()
    sys.exit(code)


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
