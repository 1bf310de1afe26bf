"""What the operations on users, tokens and the audit trail return."""

from datetime import datetime

from msgspec import Struct

from loadplan.model.roles import Role


class UserReport(Struct):
    name: str
    role: Role
    has_password: bool
    added_at: datetime


class TokenReport(Struct):
    id: int
    user: str
    label: str
    role: Role  # what it allows now: never more than its user may do
    added_at: datetime
    expires_at: datetime | None


class NewToken(TokenReport):
    token: str  # shown this once


class Caller(Struct, frozen=True):
    """Whom a credential stands for."""

    user: str
    role: Role


class AuditEntry(Struct):
    id: int
    at: datetime
    actor: str
    action: str
    plan: str | None
    instance: int | None
    step: str | None
    version: int | None


class AuditPage(Struct):
    entries: list[AuditEntry]
    next: int | None  # give it as `after` for the next page
