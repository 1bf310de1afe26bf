"""Passwords, and the random secrets of tokens, browser sessions and links: making them, and telling whose they are."""

import secrets
import time
import unicodedata
from functools import cache
from hashlib import sha256

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from loadplan.model.errors import InvalidError
from loadplan.model.roles import ROLES, Role
from loadplan.operations.access.reports import Caller
from loadplan.operations.workspace import Workspace
from loadplan.repository.accounts import Accounts, Credential, CredentialKind, User

PASSWORD_LENGTHS = range(10, 1025)
SECONDS: dict[CredentialKind, int] = {"session": 7 * 86400, "link": 15 * 60}
_HASHER = PasswordHasher()


def accounts_of(workspace: Workspace) -> Accounts:
    return Accounts(workspace.repository.store, workspace.project)


def audit(workspace: Workspace, action: str, actor: str | None = None) -> None:
    workspace.repository.audit(actor or workspace.actor, action, workspace.project, None, None)


def user_name(typed: str) -> str:
    return _composed(typed).strip().lower()


def _composed(text: str) -> str:
    """Keyboards differ in how they spell an accent."""
    return unicodedata.normalize("NFKC", text)


def hash_password(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        raise InvalidError(f"a password has from {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]:,} characters.")
    return _HASHER.hash(_composed(password))


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())


def check_password(workspace: Workspace, name: str, password: str) -> Caller | None:
    """It takes as long for a user who does not exist. It has no limit on attempts: see `web.gate`."""
    user = accounts_of(workspace).user(user_name(name))
    try:
        _HASHER.verify((user and user.password) or _decoy(), _composed(password))
    except VerificationError:
        return None
    return Caller(user.name, user.role) if user else None


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()  # 256 random bits need no slow hash


def issue(
    accounts: Accounts,
    user: str,
    kind: CredentialKind,
    seconds: float | None = None,
    label: str = "",
    role: Role | None = None,
) -> tuple[Credential, str]:
    secret, now, seconds = f"lp{kind[0]}_{secrets.token_hex(32)}", time.time(), seconds or SECONDS.get(kind)
    credential = Credential(0, user, kind, label, role, now, seconds and now + seconds)
    accounts.add_credential(credential, _digest(secret))
    return credential, secret


def role_of(credential: Credential, user: User) -> Role:
    return min(credential.role or user.role, user.role, key=ROLES.index)


def identify(workspace: Workspace, kind: CredentialKind, secret: str) -> Caller | None:
    accounts = accounts_of(workspace)
    credential = accounts.credential(kind, _digest(secret), time.time())
    user = credential and accounts.user(credential.user)
    return Caller(user.name, role_of(credential, user)) if credential and user else None


def use_up(workspace: Workspace, kind: CredentialKind, secret: str) -> Caller | None:
    """Of several who bring the same secret at once, one gets an answer."""
    if not identify(workspace, kind, secret):  # a wrong guess takes no lock from the runs
        return None
    accounts = accounts_of(workspace)
    with workspace.repository.transaction():
        caller = identify(workspace, kind, secret)
        if credential := accounts.credential(kind, _digest(secret), time.time()):
            accounts.revoke(credential.id)
    return caller


def open_session(workspace: Workspace, caller: Caller) -> str:
    with workspace.repository.transaction():
        audit(workspace, "sign-in", caller.user)
        return issue(accounts_of(workspace), caller.user, "session")[1]
