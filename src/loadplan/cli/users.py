"""users and audit."""

import sys
from datetime import datetime
from typing import Any

import click

from loadplan.cli import options
from loadplan.cli.output import emit, local, say, table

_role = click.option("--role", metavar="ROLE", help="viewer, operator, designer or admin.")


def _ask_password() -> str:
    """Never an argument, which `ps` and the shell's history would show."""
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


@click.group(invoke_without_command=True)
@options.project
@options.as_json
@click.pass_context
def users(ctx: click.Context, /, project: str | None, as_json: bool) -> None:
    """List and manage those who may use the server."""
    if ctx.invoked_subcommand:
        options.pass_on(ctx, project=project, as_json=as_json, server=ctx.meta.get("server"))
    else:
        ctx.invoke(list_, project=project, as_json=as_json)


@users.command("list")
@options.project
@options.as_json
def list_(project: str | None, as_json: bool) -> None:
    """List the users."""
    found = options.open_project(project).users()
    rows = [(user.name, user.role, "set" if user.has_password else "none", local(user.added_at)) for user in found]
    lines = table([("USER", "ROLE", "PASSWORD", "ADDED"), *rows])
    emit(found) if as_json else say(*lines if rows else ["There is no user yet. Add one with 'loadplan users add'."])


@users.command()
@click.argument("name")
@_role
@click.option("--no-password", is_flag=True, help="For a program, which gets in only by a token.")
@options.project
@options.as_json
def add(name: str, role: Any, no_password: bool, project: str | None, as_json: bool) -> None:
    """Add a user, by default a viewer. The password is asked for, or read from standard input."""
    opened = options.open_project(project)
    user = opened.add_user(name, _spelled(role) or "viewer", password=None if no_password else _ask_password())
    emit(user) if as_json else say(f"Added {user.name} as {user.role}.")


@users.command()
@click.argument("name")
@_role
@click.option("--password", is_flag=True, help="Ask for a new password, or read it from standard input.")
@options.project
@options.as_json
def change(name: str, role: Any, password: bool, project: str | None, as_json: bool) -> None:
    """Change a user's role or password."""
    opened = options.open_project(project)
    user = opened.change_user(name, role=_spelled(role), password=_ask_password() if password else None)
    emit(user) if as_json else say(f"{user.name} is {user.role}{', and has a new password' * password}.")


@users.command()
@click.argument("name")
@options.project
@options.as_json
def remove(name: str, project: str | None, as_json: bool) -> None:
    """Remove a user, with all tokens and browser sessions."""
    options.open_project(project).remove_user(name)
    emit({"removed": name}) if as_json else say(f"Removed {name}.")


@users.command()
@click.argument("name")
@click.option("--label", default="", metavar="TEXT", help="What it is for.")
@_role
@click.option("--days", type=float, metavar="N", help="It ends after so many days. Default: never.")
@options.project
@options.as_json
def token(name: str, label: str, role: Any, days: float | None, project: str | None, as_json: bool) -> None:
    """Make a token for a user, and print it this once."""
    made = options.open_project(project).add_token(name, label=label, role=_spelled(role), days=days)
    click.echo(f"Token {made.id} acts as {made.user}, {made.role}. It cannot be shown again.", err=True)
    emit(made) if as_json else say(made.token)


@users.command()
@click.argument("name", required=False)
@options.project
@options.as_json
def tokens(name: str | None, project: str | None, as_json: bool) -> None:
    """List the tokens of one user or of all."""
    found = options.open_project(project).tokens(name)
    rows = [(str(t.id), t.user, t.role, local(t.added_at), local(t.expires_at) or "never", t.label) for t in found]
    lines = table([("TOKEN", "USER", "ROLE", "ADDED", "ENDS", "LABEL"), *rows])
    emit(found) if as_json else say(*lines if rows else ["There is no token. Make one with 'loadplan users token'."])


@users.command()
@click.argument("number", type=click.IntRange(1, 10**15))
@options.project
@options.as_json
def revoke(number: int, project: str | None, as_json: bool) -> None:
    """End a token at once."""
    options.open_project(project).revoke_token(number)
    emit({"revoked": number}) if as_json else say(f"Revoked token {number}.")


@users.command()
@click.argument("name", required=False)
@click.option("--url", metavar="URL", help="The server's address. Default: that of the latest 'serve'.")
@options.project
@options.as_json
def link(name: str | None, url: str | None, project: str | None, as_json: bool) -> None:
    """Print a link that signs a user in, once and within 15 minutes. Default: the first admin."""
    opened = options.open_project(project)
    made = opened.sign_in_link(name, url=url or getattr(opened, "url", None))
    emit({"link": made}) if as_json else say(made)


def _spelled(role: str | None) -> Any:
    from loadplan.model.roles import role_named

    return None if role is None else role_named(role)


def _time(ctx: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text.strip()).astimezone() if text else None
    except (ValueError, OverflowError):
        raise click.BadParameter("write it as 2027-03-01 or '2027-03-01 02:30'.") from None


@click.command()
@click.argument("plan", required=False)
@click.option("--actor", metavar="USER", help="Only what this user did.")
@click.option("--action", metavar="WORDS", help="Only actions that start with these words, such as stop.")
@click.option("--instance", type=click.IntRange(1, 10**15), metavar="N", help="Only what was done to this instance.")
@click.option("--since", metavar="TIME", callback=_time, help="From this time on.")
@click.option("--until", metavar="TIME", callback=_time, help="Before this time.")
@click.option("--after", type=click.IntRange(1, 10**15), metavar="ENTRY", help="The page that follows this entry.")
@click.option("--limit", type=int, default=50, show_default=True, metavar="N", help="How many.")
@options.project
@options.as_json
def audit(project: str | None, as_json: bool, **filters: Any) -> None:
    """Show who started, stopped, marked or changed what, newest first."""
    page = options.open_project(project).audit(**filters)
    rows = []
    for e in page.entries:
        subject = (e.plan, e.instance and f"instance {e.instance}", e.step, e.version and f"version {e.version}")
        rows.append((str(e.id), local(e.at), e.actor, e.action, ", ".join(filter(None, subject))))  # type: ignore[arg-type]
    lines = table([("ENTRY", "TIME", "WHO", "ACTION", "ON"), *rows]) if rows else ["There is no such entry."]
    emit(page) if as_json else say(*lines, *[f"For older ones, add --after {page.next}."] * bool(page.next))
