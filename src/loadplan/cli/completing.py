"""completion, and which names each argument and option is completed with."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from loadplan.operations.inspecting.names import Names

_VARIABLE = "_LOADPLAN_COMPLETE"
Source = Callable[["Names", click.Context], Iterable[str]]


def _first_argument(typed: click.Context) -> str:
    """While an option still lacks its value, the arguments are left unparsed."""
    return next(filter(None, [*map(typed.params.get, ("target", "instance", "plan")), *typed.args]), "")


def _selectable(names: "Names", typed: click.Context) -> Iterable[str]:
    return names.scenarios(_first_argument(typed))


def _agents(names: "Names", typed: click.Context) -> Iterable[str]:
    return names.agents()


def _runnable(names: "Names", typed: click.Context) -> Iterable[str]:
    return [*names.plans(), *names.scenarios()]


# By a parameter's name, or by its command's and its own.
_SOURCES: dict[str, Source] = {
    "target": _runnable,
    "show plan": _runnable,
    "plan": lambda names, typed: names.plans(),
    "instance": lambda names, typed: names.instances(),
    "step": lambda names, typed: names.steps(_first_argument(typed)),
    "select": _selectable,
    "exclude": _selectable,
    "context": lambda names, typed: names.contexts(),
    "connection": lambda names, typed: names.connections(),
    "variable": lambda names, typed: names.kept_variables(),
    "example": lambda names, typed: names.examples(),
    "agent": _agents,
    "agent name": _agents,
    "agents name": _agents,
    "delegate names": lambda names, typed: names.scenarios(),
}
_PATHS = {
    **dict.fromkeys(("project", "folder", "target", "show plan"), "dir"),
    **dict.fromkeys(("file", "source"), "file"),
}


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, /, shell: str) -> None:
    """Print the script that makes the Tab key complete commands and names.

    \b
    In ~/.bashrc:                   eval "$(loadplan completion bash)"
    In ~/.zshrc, after compinit:    eval "$(loadplan completion zsh)"
    In ~/.config/fish/config.fish:  loadplan completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "loadplan", _VARIABLE, f"{shell}_source")


def offer_names(command: click.Command) -> None:
    for parameter in command.params:
        key = f"{command.name} {parameter.name}"
        key = key if key in _SOURCES else parameter.name or ""
        if key in _SOURCES or key in _PATHS:
            parameter.shell_complete = partial(_complete, key)  # type: ignore[method-assign]
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        offer_names(inner)


def _complete(key: str, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    found: list[str] = []
    if key in _SOURCES:
        from loadplan.operations.inspecting.names import Names

        # A half-edited project must not spill errors over the line that is being typed.
        with suppress(Exception), Names(ctx.params.get("project") or ctx.find_root().params.get("project")) as names:
            offered = dict.fromkeys(_SOURCES[key](names, ctx))
            found = [name for name in offered if name.startswith(incomplete) and name.isprintable()]
    if os.environ.get(_VARIABLE) == "bash_complete":
        # It inserts a name as it is given, after a `read` that takes one level of backslashes away.
        found = [re.sub(r"[^\w/.+,=@:-]", r"\\\\\g<0>", name) for name in found]
    # First, since bash forgets the names before it.
    paths = [CompletionItem(incomplete, _PATHS[key])] if key in _PATHS else []
    return [*paths, *map(CompletionItem, found)]
