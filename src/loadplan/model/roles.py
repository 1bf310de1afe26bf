"""What a user of the server may do. Each role includes those before it."""

from typing import Literal, get_args

from loadplan.model.errors import InvalidError, unknown

Role = Literal["viewer", "operator", "designer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


def role_named(text: str) -> Role:
    for role in ROLES:
        if role == text.strip().lower():
            return role
    raise InvalidError(unknown("role", text, ROLES))


def includes(role: Role, other: Role) -> bool:
    return ROLES.index(role) >= ROLES.index(other)
