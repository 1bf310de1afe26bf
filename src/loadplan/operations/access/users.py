"""Users and their tokens. Each change is audited."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from msgspec.structs import asdict

from loadplan.model.errors import InvalidError, RefusedError, unknown
from loadplan.model.roles import Role, includes, role_named
from loadplan.operations.access.credentials import accounts_of, audit, hash_password, issue, role_of, user_name
from loadplan.operations.access.reports import AuditEntry, AuditPage, NewToken, TokenReport, UserReport
from loadplan.operations.arguments import within
from loadplan.operations.reports import moment
from loadplan.operations.runs.requests import SCHEDULER
from loadplan.operations.workspace import MissingError, Workspace
from loadplan.repository.accounts import Accounts, Credential, User
from loadplan.repository.alerts import Alerts

MAX_TOKEN_DAYS = 3650
MAX_TOKENS = 100  # of one user
MAX_PAGE = 10_000


@contextmanager
def changing(workspace: Workspace) -> Iterator[Accounts]:
    workspace.need_project()
    with workspace.writable_repository().transaction():
        yield accounts_of(workspace)


def find(accounts: Accounts, name: str) -> User:
    if user := accounts.user(user_name(name)):
        return user
    names = [user.name for user in accounts.users()]
    raise MissingError(unknown("user", name, names, "" if names else "Add one with 'loadplan users add NAME'."))


def listing(workspace: Workspace) -> list[UserReport]:
    return list(map(_user_report, accounts_of(workspace).users()))


def add(workspace: Workspace, name: str, role: Role, password: str | None) -> UserReport:
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name := user_name(name)):
        raise InvalidError("a user's name is up to 100 letters, digits and . @ + - _, and starts with no sign.")
    if name == SCHEDULER:
        raise InvalidError(f"the name {name} stands for scheduled runs. Choose another name.")
    user = User(name, role_named(role), None if password is None else hash_password(password), time.time())
    with changing(workspace) as accounts:
        if accounts.user(name):
            raise RefusedError(f"there is a user {name} already. See 'loadplan users change --help'.")
        accounts.save(user)
        audit(workspace, f"user add {name} as {user.role}")
    return _user_report(user)


def change(workspace: Workspace, name: str, role: Role | None, password: str | None) -> UserReport:
    if role is None and password is None:
        raise InvalidError("there is nothing to change. Give a role or a password.")
    hashed = None if password is None else hash_password(password)
    with changing(workspace) as accounts:
        user = find(accounts, name)
        if role is not None and role_named(role) != user.role:
            _keep_an_admin(accounts, user)
            user.role = role_named(role)
            audit(workspace, f"user role {user.name} to {user.role}")
        if hashed:
            user.password = hashed
            accounts.revoke_all(user.name, "session")
            accounts.revoke_all(user.name, "link")
            audit(workspace, f"user password {user.name}")
        accounts.save(user)
    return _user_report(user)


def remove(workspace: Workspace, name: str) -> None:
    with changing(workspace) as accounts:
        user = find(accounts, name)
        _keep_an_admin(accounts, user)
        accounts.remove(user.name)
        audit(workspace, f"user remove {user.name}")


def _keep_an_admin(accounts: Accounts, leaving: User) -> None:
    if [user.name for user in accounts.users() if user.role == "admin"] == [leaving.name]:
        raise RefusedError(f"user {leaving.name} is the only admin. Make another user admin first.")


def _user_report(user: User) -> UserReport:
    return UserReport(user.name, user.role, bool(user.password), datetime.fromtimestamp(user.added_at, UTC))


def tokens(workspace: Workspace, name: str | None) -> list[TokenReport]:
    accounts = accounts_of(workspace)
    users = {user.name: user for user in (accounts.users() if name is None else [find(accounts, name)])}
    return [_token_report(each, users[each.user]) for each in _tokens(accounts) if each.user in users]


def add_token(workspace: Workspace, name: str, label: str, role: Role | None, days: float | None) -> NewToken:
    if days is not None and not 0 < days <= MAX_TOKEN_DAYS:
        raise InvalidError(f"a token lasts for more than 0 and up to {MAX_TOKEN_DAYS} days. Give none for no end.")
    if len(label) > 200 or not label.isprintable():
        raise InvalidError("a token's label is one line of up to 200 characters.")
    with changing(workspace) as accounts:
        user, role = find(accounts, name), None if role is None else role_named(role)
        if role and not includes(user.role, role):
            raise InvalidError(f"user {user.name} is {user.role}, and a token cannot do more than its user.")
        if sum(each.user == user.name for each in _tokens(accounts)) >= MAX_TOKENS:
            raise RefusedError(f"user {user.name} has {MAX_TOKENS} tokens, which is the limit. Revoke one first.")
        token, secret = issue(accounts, user.name, "token", days and days * 86400, label, role)
        audit(workspace, f"token add {token.id} for {user.name}")
    return NewToken(**asdict(_token_report(token, user)), token=secret)


def revoke_token(workspace: Workspace, number: int, name: str | None) -> None:
    with changing(workspace) as accounts:
        owner = None if name is None else find(accounts, name).name
        token = next((each for each in _tokens(accounts) if each.id == number and owner in (None, each.user)), None)
        if not token:
            raise MissingError(f"there is no token {number}. 'loadplan users tokens' lists them.")
        accounts.revoke(number)
        audit(workspace, f"token revoke {number} of {token.user}")


def _tokens(accounts: Accounts) -> list[Credential]:
    return [each for each in accounts.credentials() if each.kind == "token"]


def _token_report(token: Credential, user: User) -> TokenReport:
    added = datetime.fromtimestamp(token.added_at, UTC)
    return TokenReport(token.id, user.name, token.label, role_of(token, user), added, moment(token.expires_at))


def sign_in_link(workspace: Workspace, name: str | None, url: str | None) -> str:
    """With no name: for the first admin, or where there is none for whoever asks, who becomes one."""
    if url is None:
        watch = Alerts(workspace.repository.store, workspace.project).watch()
        if not (url := watch.url if watch else None):
            raise InvalidError("no server has run for this project yet. Type 'loadplan serve', or give its URL.")
    with changing(workspace) as accounts:
        if name is None:
            admins = sorted((user.added_at, user.name) for user in accounts.users() if user.role == "admin")
            name = admins[0][1] if admins else _appoint_owner(workspace, accounts)
        user = find(accounts, name)
        accounts.revoke_all(user.name, "link")
        _, secret = issue(accounts, user.name, "link")
        audit(workspace, f"user link {user.name}")
    # Browsers keep a fragment to themselves, so no proxy's log and no Referer has it.
    return f"{url.rstrip('/')}/sign-in#{secret}"


def _appoint_owner(workspace: Workspace, accounts: Accounts) -> str:
    name = re.sub(r"[^\w.@]", "_", user_name(workspace.actor))
    return (change if accounts.user(name) else add)(workspace, name, "admin", None).name


def is_unclaimed(workspace: Workspace) -> bool:
    """Nobody has a way in."""
    accounts, now = accounts_of(workspace), time.time()
    return not any(user.password for user in accounts.users()) and not any(
        each.kind != "link" and (each.expires_at is None or each.expires_at > now) for each in accounts.credentials()
    )


def audit_trail(
    workspace: Workspace,
    words: dict[str, str | None],
    instance: int | None,
    since: datetime | None,
    until: datetime | None,
    after: int | None,
    limit: int,
) -> AuditPage:
    within("the limit", limit, 1, MAX_PAGE)
    try:
        times = {"since": since.timestamp() if since else 0.0, "until": until.timestamp() if until else 1e12}
    except (ValueError, OverflowError):
        raise InvalidError("that time is too far from today.") from None
    rows = accounts_of(workspace).audit_trail(
        **{key: (word or "").strip() for key, word in words.items()},
        **times,
        instance=instance or 0,
        before=after or 2**62,
        limit=limit + 1,
    )
    items = [AuditEntry(row[0], datetime.fromtimestamp(row[1], UTC), *row[2:]) for row in rows[:limit]]
    return AuditPage(items, items[-1].id if len(rows) > limit else None)
